PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test check accuracy speed pretrained

demo:  # the plain install, as on a device
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/python -m pip install --quiet .
	.venv-demo/bin/edge-daemon --demo

test: check
	$(BIN)/pytest

check: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

accuracy speed: .venv/installed
	$(BIN)/python -m benchmarks.$@

pretrained: .venv/installed
	$(BIN)/python -m benchmarks.rebuild_pretrained

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --editable '.[dev]'
	touch $@
