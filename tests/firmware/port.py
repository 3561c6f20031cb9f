"""A rig behind a pseudo-terminal, for the real commands to open."""

import ctypes
import os
import pty
import select
import termios
import threading
import time
import tty
from contextlib import contextmanager, suppress

_BAUDS = {termios.B115200: 115200, termios.B57600: 57600}
_IN_OPEN = 0x20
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
    libc.inotify_add_watch(openings, name.encode(), _IN_OPEN)
    unplugged = threading.Event()

    def run():
        unsent, heard_s, heard_rig_s = b"", time.monotonic(), rig.time_s
        while not unplugged.is_set():
            ahead = rig.time_s - heard_rig_s > max(_LEEWAY_S, time.monotonic() - heard_s)
            ready = select.select([openings, near], [], [], 0.02 if ahead else 0)[0]
            if openings in ready and os.read(openings, 4096) and resets:
                unsent = b""
                termios.tcflush(far, termios.TCIFLUSH)
                rig.reset()
            rig.host_baud = _BAUDS.get(termios.tcgetattr(far)[4], 9600)
            if near in ready:
                rig.write(os.read(near, 4096))
            if ready:
                heard_s, heard_rig_s = time.monotonic(), rig.time_s
            if ready or not ahead:
                unsent = (unsent + rig.advance(0.02))[-65536:]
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
