PYTHON ?= python3
BIN := .venv/bin
OLDEST := build/oldest/bin

.PHONY: demo test lint docs oldest

demo: .venv/library
	$(BIN)/flawlight demo --force

test: .venv/installed
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: .venv/installed node_modules/.package-lock.json
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	npm run lint

docs: .venv/installed
	$(BIN)/python docs/list_options.py
	$(BIN)/zensical build --clean --strict

# pip installs PyTorch, so that it is the same build as in .venv. uv finds the oldest release of all the rest.
oldest:
	rm -rf build/oldest
	$(PYTHON) -m venv build/oldest
	$(OLDEST)/pip install --quiet --no-compile --no-deps --constraint constraints.txt torch uv
	$(OLDEST)/uv pip install --quiet --python $(OLDEST)/python --resolution lowest-direct --editable ".[step]"
	$(OLDEST)/uv pip install --quiet --python $(OLDEST)/python hypothesis pytest
	OMP_NUM_THREADS=1 $(OLDEST)/pytest --noconftest --disable-warnings .ci/whole_inspection.py tests/io/test_whole_drawings.py

# The demo needs only Flawlight itself. The other targets add the extras and the developers' tools.
.venv/library: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable .
	touch $@

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable ".[dev]"
	touch $@ .venv/library

node_modules/.package-lock.json: package.json package-lock.json
	npm ci --no-audit --no-fund
