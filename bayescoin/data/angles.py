"""Angles, in radians, which are the same after a whole turn."""

import numpy as np


def wrapped(angles: np.ndarray) -> np.ndarray:
    """Between -π and π. Those that are there already keep every digit."""
    return angles - 2 * np.pi * np.round(angles / (2 * np.pi))


def circular_moments(angles: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray]:
    """The circular mean and sd."""
    resultant = np.exp(1j * angles).mean(axis)
    return np.angle(resultant), np.sqrt(np.maximum(-2 * np.log(np.abs(resultant)), 0))


def unwrapped(angles: np.ndarray, axis: int) -> np.ndarray:
    """Within half a turn of their circular mean, so that ordinary summaries apply."""
    mean = np.expand_dims(circular_moments(angles, axis)[0], axis)
    return mean + wrapped(angles - mean)
