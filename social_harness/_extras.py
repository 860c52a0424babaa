"""Says which extra to install, when a feature's optional package is missing."""

from importlib.util import find_spec

from social_harness._errors import InputError


def require(module: str, extra: str) -> None:
    """Raise `InputError` if an optional package is missing, naming the extra that installs it."""
    if not find_spec(module):
        hint = f'in the project\'s folder, run: pip install ".[{extra}]"'
        raise InputError(f"the package {module} is not installed", hint=hint)
