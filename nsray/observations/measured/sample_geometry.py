"""Distinguish random samples from the nodes of a grid and from points along a line."""

import numpy as np

_MAX_LINE_POINTS, _NEIGHBOR_COUNT = 400, 7
_MAX_VARIANCE_RATIO = 0.05  # Of the principal axes of a point's neighbors; about 0.4 for samples


def find_distinct_rows(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find the distinct rows of an array, by a 64-bit hash of each row.

    Parameters
    ----------
    points : ndarray, shape (row_count, dimension)
        The rows.

    Returns
    -------
    indices : ndarray
        The first occurrence of each distinct row, in the order of the hashes.
    inverse : ndarray, shape (row_count,)
        For each row, its position in `indices`.
    """
    # Sorting one hash of a row's bits is ten times as fast as sorting by each column.
    hashes = np.zeros(len(points), np.uint64)
    for column in np.ascontiguousarray(points.T, dtype=float):
        hashes = (hashes ^ column.view(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(29)
    _, indices, inverse = np.unique(hashes, return_index=True, return_inverse=True)
    return indices, inverse


def is_lattice(*columns: np.ndarray) -> bool:
    """Test whether points are the nodes of a grid, of which some may be missing.

    Rounded samples also lie on a grid, but at this occupancy some of them would coincide.

    Parameters
    ----------
    *columns : ndarray, shape (row_count,)
        The coordinates.

    Returns
    -------
    bool
        True for a grid.
    """
    row_count, node_count = (
        len(columns[0]),
        np.prod([float(len(np.unique(column))) for column in columns]),
    )
    is_dense = row_count == node_count >= 4 or row_count**2 / (2 * node_count) > 20
    has_extent = row_count and all(np.ptp(column) > 0 for column in columns)
    return bool(
        is_dense
        and has_extent
        and len(find_distinct_rows(np.column_stack(columns))[0]) == row_count
    )


def is_line(x: np.ndarray, y: np.ndarray) -> bool:
    """Test whether points, in any order, trace lines such as contours or a curve.

    Parameters
    ----------
    x, y : ndarray, shape (point_count,)
        The coordinates.

    Returns
    -------
    bool
        True if the neighborhood of the median point is nearly one-dimensional.
    """
    points = np.column_stack([x, y])[:: 1 + len(x) // 100_000]
    points = points[find_distinct_rows(points)[0][:_MAX_LINE_POINTS]]  # The hashes shuffle them.
    # A coarsely rounded column also puts samples on lines.
    if len(points) < 20 or min(len(np.unique(column)) for column in points.T) < len(points) / 4:
        return False
    variances, axes = np.linalg.eigh(np.cov(points.T))
    if variances[0] < 1e-10 * variances[1]:
        return True
    whitened = points @ axes / np.sqrt(variances)
    distances = ((whitened[:, None] - whitened) ** 2).sum(axis=2)
    neighbors = whitened[np.argsort(distances, axis=1)[:, :_NEIGHBOR_COUNT]]
    neighbors -= neighbors.mean(axis=1, keepdims=True)
    min_variance, max_variance = np.linalg.eigvalsh(neighbors.transpose(0, 2, 1) @ neighbors).T
    return bool(np.median(min_variance / max_variance) < _MAX_VARIANCE_RATIO)
