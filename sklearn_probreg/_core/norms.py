"""Squared norms through triangular matrices: the cost of every variance and density."""

import numpy as np

from .common import Array

_TILE_ROWS = 256


class SquaredNorms:
    """`|root.T @ column|**2`, for each of a stack of upper triangular roots.

    A root may have extra, full, rows on top. Panels of its columns skip most of the
    zeros, and the same panel of several roots makes one product that suits BLAS.
    """

    def __init__(self, roots: Array) -> None:
        self.n_roots, height, width = roots.shape
        panel = max(12, 2 * int(width**0.5), width // 8)
        group = max(_TILE_ROWS // panel, 1)
        self.tiles = []
        for first in range(0, self.n_roots, group):
            members = slice(first, first + group)
            for start in range(0, width, panel):
                reach = min(start + panel + max(height - width, 0), height)
                tile = roots[members, :reach, start : start + panel].transpose(0, 2, 1)
                self.tiles.append((members, len(tile), tile.reshape(-1, reach)))

    def __call__(self, columns: Array) -> Array:
        """Of shape (roots, columns)."""
        out = np.zeros((self.n_roots, columns.shape[1]))
        for members, count, tile in self.tiles:
            products = (tile @ columns[: tile.shape[1]]).reshape(count, -1, out.shape[1])
            out[members] += np.einsum("kpn,kpn->kn", products, products)
        return out
