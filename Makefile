# Every target first installs what it needs and the machine lacks. ARGS goes to the command that it runs.

BIN := .venv/bin
LOOPBACK := 127.0.0.0/8,::1/128
TRACING := $(if $(OTEL_EXPORTER_OTLP_ENDPOINT)$(OTEL_EXPORTER_OTLP_TRACES_ENDPOINT),.venv/.tracing)

.PHONY: help run demo test quick lint docs bench chaos constraints services
.NOTPARALLEL:

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / { printf "make %-12s %s\n", $$1, $$2 }' Makefile

run: .venv/.runtime $(TRACING) services ## Run Fanpost, with subscribers on this machine allowed
	@FANPOST_ALLOW_NETWORKS="$(LOOPBACK),$$FANPOST_ALLOW_NETWORKS" exec $(BIN)/fanpost up $(ARGS)

demo: .venv/.runtime services ## Show one webhook masked, fanned out and retried
	@$(BIN)/fanpost demo

test: .venv/.dev services ## Run every test against real services
	@scripts/install-programs chromium curl firefox jq openssl systemd tinyproxy
	@scripts/unpack-prometheus
	@scripts/install-pgbouncer
	$(BIN)/python -m pytest -n 3 $(ARGS)

quick: .venv/.dev ## Run the tests that need no service, or only PostgreSQL
	@scripts/install-programs postgresql systemd
	@scripts/unpack-prometheus
	@scripts/install-pgbouncer
	$(BIN)/python -m pytest -n 2 -m 'not end_to_end' $(ARGS)

lint: .venv/.dev ## Check style, types and imports
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.dev ## Regenerate the reference from the source
	$(BIN)/python -m scripts.reference

bench: .venv/.dev services ## Measure throughput, latency and memory
	@scripts/install-programs chromium node redis
	$(BIN)/python -m bench $(ARGS)

chaos: .venv/.dev services ## Break things under load, and count what was lost
	$(BIN)/python -m tests.chaos $(ARGS)

constraints: .venv/.dev ## Pin the installed versions of the dependencies
	$(BIN)/python scripts/pin_dependencies.py

services:
	@scripts/install-programs postgresql rabbitmq

$(BIN)/pip:
	@scripts/create-venv

.venv/.runtime: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable .
	@touch $@

.venv/.tracing: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[tracing]'
	@touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@touch $@ .venv/.runtime .venv/.tracing
