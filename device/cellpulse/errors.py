"""The one error that users see."""


class CellpulseError(ValueError):
    """Bad input. The message is one line: the cause, the values seen, and the remedy."""
