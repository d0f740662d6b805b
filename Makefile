PYTHON ?= python3
BIN := .venv/bin

# Tests start many processes, and each would compile every module that it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint docs

demo: .venv/with-package
	$(BIN)/bsp-dask run pagerank data/links.parquet -o out/ranks --overwrite

# Tests often wait for other processes, so it takes three at a time to keep two cores busy.
test: .venv/with-tools
	$(BIN)/python -m tests.warm
	$(BIN)/pytest --numprocesses 3 --dist loadfile

lint: .venv/with-tools
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Warnings are errors. Sphinx warns only of the pages that it rebuilds, so start from nothing.
docs: .venv/with-tools
	rm -rf out/docs
	$(BIN)/sphinx-build --quiet --fail-on-warning --conf-dir docs/site . out/docs
	@echo "The manual is at out/docs/index.html"

$(BIN)/pip:
	$(PYTHON) -m venv .venv

# Each stamp records an install, which is repeated only when the dependencies change.
.venv/with-package: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

# uv installs these in a tenth of pip's time.
.venv/with-tools: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --editable '.[docs,lint,test]'
	touch $@
