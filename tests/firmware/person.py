"""Someone at the bench with a multimeter, answering `cellpulse calibrate`."""

import subprocess
import time

from tests.helpers import BIN


def calibrate(rig, port, **instead):
    """Returns the exit status and all that was printed. `instead` replaces answers by name."""

    def empty():
        rig.polarity = 0
        return ""

    def insert():
        rig.polarity = 1
        settled_s = rig.time_s + 0.1
        while rig.time_s < settled_s:
            time.sleep(0.002)
        return f"{rig.cell_v:.3f}"

    def connect():
        rig.outside_a = 0.6
        return ""

    answers = {
        "Take the cell out": empty,
        "Put a rested cell in": instead.get("rest", insert),
        "in series": lambda: "",
        "tolerance, in %": lambda: "1",
        "Connect your load": connect,
        "the meter's amps": lambda: loaded() and f"{rig.drawn_a:.3f}".replace(".", ","),
        "across the load resistor": lambda: loaded() and f"{rig.drawn_a * 5.6:.3f}",
        "the cell's own ends": lambda: "",
        "volts now": instead.get("loaded", lambda: f"{rig.cell_v:.3f}"),
    }

    def loaded():
        while rig.drawn_a < 0.1 or rig.time_s < rig.on_s + 3:  # until the meter is steady
            time.sleep(0.002)
        return True

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    command, shown = [BIN / "cellpulse", "calibrate", "--port", port], ""
    with subprocess.Popen(command, bufsize=0, **pipes) as process:
        while chunk := process.stdout.read(4096):
            shown += chunk.decode()
            if shown.endswith(": "):
                question = " ".join(shown.rpartition("\a")[2].split())
                [answer] = [each for part, each in answers.items() if part in question]
                if (text := answer()) is None:
                    process.stdin.close()
                else:
                    process.stdin.write(f"{text}\n".encode())
                shown += f"{text}\n\a"
    return process.returncode, shown.replace("\a", "")
