# Each target sets up what it needs in .venv, with nothing but Python 3.11 or later.
PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check --prefer-binary

.PHONY: bench test lint

bench: $(VENV)/installed
	@$(BIN)/bench scheduling --n 7 --setting group

test: $(VENV)/installed-test
	$(BIN)/pytest -q -n auto --dist worksteal -m "not slow"

lint: $(VENV)/installed-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) -e .
	@touch $@

$(VENV)/installed-%: $(VENV)/installed
	$(INSTALL) -e ".[$*]"
	@touch $@
