"""A log's blocks, parsed by a second process while this one starts up and estimates.

Parsing takes about as long as all the rest. It holds the interpreter lock, so a thread won't do.
"""

import multiprocessing
import signal
from collections import deque
from collections.abc import Iterator
from multiprocessing.connection import Connection

import numpy as np

from cellpulse.errors import CellpulseError
from cellpulse.samples import Samples
from cellpulse.sources.log_file import stream_log

_BLOCKS_AHEAD = 12  # about 25 MB
_BLOCK, _ERROR, _END = b"B", b"E", b"."  # a message's last byte


def replay_blocks(
    path: str, columns: str | None, *, needs_current: bool = True
) -> Iterator[Samples]:
    """Starts reading at once. Call it before any thread is started, since it forks."""
    ours, theirs = multiprocessing.Pipe()
    context = multiprocessing.get_context("fork")
    blocks = stream_log(path, columns, needs_current=needs_current)  # reads nothing in this process
    context.Process(target=_serve, args=(theirs, ours, blocks), daemon=True).start()
    theirs.close()
    return _receive(ours, path)


def _receive(pipe: Connection, path: str) -> Iterator[Samples]:
    with pipe:
        try:
            pipe.send_bytes(b"")
            while (message := pipe.recv_bytes())[-1:] == _BLOCK:
                pipe.send_bytes(b"")
                arrays = np.frombuffer(message, count=len(message) // 8).reshape(4, -1)
                yield Samples.of(*arrays, needs_current=False)
        except (EOFError, OSError):
            raise CellpulseError(f"The process reading {path} was stopped. Try again.") from None
    if message[-1:] == _ERROR:
        raise CellpulseError(message[:-1].decode(errors="replace"))


def _serve(pipe: Connection, other_end: Connection, blocks: Iterator[Samples]) -> None:
    """Answer each request with a message, and parse ahead while there is no request."""
    other_end.close()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    waiting: deque[bytes] = deque()
    try:
        for message in _messages(blocks):
            waiting.append(message)
            while waiting and (
                len(waiting) > _BLOCKS_AHEAD or message[-1:] != _BLOCK or pipe.poll()
            ):
                pipe.recv_bytes()
                pipe.send_bytes(waiting.popleft())
    except (EOFError, OSError):
        pass  # the daemon has ended


def _messages(blocks: Iterator[Samples]) -> Iterator[bytes]:
    try:
        for block in blocks:
            yield np.stack(block.arrays[:4]).tobytes() + _BLOCK
    except CellpulseError as error:
        yield str(error).encode(errors="replace") + _ERROR
    else:
        yield _END
