PYTHON ?= python3
VENV ?= .venv
EXTRAS ?= dev
BIN := $(VENV)/bin
# The suite runs on the Ray in .venv. Collection is also tested on these, and the founding incidents on the oldest.
OLDER_RAYS := 2.9.3 2.39.0

# The quick tests use every core. Live tests never overlap, because two cores hold only one cluster.
QUICK_PYTEST ?= $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

.PHONY: setup demo test test-quick test-live lint older-rays test-older-rays test-install bench fixtures docs readme

setup: $(VENV)/.ready

$(VENV)/.ready: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable '.[$(EXTRAS)]'
	touch $@

demo: setup
	$(BIN)/raydoctor demo

ifdef ARGS
test: setup
	$(BIN)/pytest $(ARGS)
else
test: test-quick test-live
endif

test-quick: setup
	@echo "The quick tests take about 5 minutes on two cores. The tests on real Ray then take about 25 more."
	$(QUICK_PYTEST) -q -m 'not live'

test-live: setup
	$(BIN)/pytest -q -m live

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Ray 2.9 needs Python 3.11 or older, and a setuptools that still has pkg_resources.
.cache/ray-%/.ready:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet 'ray[default,serve]==$*' 'setuptools<80'
	touch $@

older-rays: $(OLDER_RAYS:%=.cache/ray-%/.ready)

on_ray = RAYDOCTOR_TEST_RAY_PYTHON=$(CURDIR)/.cache/ray-$(1)/bin/python $(BIN)/pytest -q -m every_ray

test-older-rays: setup older-rays
	$(call on_ray,2.9.3)
	$(call on_ray,2.39.0) tests/live/test_local_collection.py

test-install: setup
	$(BIN)/pytest -q tests/install

bench: setup
	$(BIN)/python -m benchmarks $(ARGS)

fixtures: setup older-rays
	$(BIN)/python -m scripts.capture_bundles $(BIN)/python $(OLDER_RAYS:%=.cache/ray-%/bin/python)

docs: setup
	$(BIN)/python -m scripts.rules_doc
	$(BIN)/python -m scripts.schemas

readme: setup
	$(BIN)/python -m scripts.readme_samples
