"""The shift and factor that bring columns to a common scale."""

import numpy as np


def standardisation(
    mean: np.ndarray, variance: np.ndarray, gap: np.ndarray, centred: bool
) -> tuple[np.ndarray, np.ndarray]:
    """(shift, factor). `gap` is the distance between a column's values where it has just two, else 0.

    A rare flag has a tiny deviation; dividing by that would make each of its ones an outlier.
    """
    shift = mean if centred else np.zeros_like(mean)
    spread = np.maximum(np.sqrt(variance + (mean - shift) ** 2), gap / 2)
    constant = spread <= 1e-12 * np.abs(mean)
    return shift, 1 / np.where(constant, np.maximum(np.abs(mean), 1.0), np.maximum(spread, 1e-30))


def column_scaling(values: np.ndarray, centred: bool) -> tuple[np.ndarray, np.ndarray]:
    """`standardisation` of each column, over the cells that are not NaN."""
    absent = np.isnan(values)
    low, high = np.fmin.reduce(values, axis=0), np.fmax.reduce(values, axis=0)
    two_valued = ((values == low) | (values == high) | absent).all(axis=0)
    present = np.maximum(1, len(values) - absent.sum(axis=0))
    values = np.where(absent, 0, values)
    mean = np.where(low == high, low, values.sum(axis=0) / present)
    values -= mean
    values[absent] = 0
    variance = np.einsum("ij,ij->j", values, values) / present
    return standardisation(mean, variance, np.nan_to_num((high - low) * two_valued), centred)
