PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: run test lint docs bench bytecode

run: $(VENV)/.app
	$(BIN)/ranklane serve

# Four workers on any machine: the tests that run real jobs mostly wait for them.
test: bytecode
	$(BIN)/python -m pytest -n 4 --dist loadfile --no-loadscope-reorder

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: $(VENV)/.app
	$(BIN)/python -m app.catalogue.manual > docs/catalogue.md

bench: bytecode
	$(BIN)/python -m tests.benchmarks $(ARGS)

# As an installed package has it. Under PYTHONDONTWRITEBYTECODE, every process would compile all of the source again.
bytecode: $(VENV)/.dev
	$(BIN)/python -m compileall -q app parsers

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.app: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet -c constraints.txt -e .
	touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet -c constraints.txt -e '.[dev]'
	touch $@ $(VENV)/.app
