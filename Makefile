PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: install demo test lint

install: .venv/installed

demo: .venv/installed
	$(BIN)/refactor-kg demo

# Two workers with spinning threads would starve each other on two cores.
test: .venv/installed-dev
	OMP_WAIT_POLICY=passive $(BIN)/python -m pytest -q -n 2 --dist loadfile

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: setup.cfg constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

# One extra, as in `make .venv/installed-text`.
.venv/installed-%: setup.cfg constraints.txt | $(BIN)/python
	$(INSTALL) ".[$*]"
	touch $@ .venv/installed
