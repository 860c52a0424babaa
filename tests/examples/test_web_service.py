"""examples/web_service under uvicorn, with a relay in a process of its own."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from importlib.util import find_spec

import httpx
import pytest

from social_harness import audit
from tests.models.needs import need
from tests.relay.services import ROOT, RelayProcess, free_port, wait_until

pytestmark = pytest.mark.slow


@pytest.fixture
def worker(tmp_path):
    """Runs the service for the length of a block, and then stops it with a signal."""
    need(find_spec("fastapi"), "the extra `examples`")

    @contextmanager
    def running(stop=signal.SIGTERM):
        port = free_port()
        command = [sys.executable, "-X", "dev", "-m", "uvicorn", "--port", str(port), "--no-access-log"]
        environment = os.environ | {"RELAY": relay.url, "USERS": str(tmp_path / "users")}
        command.append("examples.web_service.web_service:app")
        with (
            subprocess.Popen(
                command, cwd=ROOT, env=environment, stderr=subprocess.PIPE, text=True
            ) as process,
            httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as http,
        ):
            try:
                wait_until(lambda: answers(http) or process.poll() is not None)
                yield http
            finally:
                process.send_signal(stop)
                log = process.communicate(timeout=60)[1]
        assert [line for line in log.splitlines() if not line.startswith("INFO:")] == []
        assert stop == signal.SIGKILL or "Application shutdown complete" in log

    with RelayProcess(tmp_path / "relay.db") as relay:
        yield running


def answers(http):
    with suppress(httpx.TransportError):
        return http.get("/turns").is_client_error


def sign_up(http, name):
    user = http.post("/users", json={"name": name}).raise_for_status().json()
    return {"Authorization": f"Bearer {user['token']}"}, user["card"]


def test_users_sign_up_and_answer_a_turn_after_restarts(worker, tmp_path):
    with worker() as http:
        (ada, adas_card), (bo, bos_card), (cy, _) = (sign_up(http, name) for name in ("Ada", "Bo", "Cy"))
        http.post("/contacts", json={"card": bos_card}, headers=ada).raise_for_status()
        http.post("/contacts", json={"card": adas_card}, headers=bo).raise_for_status()
        asked = http.post("/questions", json={"to": "Bo", "question": "Lunch?"}, headers=ada)
        result = f"/questions/{asked.raise_for_status().json()['conversation']}"
        [turn] = http.get("/turns", headers=bo).json()
        assert "Lunch?" in turn["prompt"]
        assert http.post("/users", json={"name": ""}).status_code == 422

    with worker(stop=signal.SIGKILL) as http:
        assert http.get("/turns", headers=bo).json() == [turn]

    with worker() as http:
        path, move = f"/turns/{turn['id']}", {"act": "reply", "value": "Gladly"}
        assert http.post(path, json=move, headers=cy).status_code == 409  # it is not hers
        refused = http.post(path, json={"act": "reply", "value": 3}, headers=bo)
        assert (refused.status_code, "value" in refused.json()["detail"]) == (409, True)
        assert http.post(path, json=move, headers=bo).status_code == 204
        wait_until(lambda: http.get(result, headers=ada).is_success)
        assert http.get(result, headers=ada).json()["answers"] == {"Bo": "Gladly"}
        assert http.delete("/users/me", headers=cy).status_code == 204
        assert http.get("/turns", headers=cy).status_code == 401

    transcripts = list(tmp_path.glob("users/*/*.jsonl"))
    assert transcripts
    assert all(audit(path).sound for path in transcripts)
