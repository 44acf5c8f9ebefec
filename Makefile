PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
EXPERIMENTS := $(basename $(notdir $(wildcard conf/experiment/*.yaml)))
RESULTS := $(patsubst results/%/manifest.json,%,$(wildcard results/*/manifest.json))

.PHONY: demo setup test test-slow check figures replay promote bench

demo: $(INSTALLED)
	$(BIN)/python -m rest_repro hub=small target=digits samples=200 labelled_samples=200

setup: $(INSTALLED)

$(INSTALLED): pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --editable '.[dev]'
	touch $@

test: $(INSTALLED)
	$(BIN)/python -m pytest -n 2

test-slow: $(INSTALLED)
	$(BIN)/python -m pytest -m slow

check: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Every table and figure, drawn again from the result folders under results/.
figures: $(INSTALLED)
	for name in $(RESULTS); do \
		$(BIN)/python -m rest_repro redraw=results/$$name out=outputs/figures/$$name || exit; \
	done

# Every experiment with what is on this machine, into outputs/replay/.
replay: $(INSTALLED)
	for name in $(EXPERIMENTS); do \
		$(BIN)/python -m rest_repro +experiment=$$name download=false out=outputs/replay/$$name || exit; \
	done

# make promote RUN=outputs/table1-2027-01-31_12-00-00 NAME=table1
promote: $(INSTALLED)
	@test -n "$(RUN)" -a -n "$(NAME)" || { echo "usage: make promote RUN=FOLDER NAME=NAME" >&2; exit 2; }
	$(BIN)/python -m rest_repro "redraw=$(RUN)" "out=results/$(NAME)"

bench: $(INSTALLED)
	$(BIN)/python experiments/bench_extraction.py
	$(BIN)/python experiments/bench_metrics.py
