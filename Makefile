# Every target sets up what it needs. Only Python 3.11 or later and make are assumed.
PYTHON ?= python3
BIN := .venv/bin
SYNC := .uv/bin/uv sync --frozen --extra all --compile-bytecode --python .uv/bin/python
BIOME := npx --yes --prefer-offline @biomejs/biome@2.6.9
PLAYGROUND := tests/live/test_playground.py

.PHONY: install demo test test-playground test-others lint lint-js bench docs rclpy

install: .venv/installed

demo: .venv/installed-to-run
	$(BIN)/proxirig demo

test: lint
	$(MAKE) --no-print-directory --keep-going -j 2 test-playground test-others

# It runs in real time and mostly waits, so it has a process of its own.
test-playground: install
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q $(PLAYGROUND)

test-others: install
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n 3 --dist loadfile --no-loadscope-reorder --ignore $(PLAYGROUND)

lint: install lint-js
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --num-workers 2
	$(BIN)/lint-imports

lint-js:
ifneq ($(shell command -v npx)$(CI),)
	$(BIOME) check --error-on-warnings
else
	@echo "The JavaScript is not linted, because npm is not installed."
endif

bench: install
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m tests.bench $(ONLY)

docs: install
	$(BIN)/python -m tests.support.bus_reference docs/bus.md
	$(BIN)/python -m tests.support.shipped_units

# For the tests of the ROS node and driver. These wheels are not the ROS project's own, so they are
# pinned by hash and kept apart.
rclpy: .ros/installed

.ros/installed: tests/support/ros/requirements.txt | .uv/bin/uv
	rm -rf .ros
	.uv/bin/uv pip install --quiet --python .uv/bin/python --prefix .ros --require-hashes --no-deps \
		--only-binary :all: --compile-bytecode --requirement $<
	touch $@

.uv/bin/uv:
	$(PYTHON) -m venv .uv
	.uv/bin/pip install --quiet uv

.venv/installed: pyproject.toml uv.lock | .uv/bin/uv
	$(SYNC)
	touch $@ .venv/installed-to-run

# No development tools, though any that are there stay.
.venv/installed-to-run: pyproject.toml uv.lock | .uv/bin/uv
	$(SYNC) --no-dev --inexact
	touch $@
