"""Results as a table, as JSON and as a chart."""

import json
import os
import platform

import matplotlib.figure
import sklearn
from threadpoolctl import threadpool_info

HEADLINES = {
    "Fit": [
        "Bayesian fit, 1,000,000 x 20",
        "MLE fit with clustered errors, 300,000 x 30",
        "Laplace fit, 100,000 x 20",
        "curve fit, dose_response, 100,000 x 1",
    ],
    "Learn the noise": [
        "heteroscedastic fit, 1,000,000 x 20",
        "calibrate, predict, 8,000 x 12",
        "correlated noise fit, 2,000 x 5",
    ],
    "Tune": ["10 x 10 variances, five-fold, 100,000 x 50"],
    "Predict": ["predict with std, 1,000,000 x 20", "predict with std, 1 x 20"],
    "Classify": ["full fit, 1,000,000 x 20", "naive Bayes predict_proba, 1,000,000 x 20"],
}


def machine():
    blas = next(pool for pool in threadpool_info() if pool["user_api"] == "blas")
    return (
        f"{platform.machine()}, {os.cpu_count()} cores, {blas['num_threads']} BLAS threads "
        f"({blas['internal_api']}, {blas.get('architecture')}), "
        f"Python {platform.python_version()}, scikit-learn {sklearn.__version__}"
    )


def table(header, rows):
    """A simple table in reStructuredText, which also reads well in a terminal."""
    widths = [max(map(len, column)) for column in zip(header, *rows)]
    rule = ["=" * width for width in widths]
    lines = (map(str.ljust, cells, widths) for cells in (rule, header, rule, *rows, rule))
    return "\n".join("  ".join(cells).rstrip() for cells in lines) + "\n"


def publish(name, header, rows, folder):
    """Print a table, and save it under its name."""
    text = table(header, rows)
    print(name, text, sep="\n", flush=True)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{name}.txt").write_text(text)


def _cells(result):
    ratio, target, floor = result["ratio"], result["target"], result["over_floor"]
    milliseconds = 1e3 * result["seconds"]
    return [
        result["case"],
        f"{milliseconds:.3g}" if milliseconds < 1000 else f"{milliseconds:.0f}",
        result["peer"],
        f"{ratio:.2f}" if ratio < 10 else f"{ratio:.1f}",
        "" if target is None else f"{target:g}" + " missed" * (ratio < target),
        f"{floor:.2f}" if floor else "",
    ]


def speed_table(results):
    header = ["job", "ms", "fastest peer", "speed-up", "target", "time / floor"]
    return table(header, [_cells(result) for result in results])


def headline_table(results):
    """The jobs of `HEADLINES` that were run, by task."""
    cells = {result["case"]: _cells(result) for result in results}
    rows = [
        [task, *cells[name][:4]]
        for task, names in HEADLINES.items()
        for name in names
        if name in cells
    ]
    return table(["task", "job", "ms", "fastest peer", "speed-up"], rows)


def chart(results, path):
    figure = matplotlib.figure.Figure((8, 0.8 + 0.14 * len(results)), layout="constrained")
    ax, rows = figure.subplots(), range(len(results))
    ratios = [result["ratio"] for result in results]
    colors = ["C3" if r["ratio"] < (r["target"] or 0) else "C0" for r in results]
    ax.barh(rows, [ratio - 1 for ratio in ratios], left=1, color=colors)
    ax.plot([result["target"] for result in results], rows, "k|", label="target")
    ax.set_yticks(rows, [result["case"] for result in results], fontsize=6.5)
    ax.set(xscale="log", xlabel="times faster than the fastest peer", ylim=(len(rows), -1))
    ax.grid(axis="x", alpha=0.3)
    ax.legend()
    figure.savefig(path, dpi=110)


def save(results, folder):
    folder.mkdir(parents=True, exist_ok=True)
    record = {"machine": machine(), "results": results}
    (folder / "speed.json").write_text(json.dumps(record, indent=1))
    (folder / "speed.txt").write_text(speed_table(results))
    (folder / "headlines.txt").write_text(headline_table(results))
    chart(results, folder / "speed.png")
