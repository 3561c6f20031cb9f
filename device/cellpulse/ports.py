"""Opening a serial port, with a remedy for each way that it fails."""

import errno
import os

import serial
import serial.tools.list_ports

from cellpulse.errors import CellpulseError


def open_port(name: str, baud: int, timeout_s: float) -> serial.Serial:
    try:
        return serial.Serial(name, baud, timeout=timeout_s, write_timeout=timeout_s, exclusive=True)
    except (OSError, ValueError, OverflowError) as error:
        code = getattr(error, "errno", None)
    if not os.path.exists(name):
        others = ", ".join(_usb_ports())
        remedy = f"Try {others}" if others else _NO_PORT_REMEDY
        raise CellpulseError(f"There is no port {name}. {remedy}.")
    if code in (errno.EACCES, errno.EPERM):
        raise CellpulseError(
            f"You may not open {name}. Run `sudo usermod -aG dialout $USER`, then log in again."
        )
    if code in (errno.EBUSY, errno.EAGAIN):
        raise CellpulseError(f"{name} is busy. Close the serial monitor or daemon that holds it.")
    raise CellpulseError(
        f"{name} is not a serial port that takes {baud} baud. For a file, use --replay."
    )


def only_usb_port() -> str:
    """Opening a port resets its board, so none is tried when there are several."""
    ports = _usb_ports()
    if not ports:
        raise CellpulseError(f"There is no USB serial port. {_NO_PORT_REMEDY}.")
    if len(ports) > 1:
        raise CellpulseError(f"There are several USB serial ports. Pass one of {', '.join(ports)}.")
    return ports[0]


_NO_PORT_REMEDY = "Plug the board in; if it is, the brltty package may have taken its port"


def _usb_ports() -> list[str]:
    return sorted(
        port.device for port in serial.tools.list_ports.comports() if port.vid is not None
    )
