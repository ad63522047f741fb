"""Effective sample sizes and R-hat (Vehtari and others, 2021), for many parameters at once.

They equal ArviZ's, which takes a parameter at a time and so would cost more than the sampling.
"""

import numpy as np
from scipy import fft
from scipy.special import ndtri

DIAGNOSTICS = ["ess_bulk", "ess_tail", "r_hat", "mcse_mean"]
BATCH = 100_000  # draws × parameters at a time, which stay in the processor's cache


def _halves(x: np.ndarray) -> np.ndarray:
    half = x.shape[-1] // 2
    return np.concatenate([x[..., :half], x[..., -half:]], axis=1)


def _normal_scores(x: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Each draw's score by its rank. Equal draws, which NUTS repeats, share their mean rank."""
    flat = x.reshape(len(x), -1)
    order, at = flat.argsort(axis=1), np.arange(flat.shape[1])
    rises = np.diff(np.take_along_axis(flat, order, axis=1), axis=1, prepend=-np.inf) > 0
    first = np.maximum.accumulate(at * rises, axis=1)
    last = np.minimum.accumulate(np.where(np.roll(rises, -1, axis=1), at, at[-1])[:, ::-1], axis=1)
    out = np.empty_like(flat)
    np.put_along_axis(out, order, scores[first + last[:, ::-1]], axis=1)
    return out.reshape(x.shape)


def _r_hat(x: np.ndarray) -> np.ndarray:
    within = x.var(axis=2, ddof=1).mean(axis=1)
    return np.sqrt(x.mean(axis=2).var(axis=1, ddof=1) / within + 1 - 1 / x.shape[2])


def _ess(x: np.ndarray) -> np.ndarray:
    _, chains, n = x.shape
    means, size = x.mean(axis=2, keepdims=True), fft.next_fast_len(2 * n, real=True)
    spectrum = fft.rfft(x - means, size)
    covariance = fft.irfft((spectrum.real**2 + spectrum.imag**2).mean(axis=1), size)[:, :n] / n
    total = covariance[:, :1] + means.var(axis=1, ddof=1)
    rho = 1 - (covariance[:, :1] * n / (n - 1) - covariance) / total
    rho[:, 0] = 1
    # Geyer's rule: sum neighbouring pairs while they stay positive, and never let one rise.
    most = max((n - 3) // 2, 0)
    pairs = rho[:, 0 : 2 * most + 2 : 2] + rho[:, 1 : 2 * most + 2 : 2]
    kept = np.logical_and.accumulate(pairs[:, :most] > 0, axis=1)
    rows, end = np.arange(len(x)), kept.sum(axis=1)
    tail = rho[rows, 2 * end] * ((rho[rows, 2 * end] > 0) | (pairs[rows, end] >= 0))
    time = 2 * (np.minimum.accumulate(pairs[:, :most], axis=1) * kept).sum(axis=1) - 1 + tail
    return np.where(total[:, 0] > 0, 1 / np.maximum(time, 1 / np.log10(chains * n)), 1) * chains * n


@np.errstate(all="ignore")
def diagnose(values: np.ndarray) -> np.ndarray:
    """DIAGNOSTICS of each label, from (chain, draw, label). NaN for one that never moves."""
    chains, draws, count = values.shape
    out, size = np.full((count, len(DIAGNOSTICS)), np.nan), chains * (draws // 2) * 2
    scores = ndtri((np.arange(2 * size - 1) / 2 + 5 / 8) / (size + 1 / 4))
    moving = np.flatnonzero(np.ptp(values, axis=(0, 1)) > 0)
    step = max(BATCH // size, 1)
    for part in (moving[at : at + step] for at in range(0, len(moving), step)):
        x = np.ascontiguousarray(np.moveaxis(values[..., part], -1, 0))
        halves, ordered = _halves(x), np.sort(x.reshape(len(x), -1), axis=1)
        bulk, ends = _normal_scores(halves, scores), np.quantile(ordered, [0.05, 0.95], axis=1)
        out[part, 0] = _ess(bulk)
        out[part, 1] = np.minimum(*(_ess(1.0 * (halves <= end[:, None, None])) for end in ends))
        if chains > 1:
            middle = np.median(ordered if draws % 2 == 0 else halves.reshape(len(x), -1), axis=1)
            folded = _normal_scores(np.abs(halves - middle[:, None, None]), scores)
            out[part, 2] = np.fmax(_r_hat(bulk), _r_hat(folded))
        out[part, 3] = ordered.std(axis=1, ddof=1) / np.sqrt(_ess(halves))
    return out
