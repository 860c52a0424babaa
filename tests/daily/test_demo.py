"""`social-harness demo`, as a process, with its inbox used over HTTP."""

import html
import os
import re
import signal
import subprocess
import sys

import httpx
import pytest

from tests.calendars.post import until

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform == "win32", reason="sends signals")]


def submit(browser, path, **fields):
    """Send a page's form with its ticked and hidden fields."""
    form = {}
    for tag in re.findall(r"<input[^>]*>", browser.get(path).text):
        given = dict(re.findall(r'(\w+)="([^"]*)"', tag))
        if given.get("type") == "hidden" or " checked" in tag:
            form.setdefault(given["name"], []).append(html.unescape(given["value"]))
    assert browser.post(path, data=form | fields).status_code == 200


def test_the_demo_completes_what_is_approved_and_leaves_nothing_behind(tmp_path):
    pytest.importorskip("starlette")
    opened, scratch = tmp_path / "opened", tmp_path / "scratch"
    scratch.mkdir()
    (program := tmp_path / "browser").write_text(f'#!/bin/sh\necho "$1" > {opened}\n')
    program.chmod(0o700)
    env = {"TMPDIR": str(scratch), "BROWSER": str(program), "SOCIAL_HARNESS_HOME": str(tmp_path / "own")}
    command = [sys.executable, "-m", "social_harness", "demo"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=os.environ | env, **pipes) as demo:
        try:
            link = next(line.split()[-1] for line in demo.stdout if "/login#" in line)
            until(lambda: opened.exists() and opened.read_text().strip() == link)
            url, password = link.split("/login#")
            with httpx.Client(base_url=url, follow_redirects=True, trust_env=False) as browser:
                front = browser.post("/login", data={"password": password}).text
                assert "Blocked" in front and "Mallory" in front and "team lunch" in front
                approvals = set(re.findall(r'href="(/approvals/\w+)"', front))
                assert len(approvals) == 2
                for path in approvals:
                    submit(browser, path, decision="approve")
                until(lambda: "Project kickoff" in browser.get("/meetings").text)
                assert "40 to Cleo" in next(line for line in demo.stdout if "has paid" in line)
        finally:
            demo.send_signal(signal.SIGTERM)
        _, complaints = demo.communicate(timeout=20)
    assert demo.returncode == 0 and "warning" not in complaints and "Traceback" not in complaints
    assert not any(scratch.iterdir()) and not (tmp_path / "own").exists()
    with pytest.raises(httpx.ConnectError):
        httpx.get(url, trust_env=False)


def test_it_names_any_package_that_its_inbox_lacks_before_it_starts(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "itsdangerous", None)
    result = cli("demo", "--no-open")
    assert result.code == 2 and "itsdangerous" in result.err and "Starting" not in result.err
