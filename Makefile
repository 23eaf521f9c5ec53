UV := $(shell command -v uv 2>/dev/null || echo .tools/bin/uv)
PYTHON ?= python3
PORT ?= 8000
BIN := .venv/bin

.PHONY: demo test test-long lint reference wheel

demo: .venv/synced
	$(BIN)/fieldcast demo --port $(PORT)

test: .venv/synced
	$(BIN)/pytest -n auto

test-long: .venv/synced
	$(BIN)/pytest -n auto --dist loadfile -m long

lint: .venv/synced build/typing
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

reference: .venv/synced
	$(BIN)/python docs/generate_reference.py

# setuptools would package deleted modules that remain in build/lib.
wheel: | $(UV)
	rm -rf build/lib
	$(UV) build --wheel

# uv takes the Python version from .python-version, and downloads it if it is not installed.
.venv/synced: pyproject.toml uv.lock .python-version | $(UV)
	$(UV) sync --locked --inexact
	touch $@

# Outside this directory, so that pyenv does not look for the version in .python-version.
.tools/bin/uv:
	cd / && $(PYTHON) -m venv "$(CURDIR)/.tools"
	.tools/bin/pip install --quiet uv

# mypy finds a package by its directories, and ours take the name `fieldcast` only when installed.
build/typing:
	mkdir -p $@/fieldcast
	ln -s ../../../app ../../../models $@/fieldcast/
