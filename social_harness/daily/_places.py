"""Where the processes of one home find what waits for its owner, and the inbox that shows it."""

from social_harness._files import read_text, write_atomically
from social_harness.daily._home import Home, settings
from social_harness.daily._turns import TurnFolder

_LAST_ADDRESS = "inbox.url"


def waiting_turns(home: Home) -> TurnFolder:
    """The turns that wait for the home's owner."""
    return TurnFolder(home.path / "turns")


def inbox_url(home: Home) -> str:
    """What links to the inbox begin with: the address that it last ran under, or else the configured one."""
    config, last = settings(home).inbox, home.path / _LAST_ADDRESS
    if last.exists():
        return read_text(last).strip()
    return config.url.rstrip("/") or f"http://{config.listen}"


def note_inbox_url(home: Home, url: str) -> None:
    """Record the address under which the inbox has started, since its flags may override the settings."""
    write_atomically(home.path / _LAST_ADDRESS, f"{url}\n".encode(), private=True)
