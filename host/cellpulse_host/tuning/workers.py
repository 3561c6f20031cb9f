"""Running many independent jobs on this machine's cores, or on a Dask cluster."""

import io
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from contextlib import contextmanager, redirect_stderr
from typing import Any, TypeVar

from joblib import cpu_count
from threadpoolctl import threadpool_limits

from cellpulse.errors import CellpulseError
from cellpulse_host.progress import track

_CONNECT_S = 10
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_Result = TypeVar("_Result")


class Workers:
    """Each job runs on one thread, so its result is the same wherever it runs."""

    def __init__(self, executor: Executor | None = None, count: int = 1) -> None:
        self._executor, self._count = executor, count

    def run(
        self, jobs: Iterable[Callable[[], _Result]], total: int, what: str
    ) -> Iterator[_Result]:
        """Results in order. Jobs are made only shortly before they run, since each holds data."""
        results = self._results(jobs)
        for _ in track(range(total), what):
            yield next(results)

    def _results(self, jobs: Iterable[Callable[[], _Result]]) -> Iterator[_Result]:
        waiting: deque[Future[_Result]] = deque()
        try:
            for job in jobs:
                if self._executor is None:
                    yield _quietly(job)
                    continue
                waiting.append(self._executor.submit(_quietly, job))
                if len(waiting) > 6 * self._count:
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()
        finally:
            for future in waiting:
                future.cancel()


def _quietly(job: Callable[[], _Result]) -> _Result:
    with threadpool_limits(1), redirect_stderr(io.StringIO()):
        return job()


def _start_worker() -> None:
    """Ctrl-C is the parent's to answer, and a worker ends with it however that ends."""

    def follow_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    os.environ.update(_ONE_THREAD)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=follow_parent, daemon=True).start()


@contextmanager
def workers(jobs: int | None, scheduler: str | None) -> Iterator[Workers]:
    count, fresh = jobs or cpu_count(), multiprocessing.get_context("spawn")
    if scheduler is None and count == 1:
        yield Workers()
    elif scheduler is None:
        with ProcessPoolExecutor(count, fresh, _start_worker) as executor:
            yield Workers(executor, count)
    else:
        with _cluster(scheduler) as found:
            yield found


@contextmanager
def _cluster(scheduler: str) -> Iterator[Workers]:
    import distributed

    try:
        client: Any = distributed.Client(scheduler, timeout=_CONNECT_S, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError, TypeError):
        raise CellpulseError(
            f"No Dask scheduler answers at {scheduler}. Give the address that `dask scheduler` "
            "prints, such as tcp://127.0.0.1:8786."
        ) from None
    with client:
        threads = list(client.nthreads().values())
        if set(threads) != {1}:  # networks seed a generator that a process's threads share
            raise CellpulseError(
                f"The scheduler at {scheduler} needs workers of one thread each. Start them with "
                f"`dask worker {scheduler} --nthreads 1 --nworkers auto`."
            )
        yield Workers(client.get_executor(pure=False), len(threads))
