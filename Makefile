# PYTHON only installs uv, if there is none on the PATH. uv finds or downloads the Python of .python-version.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
LOCAL_UV := .uv/bin/uv
UV := $(or $(shell command -v uv),$(LOCAL_UV))
SYNC := UV_PROJECT_ENVIRONMENT=$(VENV) $(UV) sync --locked --inexact

.PHONY: demo install test lint gpu sync-dev

# The dashboard on a terminal; plain lines without one.
demo: install
	@if [ -t 0 ] && [ -t 1 ]; then $(BIN)/macd-tui --demo; else $(BIN)/engine run --demo; fi

install: $(UV)
	@$(SYNC)
	@$(BIN)/engine setup

sync-dev: $(UV)
	@$(SYNC) --extra dev

test: sync-dev install
	@$(BIN)/engine setup fairseq
	@PATH="$$PATH:/usr/sbin"; command -v slurmctld >/dev/null && command -v munged >/dev/null \
		|| echo "Skipping the Slurm tests: they need the system packages slurm-wlm and munge"
	$(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist loadgroup

lint: sync-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

gpu: sync-dev install
	$(BIN)/python benchmarks/gpu.py

$(LOCAL_UV):
	@$(PYTHON) -m venv --clear .uv >/dev/null 2>&1 \
		|| { echo "error: '$(PYTHON) -m venv' failed. Install the system package python3-venv, or uv" >&2; exit 1; }
	.uv/bin/python -m pip install --quiet --disable-pip-version-check 'uv>=0.14'
