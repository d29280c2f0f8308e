PYTHON ?= python3
BIN = .venv/bin
# uv reads .python-version and uv.lock. Without one on the PATH, it is installed into .tools.
UV := $(or $(shell command -v uv),.tools/uv/bin/uv)

MODEL ?= photo
HAS_VEIL = $(filter photo% video%,$(MODEL))
STREAKS_RUN = runs/$(MODEL)$(if $(HAS_VEIL),-streaks)

.PHONY: demo test lint golden docs data weights

demo: .venv/plain
	$(BIN)/unrain examples/rainy.jpg examples/rainy.mp4 -o demo --compare --overwrite

test: .venv/dev
	$(BIN)/pytest

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

golden: .venv/dev
	$(BIN)/pytest tests/test_golden_outputs.py --update-golden

docs: .venv/plain
	$(BIN)/python docs/make_cli.py > docs/cli.md
	$(BIN)/python docs/make_recipes.py > docs/recipes.md

data: .venv/dev
	$(BIN)/python scripts/prepare_data.py $(OPTIONS)

weights: .venv/dev
	test -e $(STREAKS_RUN)/card.json || \
		$(BIN)/unrain train configs/$(MODEL).toml -o $(STREAKS_RUN) $(OPTIONS)
	$(if $(HAS_VEIL),$(BIN)/unrain train configs/veil.toml --model $(STREAKS_RUN) -o runs/$(MODEL) $(VEIL_OPTIONS))
	$(BIN)/python benchmarks/quality.py runs/$(MODEL) --write-cards

.venv/plain: pyproject.toml uv.lock .python-version | $(UV)
	$(UV) sync --quiet --locked --inexact
	touch $@

.venv/dev: pyproject.toml uv.lock .python-version | $(UV)
	$(UV) sync --quiet --locked --inexact --extra dev
	touch $@

.tools/uv/bin/uv:
	$(PYTHON) -m venv .tools/uv
	.tools/uv/bin/pip install --quiet uv
