VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
BIN := .venv/bin

.PHONY: run test test-slow bench format

run: .venv/installed
	$(BIN)/fl-al run

test: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -n 2

test-slow: .venv/installed
	$(BIN)/pytest -m slow

bench: .venv/installed
	$(BIN)/python -m benchmarks.speed

format: .venv/installed
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

$(BIN)/python$(VERSION):
	$(PYTHON) -m venv --clear .venv

.venv/installed: pyproject.toml | $(BIN)/python$(VERSION)
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable '.[dev]'
	touch $@
