PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test check toolchain firmware accuracy pulses paper speed pretrained

demo:  # the plain install, as on a device
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/python -m pip install --quiet .
	.venv-demo/bin/edge-daemon --demo

test: check toolchain
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

check: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Debian's compiler, emulator and uploader. Where they cannot be had, the firmware's tests skip.
TOOLCHAIN := arduino-builder arduino-core-avr simavr libsimavr-dev libelf-dev avrdude gcc libc6-dev
# What the daemon's outputs are tested against.
TOOLCHAIN += mosquitto openssl chromium systemd
# A Cortex-M4F for exported models.
TOOLCHAIN += gcc-arm-none-eabi libnewlib-arm-none-eabi qemu-system-arm
SUDO := $(if $(filter 0,$(shell id -u)),,sudo -n)

toolchain: .venv/installed
	@dpkg -s $(TOOLCHAIN) >/dev/null 2>&1 \
	  || { $(SUDO) apt-get update && $(SUDO) apt-get install -y --no-install-recommends $(TOOLCHAIN); } \
	  || echo "For the tests that need them, run: sudo apt-get install $(TOOLCHAIN)"
	@# Unpacked, because installing the package would start a server on every interface.
	@test -x $(BIN)/promtool || { cd .venv \
	  && { apt-get download prometheus || { $(SUDO) apt-get update && apt-get download prometheus; }; } \
	  && dpkg-deb --fsys-tarfile prometheus_*.deb | tar -x --strip-components=2 ./usr/bin/promtool \
	  && rm prometheus_*.deb; } || echo "For the test of the metrics, put promtool in $(BIN)"
	@ls -d .venv/python36 $${PYENV_ROOT:-$$HOME/.pyenv}/versions/3.6* 2>/dev/null | grep -q . \
	  || micromamba create --quiet --yes --prefix $(CURDIR)/.venv/python36 -c conda-forge python=3.6 \
	  || echo "For the TensorRT worker's tests, install Python 3.6 with pyenv"

firmware: toolchain .venv/installed
	$(BIN)/python -m cellpulse_firmware.build

accuracy pulses paper speed: .venv/installed
	$(BIN)/python -m benchmarks.$@

pretrained: .venv/installed
	$(BIN)/python -m benchmarks.rebuild_pretrained

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --editable '.[dev]'
	touch $@
