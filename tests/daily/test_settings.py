import re

import pytest

from social_harness import InputError, Policy
from social_harness.daily import Home
from social_harness.daily._opening import OpenRequest, request_opening

WEEK = "2027-03-15", "2027-03-22"


def settings(folder):
    home = Home(folder)
    contacts = [(contact.name.lower(), contact.card) for contact in home.contacts()]
    return home.relay().urls, home.policy(), contacts, home.calendar().slots(*WEEK)


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: re.sub(r"(?m)^(\w+ =|\[.*\]$)", lambda key: key[0].upper(), text).encode(),
        lambda text: re.sub(r'(?m)^(\w+) = "(.*?)"', r'\t\1  =  " \2 "  ', text).encode(),
        lambda text: text.replace("Europe/Berlin", "europe/berlin").replace("true", '"Yes"').encode(),
        lambda text: text.replace("Mon-Fri 09:00-17:00", "Monday to Friday 9am - 5pm").encode(),
    ],
)
def test_settings_as_people_save_them(people, tmp_path, saved):
    before = settings(tmp_path / "ada")
    for name in ("agent", "policy", "contacts"):
        path = tmp_path / f"ada/{name}.toml"
        path.write_bytes(saved(path.read_text()))
    assert settings(tmp_path / "ada") == before


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("version = 1", "version = 2", "version 2 is unknown"),
        ("hours =", "huors =", "did you mean 'hours'"),
        ("Europe/Berlin", "Berlin", "Europe/Berlin"),
        ('"Europe/Berlin"', "“Europe/Berlin”", "straight quotes"),
        ('"calendar.ics"', '"C:\\Users\\ada.ics"', "backslash"),
        ("zone =", "zone\u00a0=", "no-break space"),
        ("zone =", "```\nzone =", "Markdown"),
        ('file = "calendar.ics"', "", "either a `file` or a `url`"),
        ("file =", 'password_env = "NOT_SET_HERE"\nurl =', "is not set"),
        ("version = 1", 'adapter = "missing.py:agent"', "cannot load"),
        ("version = 1", 'adapter = "json:agent"', "no agent named"),
    ],
)
def test_a_wrong_setting_is_named(people, tmp_path, old, new, cause):
    path = tmp_path / "ada/agent.toml"
    path.write_text(path.read_text().replace(old, new))
    result = people("ada", "agent", "run")
    assert result.code == 2 and cause in result.err and "agent.toml" in result.err


async def test_a_request_is_not_left_behind_when_no_agent_runs(people, tmp_path):
    with pytest.raises(InputError, match="not running"):
        await request_opening(Home(tmp_path / "ada"), OpenRequest("gather", {"members": ["Ben"]}, {}))
    assert list((tmp_path / "ada/errands").iterdir()) == []


def test_an_emptied_policy_gives_the_defaults_and_says_so(tmp_path, caplog):
    (path := tmp_path / "policy.toml").write_text("\n")
    assert Policy.load(path) == Policy() and "policy.toml is empty" in caplog.text


def test_the_examples_in_a_new_policy_are_usable_once_uncommented(people, tmp_path):
    path = tmp_path / "ada/policy.toml"
    path.write_text(re.sub(r"(?m)^# (?=\[|\w+ = )", "", path.read_text()))
    report = people("ada", "policy", "check", "--tool", "pay:to,amount", "--json").json
    assert report["problems"] == []
    assert {"pay", "the fact address"} < {each["about"] for each in report["model"] if not each["unlimited"]}
