"""Share many small jobs among this machine's cores, or a Dask cluster's workers."""

import queue
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from joblib import Parallel, cpu_count, delayed
from joblib.externals.loky import ProcessPoolExecutor

from bayescoin.errors import check_count
from bayescoin.progress import progress_bar

WORTHWHILE = 2.5  # seconds of work that repay starting another interpreter
BATCH = 0.3  # seconds of work that are sent at once
_ONE_THREAD = dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def in_threads(work: Callable, jobs: Iterable, total: int, what: str) -> list[Any]:
    """NUTS runs outside Python's lock, so threads share it among the cores."""
    threads, results = Parallel(-1, require="sharedmem", return_as="generator"), []
    with progress_bar(what, total, None) as show:
        for result in threads(map(delayed(work), jobs)):
            results.append(result)
            show(len(results))
    return results


def _each(work: Callable[[Any], Any], jobs: Sequence[Any]) -> list[Any]:
    return [work(job) for job in jobs]


def _client() -> Any:
    try:
        return sys.modules["distributed"].default_client()
    except KeyError, ValueError:
        return None


def spread(work: Callable[[Any], Any], jobs: Sequence[Any], workers: int | None) -> Iterator[Any]:
    """The results in order. The first jobs run here, which compiles once and times the rest."""
    if workers is not None:
        check_count("workers", workers, 1)
    cost = 0.0
    for job in jobs[:3]:
        begun = time.perf_counter()
        yield work(job)
        cost = min(cost or float("inf"), time.perf_counter() - begun)
    jobs, client, lanes = jobs[3:], _client(), workers or cpu_count()
    size = max(1, min(int(BATCH / max(cost, 1e-6)), len(jobs) // 8))
    batches = [jobs[at : at + size] for at in range(0, len(jobs), size)]
    if client:
        futures = [client.submit(partial(_each, work, x), pure=False, key=None) for x in batches]
        try:
            for future in futures:
                yield from future.result()
        finally:
            client.cancel(futures)
    elif lanes > 1 and jobs and (workers or cost * len(jobs) > WORTHWHILE):
        yield from _in_processes(work, batches, min(lanes, len(batches) + 1))
    else:
        yield from map(work, jobs)


def _in_processes(work: Callable, batches: list[Sequence[Any]], lanes: int) -> Iterator[Any]:
    """This process works too, so the others' imports cost nothing."""
    pool, threads = ProcessPoolExecutor(lanes - 1, env=_ONE_THREAD), ThreadPoolExecutor(lanes)
    idle: queue.SimpleQueue[bool] = queue.SimpleQueue()
    for lane in range(lanes):
        idle.put(lane == 0)

    def run(batch: Sequence[Any]) -> list[Any]:
        here = idle.get()
        try:
            return _each(work, batch) if here else pool.submit(_each, work, batch).result()
        finally:
            idle.put(here)

    try:
        for results in threads.map(run, batches):
            yield from results
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        pool.shutdown(kill_workers=True)
