PYTHON ?= python3
BIN := .venv/bin
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest -q --dist worksteal

.PHONY: demo bench simulate chaos test test-all test-long test-models test-lowest lint format install clean

# The demo and the README need only the product and scikit-learn; the tools come with `test` and `lint`.
install: .venv/product
demo: .venv/product
	@$(BIN)/meritnet demo

test: .venv/tools
	$(PYTEST) -n 2 -m "not long"

test-all: test test-long test-models

# Many of these wait for other processes, so there are more workers than cores. The property tests get more examples.
test-long: .venv/tools
	$(PYTEST) -n 4 -m "long or hypothesis" --hypothesis-profile thorough

# Pretrained models and real model servers. The first run downloads a few gigabytes.
test-models:
	$(MAKE) -j2 .venv/models/ready .venv/mlflow/ready .venv/mlserver/ready .venv/label-studio/ready
	OMP_NUM_THREADS=1 .venv/models/bin/pytest -q -n 2 --dist loadfile --timeout 900 tests/models

# The demo, on the oldest version of each dependency that pyproject.toml allows.
test-lowest:
	$(PYTHON) -m venv --clear .venv/lowest
	$(PYTHON) tests/lowest_versions.py >.venv/lowest/constraints.txt
	.venv/lowest/bin/pip install -q -c .venv/lowest/constraints.txt -e '.[demo]'
	.venv/lowest/bin/meritnet demo

lint: .venv/tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	MYPYPATH=.venv/typed $(BIN)/mypy -p meritnet
	$(BIN)/lint-imports --no-logo

bench: .venv/tools .venv/mlflow/ready
	$(BIN)/python -m benchmarks

simulate: .venv/tools
	$(BIN)/python -m tests.faults.simulation 0 10000

chaos: .venv/tools
	$(BIN)/python -m tests.faults.chaos 100
	$(BIN)/python -m tests.faults.failover_chaos 100

format: .venv/tools
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

clean:
	rm -rf .venv build dist *.egg-info

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/product: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install -q -c constraints.txt -e '.[demo]'
	@touch $@

# mypy and editors cannot follow the editable import hook, so they get the packages as links.
.venv/tools: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install -q -c constraints.txt -e '.[dev]'
	@mkdir -p .venv/typed/meritnet
	@for part in protocol tables node coordinator cli; do ln -sfn ../../../$$part .venv/typed/meritnet/$$part; done
	@touch $@ .venv/product

.venv/models/ready: tests/models/requirements/models.txt tests/models/constraints/models.txt pyproject.toml constraints.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install -q -c constraints.txt -c tests/models/constraints/models.txt -r $< -e '.[dev,huggingface]'
	@touch $@

.venv/label-studio/ready: tests/models/requirements/label-studio.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install -q --no-deps --no-compile -r $<
	@touch $@

# Each server has an environment of its own, since their requirements conflict.
.venv/%/ready: tests/models/requirements/%.txt tests/models/constraints/%.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install -q -c tests/models/constraints/$*.txt -r $<
	@touch $@
