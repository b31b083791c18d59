"""Matrix products in pieces so small that BLAS computes them on the calling thread.

Its thread pool gains nothing at these sizes. On a busy machine the pool's threads spin while they wait for
each other, which makes a product ten times slower. A limit on the pool would bind the user's whole process.
"""

import numpy as np

from whoknows.directory.features import Vector

_MOST_PRODUCTS = 2**18  # multiplications. OpenBLAS shares out only more than these.


def dots(rows: Vector, vector: Vector) -> Vector:
    """As `rows @ vector`."""
    step = max(_MOST_PRODUCTS // max(len(vector), 1), 1)
    pieces = [rows[start : start + step] @ vector for start in range(0, len(rows) or 1, step)]
    return np.concatenate(pieces)


def gram(rows: Vector) -> Vector:
    """As `rows @ rows.T`, for up to a few hundred rows of any length."""
    step = max(_MOST_PRODUCTS // max(len(rows) ** 2, 1), 1)
    total = np.zeros((len(rows), len(rows)), rows.dtype)
    for start in range(0, rows.shape[1], step):
        piece = rows[:, start : start + step]
        total += piece @ piece.T
    return total
