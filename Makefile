# Every target sets up what it needs in .venv.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
export PATH := $(abspath $(BIN)):$(PATH)
# The tests start many processes, and each would compile the sources again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint format bench

demo: $(VENV)/.core
	$(BIN)/dlcomp demo

# NumPy's idle threads would spin on the cores of the other workers.
test: $(VENV)/.dev
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 8
	$(BIN)/lit -sv test/lit

lint: $(VENV)/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(VENV)/.dev
	$(BIN)/ruff format
	$(BIN)/ruff check --fix

bench: $(VENV)/.bench
	$(BIN)/python bench/run.py $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# Python files are used in place; a change to these needs another install.
BUILD_INPUTS := pyproject.toml CMakeLists.txt runtime/CMakeLists.txt $(wildcard runtime/*.[ch])

$(VENV)/.core: $(BUILD_INPUTS) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.dev $(VENV)/.bench $(VENV)/.torch: $(VENV)/.%: $(BUILD_INPUTS) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable '.[$*]'
	touch $@ $(VENV)/.core
