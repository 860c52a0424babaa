"""The inbox as a process."""

import ssl

import httpx
import pytest

from social_harness.daily._places import inbox_url
from tests.calendars.post import until
from tests.inbox.scenes import running_inbox
from tests.relay.services import certificate

pytestmark = pytest.mark.slow


def test_the_settings_can_give_it_tls_and_links_follow_its_address(home):
    cert, key = certificate(home.path)
    with (home.path / "agent.toml").open("a") as file:
        file.write(f'\n[inbox]\nlisten = "127.0.0.1:0"\ntls_cert = "{cert.name}"\ntls_key = "{key.name}"\n')
    with running_inbox(home, "--quiet") as inbox:
        assert inbox == {"url": inbox_url(home)} and inbox["url"].startswith("https://127.0.0.1:")
        with httpx.Client(base_url=inbox["url"], verify=ssl.create_default_context(cafile=cert)) as client:
            assert "Password" in client.get("/", follow_redirects=True).text
            for sheet in "colours", "inbox":
                assert client.get(f"/static/{sheet}.css").headers["content-type"].startswith("text/css")
            assert client.post("/login", content=iter([b"password=x"])).status_code == 413
            assert client.post("/login", files={"password": b"x"}).status_code == 400


def test_it_renews_a_card_whose_principal_has_a_passphrase(home, monkeypatch):
    principal = home.principal()
    principal.save(home.path / "principal.key", passphrase="open sesame", overwrite=True)
    (old := principal.agent(lifetime="3d")).save(home.path / "agent.key", overwrite=True)
    monkeypatch.setenv("SOCIAL_HARNESS_PASSPHRASE", "open sesame")
    with running_inbox(home, "--listen", "0"):
        until(lambda: home.identity().card.expires > old.card.expires + 300 * 86_400)
    assert home.identity().card.agent == old.card.agent
