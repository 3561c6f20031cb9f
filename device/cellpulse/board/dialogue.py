"""The host's side of the conversation with a board. Frames in, commands out; no port or clock."""

from contextlib import suppress
from typing import NamedTuple

import msgspec

from cellpulse.board.settings import Result, Rig, Settings
from cellpulse.board_state import BoardState

_BOOTLOADER_S = 3.0  # it may take bytes for commands of its own, so none is sent sooner unasked
_RETRY_S = 1.0


class Known(NamedTuple):
    """What the board has said since its last reset."""

    settings: Settings | None = None
    rig: Rig | None = None
    state: BoardState | None = None
    result: Result | None = None

    @property
    def complete(self) -> bool:
        return None not in (self.settings, self.rig, self.state)


class Dialogue:
    def __init__(self) -> None:
        self.known = Known()
        self.answer: str | None = None  # OK, or the reason for a refusal
        self._expected = ""
        self._values: dict[str, str] = {}
        self._hello_s = _BOOTLOADER_S
        self._owes_ping = self._awake = False

    def expect(self, command: str) -> None:
        """Answers name their command, and a setting, so a late one is not taken for the next."""
        words = command.split()
        self._expected, self.answer = words[1] if words[0] == "set" else words[0], None

    def hear(self, body: str) -> None:
        kind, *words = body.split() or [""]
        fields = dict(word.split("=", 1) for word in words if "=" in word)
        with suppress(msgspec.ValidationError):  # a frame was lost: `to_say` asks again
            if kind == "HELLO":
                self.known, self._hello_s, self._awake = Known(), 0.0, True
            elif kind == "STATE":
                state = msgspec.convert(fields, BoardState)
                self.known, self._owes_ping = self.known._replace(state=state), True
                if not self._awake:
                    self._hello_s, self._awake = 0.0, True
            elif kind == "SETTING":
                self._values |= fields
            elif kind == "RIG":  # ends a list of the settings
                values, self._values = self._values, {}
                self.known = self.known._replace(
                    settings=msgspec.convert(values, Settings, strict=False),
                    rig=msgspec.convert(fields, Rig, strict=False),
                )
            elif kind == "RESULT":
                result = msgspec.convert(fields, Result, strict=False)
                self.known = self.known._replace(result=result)
            elif kind in ("OK", "NO") and words[:1] == [self._expected]:
                self.answer = "OK" if kind == "OK" else words[-1]
                if self.answer == "OK" and self._expected == "save":
                    self.known, self._hello_s = Known(), 0.0

    def to_say(self, now_s: float) -> list[str]:
        """The heartbeat answers the board's, so it stops if either direction fails."""
        commands = ["ping"] if self._owes_ping else []
        self._owes_ping = False
        if not self.known.complete and now_s >= self._hello_s:
            self._hello_s = now_s + _RETRY_S
            commands.append("hello")
        return commands
