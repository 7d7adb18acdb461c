"""The serial process with the highest evidence, under weak priors."""

import math

import numpy as np
from scipy import optimize

from ..common import Array
from .evidence import Evidence
from .filter import SerialFilter, SerialProcess
from .series import Series

# This many rows fix the variances to a few percent, which costs under 0.001 nats per row.
_SEARCHED_ROWS = 8192
_RUNS = 32
# On few rows the bare evidence often peaks at no white noise or no serial noise, so the
# prior on their odds vanishes at both ends. That on the time scale's log is flat from one
# step of time, below which the process is white, to the span, past which it is a level.
_ODDS_PRIOR_POWER = 0.25
_TIME_PRIOR_POWER = 0.5
# The search starts from the best of these log odds, at each of these shares of the way
# from one step of time to the whole span, and stops when its points differ by this little.
_START_ODDS = (-2.0, 2.0)
_START_SHARES = (0.2, 0.6)
_NATS = 0.05
_LOG_BOUND = 25.0  # beyond it, one part of the noise is lost in the other's rounding


def searched_rows(n_rows: int) -> Array:
    """All the rows, or of a long series some runs, and single rows spread between them.

    The runs show the short time scales, and the single rows the long ones.
    """
    if n_rows <= _SEARCHED_ROWS:
        return np.arange(n_rows)
    run = _SEARCHED_ROWS // 2 // _RUNS
    starts = np.linspace(0, n_rows - run, _RUNS).astype(int)
    # Steps by the golden ratio are even, and in phase with no season.
    spread = np.arange(_SEARCHED_ROWS // 2) * (math.sqrt(5) - 1) / 2 % 1 * n_rows
    return np.union1d(starts[:, None] + np.arange(run), spread.astype(int))


class ProcessSearch:
    """Its coordinates are the logs of two ratios, which the data tell apart well.

    The `odds` are the variance that one typical step of time renews, over a typical
    row's white noise. The `steps` are the time scale, over that step.
    """

    def __init__(self, series: Series, columns: Array, evidence: Evidence, step: float) -> None:
        self.columns, self.evidence, self.step = columns, evidence, step
        self.gaps, self.white = np.diff(series.times), series.white
        self.span = float(series.times[-1] - series.times[0])
        self.unit = float(np.median(series.white))
        if evidence.noise_var is not None:  # which may be nothing beside the residuals
            self.unit = max(self.unit, evidence.residual_var / evidence.noise_var)
        self.counts = np.ones(len(series))

    def best(self) -> SerialProcess:
        log_span = math.log(self.span / self.step)
        starts = [(odds, share * log_span) for odds in _START_ODDS for share in _START_SHARES]
        start = min(np.array(starts), key=self.cost)
        # Nelder-Mead only compares values, so rounding, and with it units, cannot steer it.
        options = {"initial_simplex": start + np.eye(3, 2), "fatol": _NATS, "xatol": 1.5}
        result = optimize.minimize(self.cost, start, method="Nelder-Mead", options=options)
        return self.process(result.x)

    def process(self, point: Array) -> SerialProcess:
        odds, steps = np.exp(point).tolist()
        return SerialProcess(self.unit * odds / -math.expm1(-2 / steps), steps * self.step)

    def cost(self, point: Array) -> float:
        log_odds, log_steps = point.tolist()
        if max(abs(log_odds), abs(log_steps)) > _LOG_BOUND:
            return math.inf
        process = self.process(point)
        whitening = SerialFilter(process, self.gaps, self.white)
        log_evidence, _ = self.evidence(whitening.whiten(self.columns))
        log_evidence -= whitening.log_determinant(self.counts)
        log_prior = _ODDS_PRIOR_POWER * (log_odds - 2 * math.log1p(math.exp(log_odds)))
        outside = self.step / process.time_scale + process.time_scale / self.span
        log_prior -= _TIME_PRIOR_POWER * outside
        return -(log_evidence + log_prior)
