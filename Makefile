PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
PEER := $(VENV)/peer
FASTAI := $(VENV)/fastai
# One thread for each worker: spinning thread pools that share cores slow each other many times over.
# A file stays with one worker, so that what its tests share is built once.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n 2 --dist loadfile
EXPERIMENTS := $(filter-out benchmark,$(basename $(notdir $(wildcard conf/experiment/*.yaml))))
RESULTS := $(patsubst %/manifest.json,%,$(wildcard results/*/manifest.json))

.PHONY: demo setup test test-slow check figures notebooks replay promote checkpoints bench benchmark benchmark-finetuned benchmark-answers rehearsal rehearsal-sizes

demo: $(INSTALLED)
	$(BIN)/python -m rest_repro hub=starter target=digits labelled_samples=120

setup: $(INSTALLED)

$(INSTALLED): pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --editable '.[dev]'
	touch $@

test: $(INSTALLED)
	$(PYTEST)

test-slow: $(INSTALLED)
	$(PYTEST) -m slow

check: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Every table and figure, drawn again from the result folders under results/.
figures: $(INSTALLED)
	@$(BIN)/python -m rest_repro -m redraw=$$(echo $(RESULTS) | tr ' ' ,) \
		hydra.sweep.dir=outputs/figures 'hydra.sweep.subdir="$${basename:$${redraw}}"'

# Run the notebooks, and store their outputs in them.
notebooks: $(INSTALLED)
	$(BIN)/python notebooks/refresh.py

# Every experiment with what is on this machine, into outputs/replay/.
replay: $(INSTALLED)
	for name in $(EXPERIMENTS); do \
		$(BIN)/python -m rest_repro +experiment=$$name download=false out=outputs/replay/$$name || exit; \
	done

# make promote RUN=outputs/table1-2027-01-31_12-00-00 NAME=table1
promote: $(INSTALLED)
	@test -n "$(RUN)" -a -n "$(NAME)" || { echo "usage: make promote RUN=FOLDER NAME=NAME" >&2; exit 2; }
	$(BIN)/python -m rest_repro "redraw=$(RUN)" "out=results/$(NAME)"

# make checkpoints IMAGES=DIR: results/checkpoints, from the paper's weights that are on this machine.
checkpoints: $(INSTALLED)
	$(BIN)/python -m rest_repro +experiment=checkpoints download=false out=results/checkpoints
	$(BIN)/python experiments/checkpoint_study.py "$(IMAGES)" results/checkpoints

# Table 1 with made-up weights and images, so never a result: docs/data.md.
# make rehearsal HOST_DOWN=1 takes the models that timm has from its copies.
rehearsal: $(INSTALLED)
	PYTHONPATH=tests $(BIN)/python -m rehearsal faults $(if $(HOST_DOWN),--host-down)

# make rehearsal-sizes EVERY_CELL=1 scores all of them, for hours.
rehearsal-sizes: $(INSTALLED)
	PYTHONPATH=tests $(BIN)/python -m rehearsal sizes $(if $(EVERY_CELL),--every-cell)

# make bench IMAGES=DIR also races and fine-tunes real models, on the images of docs/benchmark.md.
bench: $(INSTALLED) $(PEER) $(if $(IMAGES),$(FASTAI))
	$(BIN)/python experiments/bench_extraction.py
	$(BIN)/python experiments/bench_predict.py
	PYTHONPATH=$(PEER) $(BIN)/python experiments/bench_metrics.py
	$(BIN)/python experiments/bench_search.py $(IMAGES) $(if $(IMAGES),112 160)
	$(if $(IMAGES),$(BIN)/python experiments/bench_finetune.py $(IMAGES) --fastai $(FASTAI))

# Only its estimators are timed, so it stays out of the environment and leaves its text libraries behind.
$(PEER): | $(INSTALLED)
	$(BIN)/python -m pip install --no-deps --target $@ 'transformer-ranker==0.2.*' torchmetrics lightning-utilities

# It shares our torch, so that both sides run the same kernels.
$(FASTAI): | $(INSTALLED)
	$(BIN)/python -m pip install --target $@ fastcore fastdownload fasttransform fastprogress 'plum-dispatch<2.10' cloudpickle requests
	$(BIN)/python -m pip install --no-deps --target $@ 'fastai==2.8.*'

# make benchmark IMAGES=DIR: our own benchmark against the probe, from the images of docs/benchmark.md.
BENCHMARK := hub=benchmark hub.size=112 "source.path=$(IMAGES)/imagenet"
WITHOUT_CLASSES := coffee-leaves,solar-cells
benchmark: $(INSTALLED)
	$(BIN)/python experiments/image_list.py check "$(IMAGES)" results/benchmark/images.csv
	$(BIN)/python -m rest_repro +experiment=benchmark $(BENCHMARK) "target.path=$(IMAGES)" \
		'target.exclude=[$(WITHOUT_CLASSES)]' out=results/benchmark
	$(BIN)/python -m rest_repro -m $(BENCHMARK) target=folder source=folder truth=probe samples=200 resamples=0 \
		"target.path=$(IMAGES)/coffee-leaves/labels.csv,$(IMAGES)/solar-cells/labels.csv" \
		'metrics.names=[ridge,rest,knn,logme,rankme,closed_triangles]' 'experiment.tables=[summary,agreement]' \
		out=results/without_classes
	$(BIN)/python -m rest_repro -m $(BENCHMARK) target=folders "target.path=$(IMAGES)" truth=probe \
		source=folder,photos,none 'metrics.names=[rest]' samples=200 \
		'target.exclude=[$(WITHOUT_CLASSES)]' 'experiment.tables=[summary,paired,agreement]' out=results/sources
	$(BIN)/python experiments/default_hub_study.py "$(IMAGES)" results/benchmark
	$(BIN)/python experiments/label_free_study.py "$(IMAGES)" results/benchmark results/without_classes

# make benchmark-finetuned IMAGES=DIR: results/finetuned, which judges every metric by real training on six sets.
NOT_FINETUNED := caltech101,cifar10,cifar100,dtd,flowers102,$(WITHOUT_CLASSES)
benchmark-finetuned: $(INSTALLED)
	$(BIN)/python -m rest_repro $(BENCHMARK) target=folders "target.path=$(IMAGES)" 'target.exclude=[$(NOT_FINETUNED)]' \
		source=folder samples=200 metrics=all truth=short resamples=0 \
		'experiment.tables=[summary,paired,agreement,regret]' out=results/finetuned

# make benchmark-answers IMAGES=DIR: results/answers, which checks rest-rank's estimates and confidence.
benchmark-answers: $(INSTALLED)
	$(BIN)/python experiments/answer_study.py "$(IMAGES)" results/answers
	$(BIN)/python experiments/calibration_study.py "$(IMAGES)" results/answers
