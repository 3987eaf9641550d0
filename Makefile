PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := pytest -q -n auto --maxprocesses 4 --dist loadfile

.PHONY: demo test test-lowest check generated

demo: $(VENV)/.plain
	$(BIN)/cbir-faiss demo

test: $(VENV)/.test
	$(BIN)/$(PYTEST)

# At the lowest versions that pyproject.toml allows. The page's tests depend on browsers, not on those.
test-lowest: $(VENV)-lowest/.test
	$(VENV)-lowest/bin/$(PYTEST) --ignore tests/page

check: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m tools --check

generated: $(VENV)/.plain
	$(BIN)/python -m tools

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "This needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.plain: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e .
	@touch $@

$(VENV)-lowest/.test: $(VENV)/.lint
	$(BIN)/uv venv -q --clear --python $(BIN)/python $(@D)
	$(BIN)/uv pip install -q --python $(@D) --resolution lowest-direct -e '.[test]'
	@touch $@

# One for each extra, as in: make .venv/.bench
$(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e '.[$*]'
	@touch $@
