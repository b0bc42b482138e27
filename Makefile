# make run [IMAGES=folder]   run the pipeline, on sample digits unless given a folder
# make test                  run the tests
# make test-quick            run all but the slow ones
# make test-sweeps           run whole the long sweeps, such as a hundred kills, of which `test` runs a sample
# make test-other-tfx        run the TFX-facing tests on the version of TFX that this host would not pick
# make test-wheel            install the wheel, the sdist and a git URL afresh, and use each
# make test-packages         the same with plain pip on every Python, and the bounds, extras and shells
# make test-interop          test against PyTorch, Grain, tfrecord, DALI, the Model Garden and Spark
# make test-image            as root, build the Dockerfile and run each task in it; ENGINE=docker replaces buildah
# make check                 run ruff, mypy and import-linter
# make bench PHOTOS=folder   measure against peers, on variations of real photos; SUITES picks which
# make fuzz [TARGETS=labels] fuzz the parsers, for ten minutes a target or for FUZZ_SECONDS
# make setup                 build the environment, or bring it up to date; the others do this first
# make lock                  rewrite locks/*.txt after a change to the dependencies
#
# VENV=folder puts the environment elsewhere, and TFX=1.16 or TFX=1.21 overrides the choice of version.

PYTHON ?= python3
VENV ?= .venv

# Paths reach the recipes unexpanded and through the environment, so neither make nor the shell parses them.
override IMAGES := $(value IMAGES)
override VENV := $(value VENV)
override PHOTOS := $(value PHOTOS)
override CIFAR := $(value CIFAR)
override ANNOTATED := $(value ANNOTATED)
export IMAGES PHOTOS CIFAR ANNOTATED VENV TFX ENGINE SUITES TARGETS FUZZ_SECONDS

# The tests start thousands of processes, and each would compile its imports anew.
unexport PYTHONDONTWRITEBYTECODE

ACTIVATE = PATH="$$(CDPATH= cd -- "$$VENV" && pwd)/bin:$$PATH"
PYTEST_ON_TWO = pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

.PHONY: run test test-quick test-sweeps test-other-tfx test-wheel test-packages test-interop test-image check bench fuzz setup lock

run: setup
	@$(ACTIVATE) imagerecords run $${IMAGES:+-- "$$IMAGES"}

test: setup
	@$(ACTIVATE) $(PYTEST_ON_TWO) --durations=20

test-quick: setup
	@$(ACTIVATE) $(PYTEST_ON_TWO) -m "not slow"

test-sweeps: setup
	@$(ACTIVATE) WHOLE_SWEEPS=1 pytest --numprocesses 2 -m sweep

test-other-tfx:
	@$(PYTHON) -m scripts.other_tfx $(PYTEST_ON_TWO) @.ci/other-tfx-tests.txt

test-wheel: setup
	@$(ACTIVATE) pytest tests/packages/check_wheel.py

test-packages: setup
	@$(ACTIVATE) pytest tests/packages/check_base.py tests/packages/check_shells.py tests/packages/check_extras.py
	@$(PYTHON) -m scripts.other_tfx pytest tests/packages/check_extras.py -k tfx

test-interop:
	@$(PYTHON) -m scripts.interop test

test-image: setup
	@$(PYTHON) -m scripts.stores
	@$(ACTIVATE) pytest --capture=no tests/kubeflow/check_image.py

check: setup
	@$(ACTIVATE) ruff check
	@$(ACTIVATE) ruff format --check
	@$(ACTIVATE) mypy
	@$(ACTIVATE) lint-imports --no-logo

bench: setup
	-@$(PYTHON) -m scripts.stores
	@$(ACTIVATE) python -m benchmarks $$SUITES

# atheris stays out of the locks. It is built for one version of Python, so each has its own folder.
fuzz: setup
	@export $(ACTIVATE); tools="build/fuzz/$$(python -c 'import sys; print(sys.implementation.cache_tag)')"; \
	{ test -d "$$tools/atheris" || python -m pip install --quiet --target "$$tools" -r fuzz/requirements.txt; } && \
	PYTHONPATH="$$tools" python -m fuzz --seconds="$${FUZZ_SECONDS:-600}" $$TARGETS

setup:
	@$(PYTHON) -m scripts.environment setup --venv="$$VENV" --tfx="$$TFX"

lock:
	@$(PYTHON) -m scripts.environment lock
	@$(PYTHON) -m scripts.interop lock
