PYTHON ?= python3
VENV ?= .venv
export PATH := $(abspath $(VENV))/bin:$(PATH)
export DATA

.PHONY: run test lint install

# Phantoms by default, or your own data: make run DATA=PATH
run: install
	@mkdir -p data
	@python -m kneeml.workspace.quickstart "$$DATA"
	@dvc repro
	@kneeml models
	@echo && echo "To use these commands in your shell: source $(VENV)/bin/activate"

test: install
	python -m pytest

lint: install
	ruff check . && ruff format --check . && mypy && lint-imports

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "kneeml needs Python 3.11 or newer: make PYTHON=python3.11")'
	test -x $(VENV)/bin/python || $(PYTHON) -m venv $(VENV)
	@echo "Installing packages, which takes a few minutes."
	$(VENV)/bin/python -m pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[dev]'
	@touch $@
