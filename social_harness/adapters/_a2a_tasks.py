"""The tasks of a gateway's A2A clients. Every query names one client, so none can reach another's."""

import hashlib
from pathlib import Path
from typing import Any, Literal, NamedTuple

from social_harness._clock import now
from social_harness._errors import Refused
from social_harness._json import encode
from social_harness._sqlite import Format, transaction

CLIENTS_MAX = 10_000
# These three are for each client.
OPEN_MAX = 8
KEPT_MAX = 100
REMEMBERED_MAX = 10_000  # without their text, so that a repeated message is known for one
REMEMBERED_S = 30 * 86_400

State = Literal["submitted", "working", "completed", "rejected", "failed"]

_OPEN = "state IN ('submitted', 'working')"
_FORMAT = Format(
    "task store",
    application_id=0x53484154,  # "SHAT"
    version=1,
    tables=(
        "CREATE TABLE owner (principal TEXT)",
        "CREATE TABLE clients (client TEXT PRIMARY KEY, at REAL)",
        "CREATE TABLE tasks (number INTEGER PRIMARY KEY, client TEXT, id TEXT, context TEXT, state TEXT,"
        " text TEXT, conversation TEXT, within INTEGER, at REAL, UNIQUE (client, id))",
        "CREATE INDEX by_state ON tasks (client, state)",
    ),
    if_lost="; or move it away, and the clients' tasks are forgotten",
)


class Task(NamedTuple):
    """One message of a client's, and what became of it."""

    id: str
    context: str
    state: State
    text: str | None
    """The question, and later the answer or why there is none. None once it is no longer kept."""
    conversation: str | None
    within: int
    at: float

    @property
    def is_open(self) -> bool:
        return self.state in ("submitted", "working")


def task_id(client: str, message_id: str) -> str:
    """The id of the task for a message. A repeated message leads to the same task."""
    return hashlib.sha256(encode([client, message_id])).hexdigest()[:32]


class Tasks:
    """The file of all clients' tasks. Whatever a method writes is durable when it returns."""

    def __init__(self, path: Path, owner: str) -> None:
        self._db = _FORMAT.open(path, owner)

    def close(self) -> None:
        self._db.close()

    def find(self, client: str, id: str) -> Task | None:
        return next(iter(self._select(client, "id = ?", id)), None)

    def open(self, client: str) -> list[Task]:
        """A client's unfinished tasks, the oldest first."""
        return self._select(client, f"{_OPEN} ORDER BY number")

    def kept(self, client: str) -> list[Task]:
        """A client's tasks that still have their text, the latest to change first."""
        return self._select(client, "text IS NOT NULL ORDER BY at DESC, number DESC")

    def latest_answered(self, client: str, context: str) -> str | None:
        """The conversation that a new message in this context continues."""
        found = self._select(
            client, "state = 'completed' AND context = ? ORDER BY number DESC LIMIT 1", context
        )
        return found[0].conversation if found else None

    def add(self, client: str, id: str, context: str, question: str, within: int) -> None:
        """Write down a new task, or raise `Refused` at a limit. The client's own oldest tasks make room."""
        if len(self.open(client)) >= OPEN_MAX:
            raise Refused(f"a client can have {OPEN_MAX} unfinished tasks at once")
        with transaction(self._db):
            self._admit(client)
            row = client, id, context, question, within, now()
            self._db.execute("INSERT INTO tasks VALUES (NULL, ?, ?, ?, 'submitted', ?, NULL, ?, ?)", row)
            beyond = "SELECT number FROM tasks WHERE client = ? ORDER BY number DESC LIMIT -1 OFFSET ?"
            old = f"number IN ({beyond}) AND NOT {_OPEN}"
            self._db.execute(
                f"UPDATE tasks SET text = NULL WHERE {old} AND text IS NOT NULL", [client, KEPT_MAX]
            )
            self._db.execute(f"DELETE FROM tasks WHERE {old}", [client, REMEMBERED_MAX])

    def _admit(self, client: str) -> None:
        if self._db.execute("UPDATE clients SET at = ? WHERE client = ?", [now(), client]).rowcount:
            return
        gone = [now() - REMEMBERED_S]
        self._db.execute("DELETE FROM tasks WHERE client IN (SELECT client FROM clients WHERE at < ?)", gone)
        self._db.execute("DELETE FROM clients WHERE at < ?", gone)
        if self._db.execute("SELECT count(*) FROM clients").fetchone()[0] >= CLIENTS_MAX:
            raise Refused("this agent takes no more clients")
        self._db.execute("INSERT INTO clients VALUES (?, ?)", [client, now()])

    def update(self, client: str, task: Task, **changes: Any) -> None:
        new = task._replace(**changes)
        self._db.execute(
            "UPDATE tasks SET state = ?, text = ?, conversation = ?, at = ? WHERE client = ? AND id = ?",
            [new.state, new.text, new.conversation, now(), client, task.id],
        )

    def _select(self, client: str, condition: str, *args: object) -> list[Task]:
        query = f"SELECT {', '.join(Task._fields)} FROM tasks WHERE client = ? AND {condition}"
        return [Task(*row) for row in self._db.execute(query, [client, *args])]
