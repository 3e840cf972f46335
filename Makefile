PYTHON ?= python3
BIN := .venv/bin
READY := .venv/installed

.PHONY: demo lab test lint lessons results gpu site slides lowest

demo: $(READY)
	$(BIN)/minicontrolar demo

# Containers often run as root, which JupyterLab refuses unless told.
lab: $(READY)
	$(BIN)/jupyter lab --notebook-dir=. --LabApp.default_url=/lab/tree/notebooks/00_start_here.ipynb \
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
	$(BIN)/python -m minicontrolar.experiments.results_page

# The course as a website. A dead link is an error.
site: $(READY)
	$(BIN)/python -m pip install -q -e ".[site]"
	$(BIN)/sphinx-build -q --fail-on-warning -c docs . out/site
	cp out/site/README.html out/site/index.html

slides: $(READY)
	$(BIN)/jupyter nbconvert --to slides --embed-images --SlidesExporter.reveal_scroll=True \
		--output-dir out/slides notebooks/*.ipynb

# The tests, on the oldest versions that pyproject.toml allows.
lowest: $(READY)
	$(BIN)/uv venv --clear --python $(BIN)/python out/lowest
	$(BIN)/uv pip install --python out/lowest --resolution lowest-direct -e ".[datasets,transformers]"
	$(BIN)/uv pip install --python out/lowest hatchling hypothesis nbval playwright pytest \
		diffusers "huggingface-hub<2"
	out/lowest/bin/pytest $(PYTEST_FLAGS)

# The GPU tests, benchmark, training, lessons and experiments. Repeat it until it says that all is done.
gpu: $(READY)
	$(BIN)/python tools/gpu_run.py

# uv picks the build of torch for this machine. Where it cannot reach that, pip takes the usual, larger one.
$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q uv
	$(BIN)/uv pip install -q --python .venv --torch-backend=auto torch torchvision 2>/dev/null || true
	$(BIN)/python -m pip install -e ".[dev]"
	@du -sh .venv
	touch $@
