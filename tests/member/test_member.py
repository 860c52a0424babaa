import ast
import inspect

import pytest

from social_harness._conversation import _replica, _verified_log, _writer
from social_harness.runtime import _member, _outbox, _ready, _settlement
from tests.member.play import SCENARIOS, play


@pytest.mark.parametrize("path", SCENARIOS, ids=lambda path: path.stem)
def test_the_member_answers_each_event_as_its_scenario_says(path):
    assert play(path.read_text()) == path.read_text()


def test_the_scenarios_reach_every_state():
    text = "".join(path.read_text() for path in SCENARIOS)
    assert [state.name for state in _member.State if f" {state.name}" not in text] == []


@pytest.mark.parametrize("module", [_member, _outbox, _ready, _settlement, _verified_log, _replica, _writer])
def test_the_member_imports_nothing_that_waits_stores_or_tells_the_time(module):
    nodes = list(ast.walk(ast.parse(inspect.getsource(module))))
    imported = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    imported |= {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    ours = {f"social_harness.{name}" for name in ("_async", "_clock", "_sqlite", "_threads")}
    assert not imported & {"anyio", "asyncio", "sqlite3", "time", "socket", "os", "threading", *ours}
    assert not any(isinstance(node, ast.AsyncFunctionDef) for node in nodes)
