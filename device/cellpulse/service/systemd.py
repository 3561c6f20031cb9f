"""Telling systemd that the daemon is ready, alive, or stopping: see sd_notify(3)."""

import math
import os
import socket
import time
from contextlib import suppress


class Supervisor:
    """Does nothing unless systemd is listening."""

    def __init__(self) -> None:
        address = os.environ.get("NOTIFY_SOCKET", "")
        self.listens = bool(address)
        self._address = f"\0{address[1:]}" if address.startswith("@") else address
        ours = os.environ.get("WATCHDOG_PID", str(os.getpid())) == str(os.getpid())
        limit_us = os.environ.get("WATCHDOG_USEC", "")
        self._ping_every_s = int(limit_us) / 3e6 if ours and limit_us.isdecimal() else math.inf
        self._pinged_s = time.monotonic()

    def tell(self, news: str) -> None:
        if self.listens:
            with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as line:
                line.sendto(news.encode(), socket.MSG_DONTWAIT, self._address)

    def ping(self) -> None:
        if time.monotonic() - self._pinged_s >= self._ping_every_s:
            self._pinged_s = time.monotonic()
            self.tell("WATCHDOG=1")
