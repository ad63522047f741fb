"""Five ways in which quantile residuals depart from standard normal noise.

Each speaks only where the misfit is both clear and large enough to matter. All five together raise
a false alarm in under 2% of fits.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import bdtrc, chdtrc, fdtrc, stdtr

from bayescoin.problem.observations import Observations

CLEAR = 0.001  # each check's p-value, allowing for the rows or the predictors that it tried
FEWEST_ROWS = 8  # beyond the parameters; fewer show nothing of a distribution's shape
MOST_ROWS = 2000  # for all but outliers: these show any misfit that is large enough to matter
MOST_PREDICTORS, MOST_LEVELS, FEWEST_VALUES = 30, 12, 5  # tried; of a factor; to show a curve
DRAGGED = 20  # with fewer rows for each parameter, one outlier moves the fit enough to hide
FEWEST_IN_GROUP = 4  # rows, to have a spread
# What matters.
FAR, GROSS, INFLATION = 4.5, 10.0, 1.05  # in sds, if it widens the spread so; or whatever it does
RARE = 0.05  # the share of rows past which they are no outliers, but another distribution
VARIANCE_RATIO = 1.25  # intervals are then a tenth too narrow
SPARE_ZEROS, ZEROS_RATIO = 0.03, 1.2  # as a share of the rows; and beside those expected
SPREAD_RATIO = 1.5  # between the widest and the narrowest third
CURVE_SHARE = 0.05  # of the residuals' variance
MEAN = ""  # the name of the fitted mean among the predictors


class Misfit(NamedTuple):
    code: str
    size: float
    column: str = MEAN
    rows: tuple[int, ...] = ()


class _Trend(NamedTuple):
    p: float
    size: float
    at: Callable[[np.ndarray], np.ndarray]  # its value, from the predictor's


@np.errstate(all="ignore")
def misfits(seen: Observations, parameters: int, sampled: int) -> Iterator[Misfit]:
    """The first `sampled` rows are a fair sample. Any others are there only as likely outliers."""
    z = seen.residuals
    if sampled - parameters < FEWEST_ROWS or not np.isfinite(z).all():
        return
    columns = dict(list(seen.predictors.items())[:MOST_PREDICTORS])
    if len(z) < DRAGGED * parameters and len(
        _outliers(freed := _freed(z, columns, parameters), parameters)[0]
    ):
        z = freed
    fair = np.random.default_rng(0).permutation(sampled)[:MOST_ROWS]
    fair = fair[~np.isin(fair, _outliers(z, parameters)[0])]
    counts = bool(np.isfinite(seen.zero).all())
    columns = {k: x for k, x in (columns | {MEAN: seen.mean}).items() if np.ptp(x[fair] * 1.0) > 0}
    curves = {
        k: _curve(x[fair], z[fair], counts) for k, x in columns.items() if x.dtype.kind == "f"
    }
    if curve := _clearest(curves, CURVE_SHARE):
        z = z - curve[1].at(columns[curve[0]])
    ratio = (z[fair] ** 2).sum() / (len(fair) - parameters * len(fair) / sampled)
    wide = ratio > VARIANCE_RATIO and chdtrc(len(fair), len(fair) * z[fair].var()) < CLEAR
    if wide:
        yield Misfit("overdispersion", ratio)
    if counts:
        yield from _zeros(seen.y[:sampled], seen.zero[:sampled])
    # Counts that vary too much do so most where they are large, which is no second fault.
    spreads = {k: _spread(x[fair], z[fair]) for k, x in columns.items() if not (wide and counts)}
    if spread := _clearest(spreads, SPREAD_RATIO):
        z = z / spread[1].at(columns[spread[0]])
    rows, size = _outliers(z, parameters)
    if len(rows):
        yield Misfit("outliers", size, rows=tuple(rows.tolist()))
    for code, found in (("unequal_variance", spread), ("curvature", curve)):
        if found:
            yield Misfit(code, found[1].size, found[0])


def _freed(z: np.ndarray, columns: dict[str, np.ndarray], parameters: int) -> np.ndarray:
    """The residuals if the worst row had not dragged the fit, which spreads its error to others."""
    parts = [
        x - x.mean() if x.dtype.kind == "f" else x[:, None] == np.unique(x)[1:]
        for x in columns.values()
    ]
    design, worst = np.column_stack([np.ones(len(z)), *parts]), np.abs(z).argmax()
    if design.shape[1] > parameters or not np.isfinite(design).all():
        return z
    others = np.arange(len(z)) != worst
    inverse = np.linalg.pinv(design[others])
    freed = z - design @ inverse @ z[others]
    freed[worst] /= np.hypot(1, np.linalg.norm(design[worst] @ inverse))
    return freed


def _outliers(z: np.ndarray, parameters: int) -> tuple[np.ndarray, float]:
    """The rows that lie far from the others, by Rosner's test; and how many sds the worst does.

    Each of the furthest is judged against those that are nearer, so that none can hide another.
    """
    z, count = z - np.median(z), len(z)
    most = int(np.clip(RARE * count, 1, count - parameters - FEWEST_ROWS + 1))
    order = np.argpartition(-np.abs(z), most)
    worst, rest = order[:most][np.argsort(-np.abs(z[order[:most]]))], z[order[most:]]
    nearer = np.append(z[worst][1:], 0)[::-1]
    others, sums = count - 1 - np.arange(most), nearer.cumsum()[::-1] + rest.sum()
    squares = (nearer**2).cumsum()[::-1] + rest @ rest - sums**2 / others
    sds = np.sqrt(squares / (df := others - max(parameters, 1)))
    t = np.abs(z[worst] - sums / others) / sds
    far = np.flatnonzero(t > FAR)
    clear = far[2 * count * stdtr(df[far], -t[far] / np.sqrt(1 + 1 / others[far])) < CLEAR]
    if not len(clear):
        return clear, 0.0
    last = clear[-1]
    size = abs(z[worst[0]] - sums[last] / others[last]) / sds[last]
    inflation = z.std() / np.sqrt(squares[last] / others[last])
    # Where most values are the same, the others are merely different.
    matters = (size > GROSS or inflation > INFLATION) and squares[last] > 1e-20 * (z @ z)
    return worst[: (last + 1) * matters], size


def _zeros(y: np.ndarray, chances: np.ndarray) -> Iterator[Misfit]:
    seen, expected = (y == 0).sum(), chances.sum()
    large = seen > max(expected + SPARE_ZEROS * len(y), ZEROS_RATIO * expected)
    if large and bdtrc(seen - 1, len(y), expected / len(y)) < CLEAR:
        yield Misfit("excess_zeros", expected / len(y), rows=tuple(np.flatnonzero(y == 0).tolist()))


def _clearest(trends: dict[str, _Trend | None], least: float) -> tuple[str, _Trend] | None:
    """A predictor comes before the fitted mean, since a remedy can name it."""
    tried = {name: x for name, x in trends.items() if x}
    clear = [x for x in tried.items() if x[1].p * len(tried) < CLEAR and x[1].size > least]
    named = [x for x in clear if x[0] != MEAN]
    return max(named or clear, key=lambda x: (-x[1].p, x[1].size), default=None)


def _curve(x: np.ndarray, z: np.ndarray, counts: bool) -> _Trend | None:
    """The F test of a cubic against a line, and the share of the variance that it takes."""
    if len(np.unique(x)) < FEWEST_VALUES:
        return None
    centre, scale = x.mean(), np.ptp(x)
    basis, turn = np.linalg.qr(np.vander((x - centre) / scale, 4, increasing=True))
    left, df = z - basis @ (parts := z @ basis), len(z) - 4
    bend, rest = parts[2:] @ parts[2:], left @ left
    p = fdtrc(2, df, bend / 2 / max(rest / df, float(counts)))
    if not p < CLEAR:
        return _Trend(p, 0.0, np.zeros_like)
    # A few wide rows at one end would pass for a curve, so White's robust errors must agree.
    shape = basis[:, 2:] @ parts[2:]
    t = bend / np.linalg.norm(shape * left / (1 - (basis**2).sum(axis=1)))
    powers = np.linalg.solve(turn, parts)[::-1]
    p = p if 2 * stdtr(df, -t) < CLEAR else 1.0
    return _Trend(p, bend / (bend + rest), lambda x: np.polyval(powers, (x - centre) / scale))


def _spread(x: np.ndarray, z: np.ndarray) -> _Trend | None:
    """Brown and Forsythe's test across levels or a number's thirds, and the ratio of spreads."""
    values = np.unique(x)
    if len(values) > (FEWEST_VALUES if x.dtype.kind == "f" else MOST_LEVELS):
        values = np.unique(np.sort(x)[[len(x) // 3, 2 * len(x) // 3, -1]])
    group = np.searchsorted(values, x)
    sizes = np.bincount(group)
    kept = sizes >= FEWEST_IN_GROUP
    if (levels := kept.sum()) < 2:
        return None
    medians = np.array([np.median(z[group == k]) for k in range(len(sizes))])
    distance = np.abs(z - medians[group])
    distance *= np.sqrt(sizes / np.maximum(sizes - 1, 1))[group]
    means, used = np.bincount(group, distance) / sizes, kept[group]
    between = sizes[kept] @ (means[kept] - distance[used].mean()) ** 2 / (levels - 1)
    df = used.sum() - levels
    p = fdtrc(levels - 1, df, between / (((distance - means[group])[used] ** 2).sum() / df))
    widths = np.where(kept & (means > 0), means, means[kept].max())
    ratio = means[kept].max() / means[kept].min()
    return _Trend(p, ratio, lambda x: widths[np.searchsorted(values[:-1], x)])
