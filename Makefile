PYTHON ?= python3
VENV ?= .venv
DEMO ?= cil-demo
BIN = $(VENV)/bin
# Container images often set this. Packages are installed uncompiled, so every process would then compile torch anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint install install-dev

demo: install
	$(BIN)/cil demo --out $(DEMO)

test: install-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile

lint: install-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(VENV)/.installed
install-dev: $(VENV)/.installed-dev

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --no-compile -e ".[learn,cpu,camera]"
	touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --no-compile -e ".[dev]"
	touch $@ $(VENV)/.installed
