"""The sketch, its built image, and what it and the daemon must agree on (docs/protocol.md)."""

from pathlib import Path

PROTOCOL_VERSION = 1
FIRMWARE_VERSION = 1
BAUD = 115200
SEQUENCE_MODULUS = 2**16
CLOCK_MODULUS_MS = 2**32

SKETCH = Path(__file__).with_name("cellpulse")
IMAGE = Path(__file__).with_name("cellpulse.hex")
