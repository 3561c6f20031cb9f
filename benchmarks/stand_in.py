"""A board that only sends samples, behind a port that can be unplugged, and a daemon to read it."""

import json
import os
import pty
import subprocess
import sys
import threading
import time
import tty
from collections import deque
from contextlib import suppress
from pathlib import Path

from cellpulse.sources.protocol import encode_sample


def wait_for(condition, patience_s=300.0):
    """The condition's value, once it is true."""
    deadline_s = time.monotonic() + patience_s
    while not (value := condition()):
        assert time.monotonic() < deadline_s, "it never happened"
        time.sleep(0.02)
    return value


class StandIn:
    """Like a real port, it drops what is not read in time. `port` is a link, as udev makes."""

    def __init__(self, port, rate_hz=20):
        self.port, self._rate_hz = Path(port), rate_hz
        self.values = (3.8, 0.0, 25.0)
        self.sent = self.dropped_bytes = 0
        self.plug_in()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.unplug()

    def plug_in(self):
        self._ends, self._unplugged = pty.openpty(), threading.Event()
        tty.setraw(self._ends[1])
        os.set_blocking(self._ends[0], False)
        self.port.symlink_to(os.ttyname(self._ends[1]))
        self._thread = threading.Thread(target=self._send)
        self._thread.start()

    def unplug(self):
        if not self._unplugged.is_set():
            self.port.unlink()
            self._unplugged.set()
            self._thread.join()
            for end in self._ends:
                os.close(end)

    def _send(self):
        start_s, count = time.monotonic(), 0
        while not self._unplugged.wait(1 / self._rate_hz):
            due = range(count, count := int((time.monotonic() - start_s) * self._rate_hz))
            text = b"".join(encode_sample(k, k * 1000 // self._rate_hz, *self.values) for k in due)
            self.sent, self.dropped_bytes = self.sent + len(due), self.dropped_bytes + len(text)
            with suppress(BlockingIOError):
                self.dropped_bytes -= os.write(self._ends[0], text)


class Daemon(subprocess.Popen):
    """`edge-daemon --json`, with its latest readings and its log at hand."""

    def __init__(self, *words, reads=True, **options):
        command = [Path(sys.executable).with_name("edge-daemon"), "--json", *map(str, words)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        super().__init__(command, text=True, **pipes, **options)
        self.readings, self.lines = deque(maxlen=10_000), []
        whole = (json.loads(line) for line in self.stdout if line.endswith("\n"))
        sinks = [(self.lines, self.stderr)] + [(self.readings, whole)] * reads
        self._threads = [threading.Thread(target=_gather, args=each) for each in sinks]
        for thread in self._threads:
            thread.start()

    def __exit__(self, *details):
        self.kill()
        for thread in self._threads:
            thread.join()
        super().__exit__(*details)

    @property
    def log(self):
        return "".join(self.lines)

    def until(self, condition):
        def met():
            ended = self.poll() is not None and not any(t.is_alive() for t in self._threads)
            assert (value := condition()) or not ended, self.log
            return value

        return wait_for(met)

    def reading(self, condition=lambda reading: True):
        return self.until(lambda: next(filter(condition, self.readings.copy()), None))

    def url(self):
        self.until(lambda: "The page is at " in self.log)
        return self.log.partition("The page is at ")[2].split()[0]

    def stop(self):
        self.terminate()
        status = self.wait(120)
        for thread in self._threads:
            thread.join()
        return status


def _gather(sink, items):
    for item in items:
        sink.append(item)
