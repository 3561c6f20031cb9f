"""Build the sketch with Debian's Arduino packages. Run as a module, it renews the shipped image."""

import shutil
import subprocess
import tempfile
from pathlib import Path

from cellpulse_firmware import IMAGE, SKETCH

NANO = "arduino:avr:nano:cpu=atmega328"


def build(folder: Path, sketch: Path = SKETCH, board: str = NANO) -> str:
    """Writes cellpulse.ino.hex and .elf into `folder`, and returns what the compiler said."""
    command = [
        *("arduino-builder", "-compile", "-warnings", "all", "-fqbn", board, "-tools", "/usr/bin"),
        *("-hardware", "/usr/share/arduino/hardware", "-hardware", "/usr/share/arduino-builder"),
        *("-prefs", "compiler.cpp.extra_flags=-DDECIMAL_DIG=__DECIMAL_DIG__"),  # the core needs it
        *("-build-path", str(folder.resolve()), str(sketch / "cellpulse.ino")),
    ]
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if result.returncode:
        raise RuntimeError(result.stdout)
    return result.stdout


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(build(Path(scratch)))
        shutil.copyfile(Path(scratch, "cellpulse.ino.hex"), IMAGE)
