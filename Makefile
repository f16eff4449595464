# Every target does its own set-up, in .venv. docs/development.md describes them.

PYTHON ?= python3
BIN := .venv/bin
KERNELS := $(wildcard visionops/_kernels/*.pyx visionops/_kernels/*.pxi visionops/_kernels/*.h)
ROUNDS ?= 20

# Several tools start others by name.
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: demo test lint bench figures soak wheel test-wheel test-installs sanitize test-neon test-emulated test-clang \
	test-oldest clean

demo: .venv/built
	$(BIN)/visionops demo $(ARGS)

test: .venv/built .venv/with-test
	$(BIN)/pytest $(ARGS)

lint: .venv/with-lint .venv/with-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/cython-lint visionops/_kernels/*.pyx visionops/_kernels/*.pxi
	$(BIN)/mypy

bench: .venv/built .venv/with-bench
	$(BIN)/python -m benchmarks $(ARGS)

figures: .venv/built .venv/with-bench
	$(BIN)/python scripts/draw_figures.py

soak: .venv/built .venv/with-test
	$(BIN)/pytest -q --rounds $(ROUNDS) -m seeded $(ARGS)

wheel: .venv/with-wheel
	scripts/build-wheel.sh

test-wheel: wheel
	scripts/test-wheel.sh

test-installs: wheel
	scripts/test-installs.sh

sanitize test-neon test-emulated test-clang test-oldest: .venv/built .venv/with-test
	scripts/$@.sh $(ARGS)

clean:
	rm -rf build dist wheelhouse *.egg-info .venv/built visionops/_kernels/*.so

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/built: $(KERNELS) setup.py pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/with-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -c 'import tomllib; p = tomllib.load(open("$<", "rb"))["project"]; print(*p["dependencies"], *p["optional-dependencies"]["$*"], sep="\n")' > $@.txt
	$(BIN)/pip install --quiet --requirement $@.txt
	touch $@
