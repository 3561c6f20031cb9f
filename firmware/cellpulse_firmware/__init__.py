"""What a board and the daemon must agree on. The line format is in docs/protocol.md."""

PROTOCOL_VERSION = 1
BAUD = 115200
SEQUENCE_MODULUS = 2**16
CLOCK_MODULUS_MS = 2**32
