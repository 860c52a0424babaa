import re

import pytest

from social_harness import InputError, Policy
from social_harness.daily import Home, open_harness
from social_harness.daily._opening import OpenRequest, request_opening
from tests.models.endpoint import endpoint, says

WEEK = "2027-03-15", "2027-03-22"
MODEL = '[model]\nname = "tiny"\nbase_url = "http://127.0.0.1:1/v1"\n'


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
        ("# [model]", f"{MODEL}max_tokens = 0", "max_tokens must be positive"),
        ("# [model]", f'{MODEL}max_tokens = "lots"', "model.max_tokens"),
        ("# [model]", f"{MODEL}options.stream = true", "cannot ask for a stream"),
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


def configure(folder, text):
    path = folder / "agent.toml"
    path.write_text(path.read_text() + text)
    return Home(folder)


@pytest.mark.parametrize(
    ("lines", "sent"),
    [
        ("", {"max_tokens": 6000}),
        (
            'Max-Tokens = "20000"\noptions = { temperature = "0", extra.thinkingConfig = { Budget = 9 } }',
            {"max_tokens": 20000, "temperature": 0, "extra": {"thinkingConfig": {"Budget": 9}}},
        ),
    ],
)
async def test_a_models_cap_and_options_reach_the_server(people, tmp_path, lines, sent):
    with endpoint(says({"verdict": "allow"})) as server:
        home = configure(tmp_path / "ada", f'[screen]\nname = "tiny"\nbase_url = "{server.url}"\n{lines}')
        await home.screen()("Hello", "Be kind.")
    assert server.requests[0].items() >= sent.items()


@pytest.mark.parametrize(
    ("line", "units"), [("", []), ("max_tokens = 20000", ["tokens"]), ("output_price = 25", ["money"])]
)
async def test_a_cap_beyond_the_allowance_is_pointed_out_at_the_start(people, tmp_path, caplog, line, units):
    async with open_harness(configure(tmp_path / "ada", MODEL + line)):
        assert re.findall(r"`budgets\.call\.(\w+)`", caplog.text) == units


def test_an_agent_whose_model_has_an_unusable_proxy_does_not_start(people, tmp_path, monkeypatch):
    monkeypatch.setenv("http_proxy", "ftp://127.0.0.1")
    monkeypatch.setenv("no_proxy", "")
    with pytest.raises(InputError, match="http_proxy: a proxy of the kind 'ftp'"):
        configure(tmp_path / "ada", MODEL.replace("127.0.0.1", "far.test")).agent()
