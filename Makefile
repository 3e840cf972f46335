PYTHON ?= python3
BIN := .venv/bin
READY := .venv/installed

.PHONY: demo lab test lint lessons results gpu

demo: $(READY)
	$(BIN)/minicontrolar demo

# Containers often run as root, which JupyterLab refuses unless told.
lab: $(READY)
	$(BIN)/jupyter lab notebooks --LabApp.default_url=/lab/tree/00_start_here.ipynb \
		$(if $(filter 0,$(shell id -u)),--allow-root) $(LAB_FLAGS)

test: $(READY)
	$(BIN)/pytest

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Reruns every notebook and stores its outputs.
lessons: $(READY)
	$(BIN)/python tools/run_lessons.py notebooks/*.ipynb notebooks/*/*.ipynb

# Rewrites docs/results.md from data/results.
results: $(READY)
	$(BIN)/python -m minicontrolar.experiments.report

# The GPU tests, benchmark, training, lessons and experiments. Repeat it until it says that all is done.
gpu: $(READY)
	$(BIN)/python tools/gpu_run.py

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -e ".[dev]"
	touch $@
