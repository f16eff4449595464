# Every target does its own set-up, in .venv. docs/development.md describes them.

PYTHON ?= python3
BIN := .venv/bin
CYTHON := $(shell find visionops transforms_plugin -name "*.pyx" -o -name "*.pxd" -o -name "*.pxi")
KERNELS := $(CYTHON) $(shell find visionops transforms_plugin -name "*.h") visionops/_kernels/_sets.py
ROUNDS ?= 20

# Several tools start others by name.
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: demo test lint bench figures soak wheel test-wheel test-installs sanitize sanitize-decoders fuzz \
	test-neon test-emulated test-clang test-oldest test-newest test-pillows test-arm test-windows test-free-threaded reference clean

demo: .venv/built
	$(BIN)/visionops demo $(ARGS)

test: .venv/built .venv/with-test
	$(BIN)/pytest --numprocesses 2 $(ARGS)

lint: .venv/with-lint .venv/with-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@$(BIN)/cython-lint $(CYTHON)
	$(BIN)/mypy

bench: .venv/built .venv/with-bench build/pillow-simd
	$(BIN)/python -m benchmarks $(ARGS)

figures: .venv/built .venv/with-bench
	$(BIN)/python scripts/draw_figures.py

reference: .venv/built .venv/with-test
	$(BIN)/python tests/reference_page.py

soak: .venv/built .venv/with-test
	$(BIN)/pytest -q --rounds $(ROUNDS) -m seeded $(ARGS)

wheel: .venv/with-wheel
	scripts/build-wheel.sh

test-wheel: wheel
	scripts/test-wheel.sh

test-installs: wheel
	scripts/test-installs.sh

sanitize sanitize-decoders fuzz test-neon test-emulated test-clang test-oldest test-newest test-arm test-windows \
		test-free-threaded: .venv/built .venv/with-test
	scripts/$@.sh $(ARGS)

test-pillows: .venv/built .venv/with-test build/pillow-simd
	scripts/$@.sh $(ARGS)

# It replaces Pillow, so it has a folder of its own.
build/pillow-simd: | $(BIN)/python
	scripts/build-pillow-simd.sh

clean:
	rm -rf build dist wheelhouse *.egg-info .venv/built $(shell find visionops transforms_plugin -name "*.so")

$(BIN)/python:
	$(PYTHON) -m venv .venv

# Only what depends on a changed file is compiled again.
.venv/built: $(KERNELS) setup.py .venv/with-build
	@echo "Compiling the kernels that changed. All of them take a few minutes."
	$(BIN)/pip install --no-build-isolation --no-deps --editable .
	touch $@

.venv/with-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -c 'import tomllib; t = tomllib.load(open("$<", "rb")); p = t["project"]; extras = p["optional-dependencies"] | {"build": t["build-system"]["requires"]}; print(*p["dependencies"], *extras["$*"], sep="\n")' > $@.txt
	$(BIN)/pip install --requirement $@.txt
	touch $@
