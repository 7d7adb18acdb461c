"""Timing one job against its peers, after checking that the answers agree."""

import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

# Idle BLAS and OpenMP threads spin for a while, and would slow the next contender.
PAUSE = 0.15


@dataclass
class Job:
    """`error(our result, a peer's result)` must be under `tolerance` for every peer."""

    ours: Callable
    peers: dict[str, Callable]
    error: Callable
    tolerance: float = 1e-7
    floor: Callable | None = None


@dataclass
class Case:
    """`build` makes the data, so that a case that is filtered out costs nothing."""

    name: str
    target: float | None
    build: Callable[[], Job]
    quick: bool = False


def gap(ours, theirs):
    """The largest difference, relative to the largest value."""
    ours, theirs = np.asarray(ours, float), np.asarray(theirs, float)
    return float(np.abs(ours - theirs).max() / np.abs(theirs).max())


def best_time(call, budget):
    """The least time of calls made for `budget` seconds, and the first call's result."""
    time.sleep(PAUSE)
    times, start = [], time.perf_counter()
    result = call()
    times.append(time.perf_counter() - start)
    while sum(times) < budget or (len(times) < 3 and sum(times) < 15 * budget):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times), result


def run(case, budget):
    job = case.build()
    ours, answer = best_time(job.ours, budget)
    times = {}
    for name, call in job.peers.items():
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            times[name], theirs = best_time(call, budget)
            error = job.error(answer, theirs)
        if not error <= job.tolerance:
            raise AssertionError(f"{case.name}: the answer is {error:.1e} from {name}'s.")
    peer = min(times, key=times.get)
    return {
        "case": case.name,
        "seconds": ours,
        "peer": peer,
        "ratio": times[peer] / ours,
        "target": case.target,
        "over_floor": job.floor and ours / best_time(job.floor, budget)[0],
        "peer_seconds": times,
    }
