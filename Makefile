PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
PINS ?= constraints.txt
COMMA := ,
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --constraint $(PINS)

# pip compiles no bytecode, so Python must keep it, or else every process would parse torch anew.
unexport PYTHONDONTWRITEBYTECODE

# Files run in the order that tests/conftest.py gives, so a folder's fixtures are made once in each worker.
PYTEST_OPTIONS ?= -n 2 --dist loadfile --no-loadscope-reorder
# Two workers with several threads, or spinning ones, would starve each other on two cores.
PYTEST := OMP_NUM_THREADS=1 OMP_WAIT_POLICY=passive $(BIN)/python -m pytest -q $(PYTEST_OPTIONS)

.PHONY: install demo test lint docs tutorials test-installs test-oldest test-scatter

install: $(VENV)/installed

demo: $(VENV)/installed
	$(BIN)/refactor-kg demo

test: $(VENV)/installed-test
	$(PYTEST)

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/installed-docs
	$(BIN)/python -m zensical build --clean --strict

tutorials: $(VENV)/installed-docs
	OMP_NUM_THREADS=1 $(BIN)/python -m docs_tools.refresh

test-installs: $(VENV)/installed-dev
	$(BIN)/python tests/distribution/try_installs.py $(PYTHON)

test-oldest: build/oldest.txt
	$(MAKE) test VENV=.venv-oldest PINS=$<

test-scatter:
	$(MAKE) .venv-scatter/built-scatter test VENV=.venv-scatter

# Every lower bound of setup.cfg, as a pin.
build/oldest.txt: setup.cfg
	mkdir -p build
	grep -oE '[a-z0-9-]+>=[0-9.]+' $< | sed 's/>=/==/' | sort -u > $@

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: setup.cfg $(PINS) | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

# Extras, as in `make .venv/installed-text` or `make .venv/installed-dev,text`.
$(VENV)/installed-%: setup.cfg $(PINS) | $(BIN)/python
	$(INSTALL) --editable ".[$*]"
	touch $@ $(VENV)/installed $(addprefix $(VENV)/installed-,$(subst $(COMMA), ,$*))

# Its build imports torch, so it can't be isolated. PyG would ignore one that fails to import.
$(VENV)/built-scatter: $(PINS) | $(VENV)/installed-test
	$(INSTALL) --no-build-isolation --editable ".[scatter]"
	$(BIN)/python -c "import torch_scatter"
	touch $@
