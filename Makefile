PYTHON ?= python3
BIN := .venv/bin
# Trying askloop from the checkout leaves ~/.askloop alone.
ASKLOOP_HOME ?= $(CURDIR)/.askloop/$(if $(DOCS),docs,sample)

.PHONY: run test test-slow lint install

run: export ASKLOOP_HOME := $(ASKLOOP_HOME)
run: install
ifdef DOCS
	@$(BIN)/askloop chat --ingest "$(patsubst ~/%,$(HOME)/%,$(DOCS))"
else
	@$(BIN)/askloop init --sample
	@$(BIN)/askloop chat
endif

test: install
	$(BIN)/pytest -m "not slow"

test-slow: install
	$(BIN)/pytest -m slow

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

# A strict editable install links file by file, so it is redone when the list of files changes.
LINK := $(BIN)/pip install --config-settings editable_mode=strict
FILES := find app audit bots config kb review store -type f ! -name '*.pyc' | sort
LINKED := $(BIN)/python -m compileall -q build && $(FILES) > build/files

install: .venv/installed
	@$(FILES) | cmp -s - build/files || { $(LINK) -q --no-deps -e . && $(LINKED); }

.venv/installed: pyproject.toml
	test -d .venv || $(PYTHON) -m venv .venv
	$(BIN)/pip install -q --upgrade pip
ifdef TORCH
	$(BIN)/pip install -q uv
	$(BIN)/uv pip install --python $(BIN)/python --torch-backend $(TORCH) torch
endif
	$(LINK) -e '.[dev]'
	@$(LINKED)
	@touch $@
