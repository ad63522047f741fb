"""Many evaluations of a kernel: shared among the cores, and in slices that Ctrl-C can part."""

import functools
import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from joblib import cpu_count

from bayescoin import progress

TICK, WORTH_THREADS, LONGEST_SLICE = 1e-6, 0.002, 0.1  # seconds; a clock may not see less
cores = functools.cache(cpu_count)


@dataclass
class Pace:
    """It decides only how the work is cut, which changes no number."""

    threads: int
    seconds: float = LONGEST_SLICE  # for one point, as last timed

    def share(self, work: Callable[[int, int], None], count: int) -> None:
        """`work` takes the first point and the number of points."""
        done = 0
        while done < count:
            begun, left = time.perf_counter(), count - done
            threads = self.threads if self.seconds * left > WORTH_THREADS else 1
            each = min(math.ceil(left / threads), int(LONGEST_SLICE / self.seconds) + 1)
            starts = range(done, done := min(count, done + each * threads), each)
            if len(starts) == 1:
                work(starts[0], each)
            else:
                with ThreadPoolExecutor(threads) as pool:
                    list(pool.map(work, starts, [min(each, count - at) for at in starts]))
            self.seconds = max(time.perf_counter() - begun, TICK) / each
            progress.pulse()
