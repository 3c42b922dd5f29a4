PYTHON ?= python3
BIN := .venv/bin
GMSH_LIBRARIES := libglu1-mesa libgl1 libgomp1 libxcursor1 libxft2 libxinerama1
SERVICE_PEERS := chromium mbpoll mosquitto mosquitto-clients openssl systemd

.PHONY: demo test installs peers

demo: .venv/base
	$(BIN)/flowmend demo --out out/demo

test: .venv/dev .venv/service
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

# Fresh installs, as users make them. For several versions: PYTHONS="python3.11 python3.13".
installs:
	$(PYTHON) tests/installs.py $(PYTHONS)

# jinns and DeepXDE, for the benchmarks, in an environment of their own.
peers: .venv/dev
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/python -m pip install --quiet --requirement benchmarks/peers/requirements.txt

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	$(BIN)/python -m compileall -q src
	touch $@

# gmsh links to system libraries. Only root can add them; without them its tests skip.
.venv/dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	$(BIN)/python -m compileall -q src
	if ! $(BIN)/python -c "import gmsh" 2>/dev/null && [ "$$(id -u)" = 0 ] && command -v apt-get; then \
	    apt-get update -qq && apt-get install -qq --yes $(GMSH_LIBRARIES); \
	fi
	touch $@

# Programs that the live service is tested against. A test skips where its program is missing.
.venv/service: Makefile | $(BIN)/python
	if [ "$$(id -u)" = 0 ] && command -v apt-get; then \
	    apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes \
	        --no-install-recommends $(SERVICE_PEERS) $$(command -v npm >/dev/null || echo npm); \
	fi
	if command -v npm; then \
	    npm install --silent --no-audit --ignore-scripts --prefix .venv/opcua node-opcua@2.186.4; \
	fi
	touch $@
