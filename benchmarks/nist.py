"""Readers of NIST's Statistical Reference Datasets, from NIST's own `.dat` files."""

import re
from dataclasses import dataclass

import numpy as np

LINEAR = [
    *("Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley"),
    *(f"Wampler{i}" for i in range(1, 6)),
]


def _decays(x, *pairs):
    return sum(size * np.exp(-rate * x) for size, rate in zip(pairs[::2], pairs[1::2]))


def _two_peaks(x, size, rate, *peaks):
    triples = zip(peaks[::3], peaks[1::3], peaks[2::3])
    bumps = (height * np.exp(-(((x - at) / width) ** 2)) for height, at, width in triples)
    return _decays(x, size, rate) + sum(bumps)


def _rational(x, *b):
    split = len(b) // 2 + 1
    return np.polyval(b[:split][::-1], x) / np.polyval([*b[split:][::-1], 1], x)


def _seasons(x, level, *rest):
    cycles = np.reshape([12, *rest], (3, 3))
    turn = 2 * np.pi * x
    return level + sum(c * np.cos(turn / p) + s * np.sin(turn / p) for p, c, s in cycles)


def _saturation(x, top, rate):
    return top * (1 - np.exp(-rate * x))


def _damped(x, rate, base, slope):
    return np.exp(-rate * x) / (base + slope * x)


NONLINEAR = {
    "Bennett5": lambda x, a, b, c: a * (b + x) ** (-1 / c),
    "BoxBOD": _saturation,
    "Chwirut1": _damped,
    "Chwirut2": _damped,
    "DanWood": lambda x, a, b: a * x**b,
    "ENSO": _seasons,
    "Eckerle4": lambda x, a, width, at: a / width * np.exp(-(((x - at) / width) ** 2) / 2),
    **dict.fromkeys(["Gauss1", "Gauss2", "Gauss3"], _two_peaks),
    **dict.fromkeys(["Hahn1", "Kirby2", "Thurber"], _rational),
    **dict.fromkeys(["Lanczos1", "Lanczos2", "Lanczos3"], _decays),
    "MGH09": lambda x, a, b, c, d: a * x * (x + b) / (x * (x + c) + d),
    "MGH10": lambda x, a, b, c: a * np.exp(b / (x + c)),
    "MGH17": lambda x, level, a, b, p, q: level + _decays(x, a, p, b, q),
    "Misra1a": _saturation,
    "Misra1b": lambda x, a, b: a * (1 - 1 / (1 + b * x / 2) ** 2),
    "Misra1c": lambda x, a, b: a * (1 - 1 / np.sqrt(1 + 2 * b * x)),
    "Misra1d": lambda x, a, b: a * b * x / (1 + b * x),
    "Nelson": lambda x, a, b, c: a - b * x[0] * np.exp(-c * x[1]),
    "Rat42": lambda x, a, b, c: a / (1 + np.exp(b - c * x)),
    "Rat43": lambda x, a, b, c, d: a * (1 + np.exp(b - c * x)) ** (-1 / d),
    "Roszman1": lambda x, a, b, c, d: a - b * x - np.arctan(c / (x - d)) / np.pi,
}


@dataclass
class Problem:
    X: np.ndarray
    y: np.ndarray
    certified: np.ndarray
    errors: np.ndarray
    starts: np.ndarray
    intercept: bool

    @property
    def degree(self):
        return len(self.certified) - self.intercept if self.X.shape[1] == 1 else 1

    def monomials(self):
        return np.hstack([self.X**k for k in range(1, self.degree + 1)])


def load(folder, name):
    kind = "nist_linear" if name in LINEAR else "nist_nonlinear"
    text = (folder / kind / f"{name}.dat").read_text()
    first, last = map(int, re.search(r"Data\s+\(lines\s+(\d+) to\s+(\d+)", text).groups())
    data = np.loadtxt(text.splitlines()[first - 1 : last])
    rows = re.findall(r"^\s+[Bb](\d+)\s+=?\s*([-\d.][-+\d.E \t]+)$", text, re.MULTILINE)
    table = np.array([numbers.split() for _, numbers in rows], dtype=float).T
    y = np.log(data[:, 0]) if name == "Nelson" else data[:, 0]
    return Problem(data[:, 1:], y, table[-2], table[-1], table[:-2], rows[0][0] == "0")


def digits(estimate, certified):
    """The fewest correct digits among the entries, from 0 to 15."""
    error = np.max(np.abs((np.asarray(estimate) - certified) / certified))
    return float(np.clip(-np.log10(np.nan_to_num(error, nan=1.0) + 1e-15), 0, 15))


def coefficients(model, problem):
    return np.append(model.intercept_, model.coef_) if problem.intercept else model.coef_
