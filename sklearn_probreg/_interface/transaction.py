"""The context of a fit: what it undoes on failure, and what it holds until it ends."""

from contextlib import AbstractContextManager
from contextvars import ContextVar

from .._core.threads import serial_blas

_UNTHREADED_CELLS = 4096  # too few to wake BLAS's threads
_THREADED_WIDTH = 1500  # from here on, a factorisation gains more from them than it loses
_PRIVATE_LEARNED = ("_model", "_kinds")

_innermost: ContextVar[Transaction | None] = ContextVar("transaction", default=None)


class Transaction:
    """Leaves the estimator as it was if the block fails or is interrupted."""

    def __init__(self, estimator: object, fresh: bool) -> None:
        self.estimator = estimator
        self.fresh = fresh
        self.blas: AbstractContextManager[int] | None = None

    @staticmethod
    def of(estimator: object) -> Transaction | None:
        """The one that is open, if the estimator is being fitted."""
        transaction = _innermost.get()
        return transaction if transaction and transaction.estimator is estimator else None

    def __enter__(self) -> None:
        self.before = vars(self.estimator).copy()
        if self.fresh:
            for name in self.before:
                if name in _PRIVATE_LEARNED or (name[-1] == "_" and name[0] != "_"):
                    delattr(self.estimator, name)
        self.token = _innermost.set(self)

    def __exit__(self, error: type[BaseException] | None, *details: object) -> None:
        if error:
            self.estimator.__dict__ = self.before
        _innermost.reset(self.token)
        if self.blas:
            self.blas.__exit__(None, None, None)

    def expect(self, n_rows: int, width: int) -> None:
        """Run the rest of a narrow fit on serial BLAS.

        NumPy and SciPy each bring a BLAS whose idle threads spin, so going from one to the
        other, or to the block loop, costs such a fit more than those threads gain.
        """
        n_cells = (n_rows + width) * width  # with the rows of the triangular factor
        if self.blas is None and n_cells > _UNTHREADED_CELLS and width < _THREADED_WIDTH:
            self.blas = serial_blas()
            self.blas.__enter__()
