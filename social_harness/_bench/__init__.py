"""The benchmarks that ship with the package, which `social-harness bench` runs.

Each is a folder whose `_command.py` is its command line.
"""

from importlib import import_module

from typer import Typer

__all__ = ["BENCHMARKS", "command"]

BENCHMARKS = {
    "scheduling": "Book meetings with and without the harness.",
    "governance": "Test nine mechanisms, each with a scripted abuse of power and a lawful use.",
    "memory": "See whether a rumour captures an agent's memory.",
    "colony": "Run a colony of agents for many days.",
    "overhead": "Measure what the harness costs.",
}


def command(name: str) -> Typer:
    """The command line of one benchmark. It is imported only now, so that none waits for another."""
    app: Typer = import_module(f"{__name__}.{name}._command").app
    return app
