# Each target sets up the environment that it needs, in .venv.
PYTHON ?= $(shell for name in python3 python3.14 python3.13 python3.12; do \
	$$name -c 'import sys; sys.exit(sys.version_info < (3, 12))' 2>/dev/null && { echo $$name; break; }; done)
BIN := .venv/bin

.PHONY: demo test lint studies notebooks docs sbc benchmarks

$(BIN)/python:
	@test -n "$(PYTHON)" || { echo "bayes_rt needs Python 3.12 or later. Name it with: make PYTHON=..."; exit 1; }
	$(PYTHON) -m venv .venv

.venv/runtime: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/with-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@

demo: .venv/runtime
	$(BIN)/bayes-rt fit models/hm.toml --out out/demo --overwrite

test: .venv/with-dev
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile -m 'not study'

lint: .venv/with-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

studies: .venv/with-dev
	$(BIN)/pytest -m study

notebooks: .venv/with-dev
	$(BIN)/python notebooks/run.py

docs: .venv/with-dev
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build --strict

sbc: .venv/runtime
	$(BIN)/python sbc/run.py
	$(BIN)/python sbc/bihm_experiment.py

benchmarks: .venv/with-benchmarks
	$(BIN)/python benchmarks/run.py
