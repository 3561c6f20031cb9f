PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test check toolchain firmware accuracy speed pretrained

demo:  # the plain install, as on a device
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/python -m pip install --quiet .
	.venv-demo/bin/edge-daemon --demo

test: check toolchain
	$(BIN)/pytest

check: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Debian's compiler, emulator and uploader. Where they cannot be had, the firmware's tests skip.
TOOLCHAIN := arduino-builder arduino-core-avr simavr libsimavr-dev libelf-dev avrdude gcc libc6-dev
# What the daemon's outputs are tested against. promtool comes with prometheus.
TOOLCHAIN += mosquitto openssl prometheus chromium systemd
SUDO := $(if $(filter 0,$(shell id -u)),,sudo -n)

toolchain:
	@dpkg -s $(TOOLCHAIN) >/dev/null 2>&1 \
	  || { $(SUDO) apt-get update && $(SUDO) apt-get install -y --no-install-recommends $(TOOLCHAIN); } \
	  || echo "For the firmware's tests, run: sudo apt-get install $(TOOLCHAIN)"

firmware: toolchain .venv/installed
	$(BIN)/python -m cellpulse_firmware.build

accuracy speed: .venv/installed
	$(BIN)/python -m benchmarks.$@

pretrained: .venv/installed
	$(BIN)/python -m benchmarks.rebuild_pretrained

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --editable '.[dev]'
	touch $@
