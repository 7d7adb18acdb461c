"""The mergeable statistic: total weight, mean, and centred scatter.

A mean is held as `origin + offset`, with the origin near the data, so that a large
common offset costs no digit however many merges follow. The merge is that of Chan,
Golub and LeVeque (1979), on a square root of the scatter.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from ..common import Array, or_one
from ..linalg import column_norms, column_squares, stack_factors
from ..records import stored
from ..tolerances import EPS


@stored("moments")
@dataclass(frozen=True)
class Moments:
    """Weight, mean and centred scatter.

    The scatter is `factor.T @ factor`, triangular if square.
    """

    weight: float
    origin: Array
    offset: Array
    factor: Array

    @classmethod
    def empty(cls, width: int) -> Moments:
        return cls(0.0, np.zeros(width), np.zeros(width), np.zeros((0, width)))

    @property
    def mean(self) -> Array:
        return self.origin + self.offset

    @property
    def squares(self) -> Array:
        return column_squares(self.factor)

    def diagonal(self) -> ColumnMoments:
        return ColumnMoments(np.array([self.weight]), self.origin, self.offset, self.squares)

    def columns(self, n_terms: int, centred: bool) -> tuple[Array, Array, Array]:
        """Return the factor's columns of the terms and of the targets, and their norms."""
        factor = self.factor
        if not centred:
            factor = stack_factors(factor, math.sqrt(self.weight) * self.mean[None])
        return factor[:, :n_terms], factor[:, n_terms:], column_norms(factor)

    def merge(self, other: Moments) -> Moments:
        if self.weight < other.weight:
            return other.merge(self)
        if not other.weight:
            return self
        weight = self.weight + other.weight
        gap = (other.origin - self.origin) + (other.offset - self.offset)
        share = other.weight / weight
        between = math.sqrt(self.weight * share) * gap
        factor = stack_factors(self.factor, other.factor, between[None])
        return Moments(weight, self.origin, self.offset + share * gap, factor)

    def scaled(self, factor: float) -> Moments:
        if factor == 1:
            return self
        root = math.sqrt(factor)
        return replace(self, weight=self.weight * factor, factor=self.factor * root)


@stored("column moments")
@dataclass(frozen=True)
class ColumnMoments:
    """Each column's own moments. Each has its own weight too, as values may be missing."""

    weight: Array
    origin: Array
    offset: Array
    squares: Array

    @classmethod
    def empty(cls, width: int) -> ColumnMoments:
        return cls(*np.zeros((4, width)))

    @property
    def mean(self) -> Array:
        return self.origin + self.offset

    def pooled(self) -> ColumnMoments:
        """Return the moments of several groups together, from one row for each group."""
        weight = self.weight + np.zeros_like(self.origin)
        total = weight.sum(axis=0)
        origin = np.take_along_axis(self.origin, weight.argmax(axis=0)[None], axis=0)[0]
        gaps = (self.origin - origin) + self.offset
        offset = (weight * gaps).sum(axis=0) / or_one(total)
        squares = (self.squares + weight * (gaps - offset) ** 2).sum(axis=0)
        return ColumnMoments(total, origin, offset, squares)

    def merge(self, other: ColumnMoments) -> ColumnMoments:
        weight = self.weight + other.weight
        origin = np.where(self.weight >= other.weight, self.origin, other.origin)
        ours = (self.origin - origin) + self.offset
        theirs = (other.origin - origin) + other.offset
        share = other.weight / or_one(weight)
        between = self.weight * share * (theirs - ours) ** 2
        offset = (1 - share) * ours + share * theirs
        squares = self.squares + other.squares + between
        return ColumnMoments(weight, origin, offset, squares)

    def scaled(self, factor: float) -> ColumnMoments:
        return replace(self, weight=self.weight * factor, squares=self.squares * factor)


def rounding_level(size: Array, spread: Array, count: float) -> Array:
    """Return the rounding error in a column of this uncentred size and this spread.

    The first part came with the values; the second builds up as `count` rows are added.
    """
    return EPS * (4 * size + 4 * math.sqrt(count + size.shape[-1]) * spread)
