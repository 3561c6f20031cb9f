"""Uploading the shipped image with avrdude."""

import re
import shutil
import subprocess
from collections.abc import Sequence

from rich.console import Console

from cellpulse.errors import CellpulseError
from cellpulse_firmware import IMAGE

BOOTLOADER_BAUDS = {"uno": 115200, "nano": 115200, "nano-old": 57600}
AVRDUDE_REMEDY = "Install it with `sudo apt install avrdude`"
# It would try ten times, for 5 s each.
_GIVEN_UP = re.compile(r"attempt 2 of \d+: not in sync")


def upload(port: str, bauds: Sequence[int]) -> None:
    """Tries each bootloader's speed in turn. EEPROM, and so the settings, stay as they are."""
    if shutil.which("avrdude") is None:
        raise CellpulseError(f"Flashing needs avrdude. {AVRDUDE_REMEDY}.")
    for baud in bauds:
        with Console(stderr=True).status(f"Uploading at {baud} baud"):
            failure = _run_avrdude(port, baud)
        if failure is None:
            return
    raise CellpulseError(
        f"avrdude could not flash {port} ({failure}). Check that it is an Uno or Nano with an "
        "ATmega328P, that the cable carries data, and that nothing is wired to D0 or D1. If "
        "its LED flickers, unplug it first."
    )


def _run_avrdude(port: str, baud: int) -> str | None:
    """Its last complaint, if it fails."""
    command = ["avrdude", "-q", "-p", "atmega328p", "-c", "arduino", "-b", str(baud), "-P", port]
    complaint = "it gave no reason"
    with subprocess.Popen(
        [*command, "-D", "-U", f"flash:w:{IMAGE.name}:i"],
        cwd=IMAGE.parent,  # a colon in the path would split that option
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    ) as avrdude:
        for line in avrdude.stdout or ():
            if re.search("error|sync|signature", line) and "ioctl" not in line:
                complaint = line.strip()
            if _GIVEN_UP.search(line):
                avrdude.kill()
    return complaint if avrdude.returncode else None
