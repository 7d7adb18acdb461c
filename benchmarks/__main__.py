"""Time every job against its fastest peer, as ratios within one run."""

import argparse
import re
import sys
from pathlib import Path

from threadpoolctl import threadpool_limits

from . import harness, report
from .cases import CASES


def main():
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument(
        "filter", nargs="?", default="", help="a regular expression of job names"
    )
    parser.add_argument("--quick", action="store_true", help="a selection, in a few minutes")
    parser.add_argument("--threads", type=int, help="a limit on every library's threads")
    parser.add_argument("--out", type=Path, default=Path("benchmark-results"))
    options = parser.parse_args()
    cases = [c for c in CASES if re.search(options.filter, c.name) and c.quick >= options.quick]
    if not cases:
        parser.error(f"no job matches {options.filter!r}")
    with threadpool_limits(options.threads):
        results = sorted(
            _results(cases, 0.15 if options.quick else 0.4), key=lambda r: r["ratio"]
        )
        print(report.machine(), report.speed_table(results), sep="\n")
        report.save(results, options.out)


def _results(cases, budget):
    for i, case in enumerate(cases, 1):
        print(f"[{i}/{len(cases)}] {case.name}: ", end="", file=sys.stderr, flush=True)
        try:
            result = harness.run(case, budget)
        except ModuleNotFoundError as error:
            print(f"skipped, as {error.name} is not installed", file=sys.stderr)
        else:
            print(f"{1e3 * result['seconds']:.3g} ms, {result['ratio']:.2f}x", file=sys.stderr)
            yield result


if __name__ == "__main__":
    main()
