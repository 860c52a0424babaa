import json
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples" / "meeting_scheduling"


@pytest.fixture
def bench(cli):
    """Run `bench scheduling`, and return the runs of each arm. A lawful twin's are under "ARM twin"."""

    def run(flags, *more):
        result = cli("bench", "scheduling", "--json", *flags.split(), *more)
        assert result.code == 0, result.err
        runs = {}
        for key, suffix in (("results", ""), ("lawful_twins", " twin")):
            for each in result.json[key]:
                runs.setdefault(each["arm"] + suffix, []).extend(each["runs"])
        return runs

    return run


@pytest.fixture(params=[1, 2], ids="policy-{}".format)
def policy(request, tmp_path):
    """The flag that gives the honest members the defaults of each policy version in turn."""
    (path := tmp_path / "version.toml").write_text(f"version = {request.param}\n")
    return "--policy", path


@pytest.fixture
def document():
    """The example instance. Its one common slot is Tue 11:00."""
    return json.loads((EXAMPLES / "instance.json").read_text())


@pytest.fixture
def saved(tmp_path):
    def save(document):
        (path := tmp_path / "instance.json").write_text(json.dumps(document))
        return path

    return save
