"""Many evaluations of a kernel: shared among the cores, and in slices that Ctrl-C can part."""

import functools
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from joblib import cpu_count

from bayescoin import progress

WORTH_THREADS, LONGEST_SLICE = 0.002, 0.1  # seconds
_cores = functools.cache(cpu_count)


class Pace:
    """It decides only how the work is cut, which changes no number."""

    seconds = LONGEST_SLICE  # for one point, until one has been timed

    def share(self, work: Callable[[int, int], None], count: int) -> None:
        """`work` takes the first point and the number of points."""
        done = 0
        while done < count:
            begun, left = time.perf_counter(), count - done
            if left == 1 or self.seconds * left < WORTH_THREADS:
                work(done, taken := left)
                self.seconds = (time.perf_counter() - begun) / taken
            else:
                cores = min(_cores(), left)
                each = min(-(-left // cores), int(LONGEST_SLICE / self.seconds) + 1)
                taken = min(left, each * cores)
                starts = range(done, done + taken, each)
                with ThreadPoolExecutor(cores) as threads:
                    list(threads.map(work, starts, [min(each, count - at) for at in starts]))
                self.seconds = (time.perf_counter() - begun) / each
            done += taken
            progress.pulse()
