PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --no-compile

.PHONY: demo test lint bench gpu

demo: .venv/installed
	$(BIN)/prep demo

# The tests start many processes. Without a bytecode cache, each would compile its imports again.
TEST_ENV := PYTHONDONTWRITEBYTECODE= OMP_NUM_THREADS=1
# glibc keeps freed memory and uses huge pages, or large arrays would be paged in again and again.
TEST_ENV += MALLOC_TRIM_THRESHOLD_=1073741824 MALLOC_MMAP_THRESHOLD_=268435456 GLIBC_TUNABLES=glibc.malloc.hugetlb=1
# One more than two cores, since some tests mostly wait.
TEST_WORKERS ?= 3

test: .venv/installed
	$(TEST_ENV) $(BIN)/pytest -n $(TEST_WORKERS) --dist loadgroup --no-loadscope-reorder

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --num-workers 2

bench: .venv/installed
	$(BIN)/pip install --quiet --editable ".[bench]"
	$(BIN)/python -m benchmarks $(BENCH)

gpu: .venv/installed
	$(MAKE) bench BENCH=gpu

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(INSTALL) --editable ".[dev]"
	touch $@
