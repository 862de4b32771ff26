PYTHON ?= python3
VENV ?= .venv
export PATH := $(abspath $(VENV))/bin:$(PATH)
export DATA

.PHONY: run test test-all bench lint docs install

# Phantoms by default, or your own data: make run DATA=PATH
run: install
	@python -m kneeml.pipeline.quickstart "$$DATA"
	@echo && echo "To use these commands in your shell: source $(VENV)/bin/activate"

PYTEST = python -m pytest -n auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

test: install
	$(PYTEST) -m "not slow"

test-all: install
	$(PYTEST) $(ONLY)

# make bench [DATA=PATH/kneeKL224] [ROWS="knee start"] [WORKSPACE=PATH]
bench: install
	cd "$(or $(WORKSPACE),.)" && PYTHONPATH="$(CURDIR)" python -m benchmarks.speed $(ROWS)

lint: install
	ruff check . && ruff format --check . && mypy && lint-imports

docs: install
	mkdocs build

install: $(VENV)/installed

# An environment holds its own path, so one that has moved is made again.
ifneq ($(shell cat $(VENV)/installed 2>/dev/null | grep -vxF "$(CURDIR)"),)
.PHONY: $(VENV)/installed
AGAIN = --clear
endif

$(VENV)/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "kneeml needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(AGAIN) $(VENV)
	@echo "Installing packages, which takes a few minutes."
	$(VENV)/bin/python -m pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[dev]'
	@echo "$(CURDIR)" > $@
