import pytest

from tests.recovery.town import Town


@pytest.fixture
def town(tmp_path):
    return Town(tmp_path)


@pytest.fixture
def ada(town):
    return town.person("Ada")


@pytest.fixture
def bo(town):
    """The member to whom things happen, and the only one with a journal file."""
    return town.person("Bo", journal=True)


@pytest.fixture
def cy(town):
    return town.person("Cy")
