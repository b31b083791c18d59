PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test faults installs multilingual screenshots reference lint postgres pgbouncer chromium

demo: .venv/autogen.installed
	$(BIN)/whoknows demo

# Many tests wait for a server or a lease, so it takes three workers to keep two cores busy.
test: lint postgres pgbouncer chromium .venv/mcp1/installed
	WHOKNOWS_TEST_MCP1_PYTHON="$(CURDIR)/.venv/mcp1/bin/python" $(BIN)/pytest -n 3 --dist worksteal -ra
	.venv/sdks/bin/pytest -n 2 -ra tests/sdks

faults: .venv/dev.installed postgres
	WHOKNOWS_FAULTS=long $(BIN)/pytest -n 2 -rsP --show-capture=stdout tests/faults

# Needs Python 3.11 and 3.13, which uv finds or fetches. The install from git is of the last commit.
installs: .venv/dev.installed
	$(BIN)/pytest tests/ecosystem/installs.py

# The export needs PyTorch, and the model is 490 MB.
multilingual: .venv/dev.installed
	test -d .venv/multilingual || $(BIN)/uv run --no-project --with "sentence-transformers[onnx]" \
		examples/multilingual/export.py .venv/multilingual
	WHOKNOWS_TEST_MULTILINGUAL="$(CURDIR)/.venv/multilingual" $(BIN)/pytest tests/test_encoders.py -k multilingual

# Into dist/screenshots/.
screenshots: .venv/dev.installed chromium
	$(BIN)/pytest tests/inspector/screenshots.py

# Writes docs/api.md from the docstrings.
reference: .venv/dev.installed
	$(BIN)/python scripts/reference.py

APT_INSTALL = [ "$$(id -u)" = 0 ] && apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -qqy

# The tests start a server of their own, so they need only PostgreSQL's programs.
postgres:
	@command -v pg_ctl >/dev/null || ls /usr/lib/postgresql/*/bin/pg_ctl >/dev/null 2>&1 \
	|| { $(APT_INSTALL) postgresql; } \
	|| echo "PostgreSQL's tests will be skipped. Install PostgreSQL and put pg_ctl on the PATH to run them."

pgbouncer:
	@command -v pgbouncer >/dev/null || test -x /usr/sbin/pgbouncer || { $(APT_INSTALL) pgbouncer; } \
	|| echo "The tests behind a pooler will be skipped. Install PgBouncer and put pgbouncer on the PATH to run them."

chromium:
	@command -v chromium >/dev/null || { $(APT_INSTALL) chromium; } \
	|| echo "The inspector's page will not be tested. Install Chromium and put chromium on the PATH to test it."

lint: .venv/dev.installed .venv/sdks/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --python-executable .venv/sdks/bin/python --cache-dir .mypy_cache/sdks \
		adapters/whoknows_adk/*.py adapters/whoknows_openai_agents/*.py
	$(BIN)/lint-imports --no-cache

.venv/%.installed: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable ".[$*]"
	touch $@

# Version 1 of the MCP SDK is tested from an environment of its own.
.venv/mcp1/installed: pyproject.toml | $(BIN)/uv
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python $(@D)
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(@D)/bin/python --editable ".[mcp]" "mcp<2"
	touch $@

# So are the OpenAI Agents SDK and Google ADK, which cannot be installed beside CrewAI.
.venv/sdks/installed: pyproject.toml | $(BIN)/uv
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python $(@D)
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(@D)/bin/python --editable ".[dev-sdks]"
	touch $@

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv
