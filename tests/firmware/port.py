"""A rig behind a pseudo-terminal, for the real commands to open."""

import ctypes
import os
import pty
import select
import struct
import termios
import threading
import time
import tty
from contextlib import contextmanager, suppress

_BAUDS = {termios.B115200: 115200, termios.B57600: 57600}
_IN_OPEN, _IN_CLOSE = 0x20, 0x18
_LEEWAY_S = 0.5


@contextmanager
def plugged_in(rig, resets=True):
    """The port's name. Opening it resets the board, as DTR would.

    The rig runs as fast as it can while the host answers, and otherwise in real time. So the
    board never sees a longer silence than there really was, beyond a leeway.
    """
    near, far = pty.openpty()
    tty.setraw(far)
    os.set_blocking(near, False)
    name, libc = os.ttyname(far), ctypes.CDLL(None)
    openings = libc.inotify_init1(os.O_CLOEXEC)
    libc.inotify_add_watch(openings, name.encode(), _IN_OPEN | _IN_CLOSE)
    unplugged = threading.Event()

    def run():
        unsent, heard_s, heard_rig_s = b"", time.monotonic(), rig.time_s
        is_open = False
        while not unplugged.is_set():
            ahead = rig.time_s - heard_rig_s > max(_LEEWAY_S, time.monotonic() - heard_s)
            ready = select.select([openings, near], [], [], 0.02 if ahead else 0)[0]
            events = os.read(openings, 4096) if openings in ready else b""
            for _, mask, _, _ in struct.iter_unpack("iIII", events):
                is_open, unsent = mask == _IN_OPEN, b""
                if is_open and resets:
                    rig.reset()
            rig.host_baud = _BAUDS.get(termios.tcgetattr(far)[4], 9600)
            if near in ready:
                rig.write(os.read(near, 4096))
            if ready:
                heard_s, heard_rig_s = time.monotonic(), rig.time_s
            if ready or not ahead:
                unsent = (unsent + rig.advance(0.02))[-65536:] * is_open
            with suppress(BlockingIOError):
                unsent = unsent[os.write(near, unsent) :]

    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield name
    finally:
        unplugged.set()
        thread.join()
        for file in (near, far, openings):
            os.close(file)
