"""Sharing BLAS's threads with the rest of the process."""

import multiprocessing
import os
import pickle
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import joblib
import numpy as np
import pytest
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import cross_val_score
from threadpoolctl import ThreadpoolController, threadpool_limits

import sklearn_probreg as pr
from sklearn_probreg._core import threads
from sklearn_probreg._core.rows.blocks import each_block
from sklearn_probreg._core.threads import in_parallel, serial_blas
from tests.helpers import STREAMING, assert_close, data_for, linear_data, outputs

BLAS = ThreadpoolController().select(user_api="blas")
pytestmark = pytest.mark.skipif(
    not BLAS.lib_controllers or joblib.cpu_count() < 2, reason="BLAS has no threads to share"
)
needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork here")


def limit():
    return max(library.num_threads for library in BLAS.lib_controllers)


@pytest.fixture(autouse=True)
def two_threads():
    """As at start-up: a limit of two, which no thread controls."""
    original = BLAS.limit(limits=2)
    with BLAS.limit():
        pass
    yield
    with original:
        pass


def large_job(position):
    model = clone(STREAMING[position])
    X, y = data_for(model, position, 200_000)
    return outputs(model.fit(X, y), X)


@contextmanager
def caller_in_another_thread():
    """Yields the call that makes it leave. The thread lives on afterwards."""
    entered, may_leave = threading.Event(), threading.Event()

    def stay():
        with serial_blas():
            entered.set()
            may_leave.wait(60)

    with ThreadPoolExecutor(1) as pool:
        staying = pool.submit(stay)
        assert entered.wait(60)
        try:
            yield lambda: (may_leave.set(), staying.result())
        finally:
            may_leave.set()


def test_threads_get_right_answers_and_restore_the_limit():
    positions = [0, 2, 4, 5] * 2
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(large_job, positions))
    assert limit() == 2
    for position, result in zip(positions[:4], results[4:]):
        assert_close(result, large_job(position))


def test_limits_still_work_after_a_fit_in_a_thread_that_lives_on():
    with ThreadPoolExecutor(1) as pool:
        pool.submit(large_job, 0).result()
        with threadpool_limits(1):
            assert limit() == 1
        large_job(0)
        assert pool.submit(in_parallel, lambda i, n: limit(), 1).result() == [1]


def test_the_last_caller_to_leave_restores_the_limit():
    with caller_in_another_thread() as let_it_leave:
        with serial_blas() as allowance:
            let_it_leave()
            assert (limit(), allowance) == (1, 1)
        assert limit() == 2


def test_each_task_runs_on_serial_blas_and_starts_no_more():
    def task(i, n):
        return threading.get_ident(), limit(), len(in_parallel(lambda *_: None, 9))

    idents, limits, inner = zip(*in_parallel(task, 9))
    assert (len(set(idents)), limits, inner) == (2, (1, 1), (1, 1))


def test_a_limit_per_thread_is_set_in_each_worker(monkeypatch):
    class Library(threading.local):
        num_threads = 8

        def set_num_threads(self, num_threads):
            self.num_threads = num_threads

    library = Library()
    library.num_threads = 2
    libraries = threads._libraries()._replace(per_process=[], per_thread=[library])
    monkeypatch.setattr(threads, "_libraries", lambda: libraries)
    assert in_parallel(lambda i, n: library.num_threads, 9) == [1, 1]
    assert library.num_threads == 2


def test_limits_of_the_user_and_of_joblib_hold():
    def n_tasks():
        return len(in_parallel(lambda i, n: None, 999))

    with threadpool_limits(1):
        assert n_tasks() == 1
    with joblib.parallel_config("loky", inner_max_num_threads=1):
        assert joblib.Parallel(2)(joblib.delayed(n_tasks)() for _ in range(2)) == [1, 1]


def test_an_error_restores_the_limit():
    with pytest.raises(ZeroDivisionError):
        each_block(lambda rows: 1 / 0, 100, 1)
    assert limit() == 2
    X, y = linear_data(n=5000)
    with pytest.raises(ValueError, match="NaN"):
        pr.MLERegressor().fit(X, y * np.nan)
    assert limit() == 2


@pytest.mark.parametrize("shape, expected", [((5000, 3), 1), ((20, 3), 2), ((5, 2000), 2)])
def test_only_a_long_narrow_fit_holds_blas_throughout(shape, expected):
    seen = []

    class Watched(pr.BayesianPolyRegressor):
        def _join(self, other):
            seen.append(limit())
            super()._join(other)

    Watched().fit(*linear_data(0, *shape))
    assert (seen, limit()) == ([expected], 2)


def in_a_child(function):
    context = multiprocessing.get_context("fork")
    results = context.Queue()
    child = context.Process(target=lambda: results.put(function()), daemon=True)
    child.start()
    result = results.get(timeout=60)
    child.join()
    return result


@needs_fork
def test_a_child_forked_in_the_middle_of_a_fit_does_not_hang():
    expected = large_job(0)
    with serial_blas():
        assert_close(in_a_child(lambda: large_job(0)), expected)


@needs_fork
def test_a_child_forked_beside_a_fit_has_all_its_threads():
    with caller_in_another_thread():
        assert in_a_child(lambda: (limit(), len(in_parallel(lambda *_: None, 9)))) == (2, 2)


def test_fits_after_the_main_thread_has_ended():
    program = """
import atexit, threading, numpy, sklearn_probreg
X = numpy.random.default_rng(1).normal(size=(300_000, 5))
def fit(): print(sklearn_probreg.MLERegressor().fit(X, X[:, 0] ** 2).coef_.tolist())
fit()
atexit.register(fit)
threading.Thread(target=lambda: (threading.main_thread().join(), fit())).start()
"""
    two = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "2")
    output = subprocess.check_output([sys.executable, "-c", program], env=os.environ | two)
    first, *later = output.splitlines()
    assert later == [first, first]


@needs_fork
def test_a_fork_after_a_fit_finds_no_idle_threads():
    program = """
import os, numpy, sklearn_probreg
X = numpy.random.default_rng(1).normal(size=(300_000, 5))
for _ in range(2):
    sklearn_probreg.MLERegressor().fit(X, X[:, 0] ** 2)
    os.wait() if os.fork() else os._exit(0)
"""
    result = subprocess.run([sys.executable, "-Wall", "-c", program], capture_output=True)
    assert (result.returncode, result.stderr) == (0, b"")


def test_probing_a_target_map_silences_no_other_thread():
    probing, warned = threading.Event(), threading.Event()

    def inverse(z):
        if threading.current_thread() is not threading.main_thread():
            warnings.warn("from the map", UserWarning, stacklevel=1)
            probing.set()
            assert warned.wait(60)
        return np.exp(z)

    X, y = linear_data()
    model = TransformedTargetRegressor(pr.MLERegressor(), func=np.log, inverse_func=inverse)
    model.fit(X, np.exp(y))
    with warnings.catch_warnings(record=True, action="always") as seen:
        before = list(warnings.filters)
        with ThreadPoolExecutor(1) as pool:
            result = pool.submit(pr.predict_dist, model, X)
            assert probing.wait(60)
            warnings.warn("from the user", UserWarning, stacklevel=1)
            cross_val_score(pr.MLERegressor(), X, y, cv=2)  # This reads and copies the filters.
            pickle.dumps(warnings.filters)
            warned.set()
            result.result()
        assert warnings.filters == before
    assert [str(warning.message) for warning in seen] == ["from the user"]
