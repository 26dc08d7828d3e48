PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --constraint constraints.txt --editable

.PHONY: demo test lint bench

demo: .venv/installed
	$(BIN)/python examples/demo.py

# Three runners keep two cores busy, since many tests wait for other processes.
test: .venv/installed-dev
	$(BIN)/python -m pytest --numprocesses 3 $(ARGS)

# The targets are for the CPU. benchmarks/gpu.py has the GPU's.
bench: .venv/installed-benchmarks
	CUDA_VISIBLE_DEVICES= $(BIN)/python -m benchmarks.speed $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Fairhead needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) '.[xgboost]'
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) '.[dev,xgboost]'
	touch .venv/installed $@

.venv/installed-benchmarks: .venv/installed-dev
	$(INSTALL) '.[dev,xgboost,benchmarks]'
	touch $@
