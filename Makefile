PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test faults lint postgres

demo: .venv/autogen.installed
	$(BIN)/whoknows demo

test: lint postgres
	$(BIN)/pytest -n 2 -ra

faults: .venv/dev.installed postgres
	WHOKNOWS_FAULTS=long $(BIN)/pytest -n 2 -rsP --show-capture=stdout tests/faults

# The tests start a server of their own, so they need only PostgreSQL's programs.
postgres:
	@command -v pg_ctl >/dev/null || ls /usr/lib/postgresql/*/bin/pg_ctl >/dev/null 2>&1 \
	|| { [ "$$(id -u)" = 0 ] && apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -qqy postgresql; } \
	|| echo "PostgreSQL's tests will be skipped. Install PostgreSQL and put pg_ctl on the PATH to run them."

lint: .venv/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

.venv/%.installed: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable ".[$*]"
	touch $@

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv
