"""The README's code."""

import re
import runpy
import textwrap
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

ROOT = Path(__file__).parents[1]
README = (ROOT / "README.rst").read_text(encoding="utf-8")


def test_the_examples_band_follows_the_noise():
    [code] = re.findall(r"code-block:: python\n((?:\n|    .*\n)+)", README)
    exec(textwrap.dedent(code), names := {})
    plt.close("all")
    assert np.ptp(names["large"]) > 5 * np.ptp(names["small"])
    X, y = names["X"], names["y"]
    lower, upper = names["model"].predict_interval(X).T
    for rows in (X[:, 0] < 12, X[:, 0] > 17):
        assert 0.9 < ((lower < y) & (y < upper))[rows].mean() < 0.99


def test_the_quick_start_saves_its_figure_and_compares(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(ROOT / re.search(r"doc/examples/\w+\.py", README)[0]))
    plt.close("all")
    assert plt.imread("quickstart.png").std() > 0
    ours, peer = (line.split() for line in capsys.readouterr().out.splitlines()[-2:])
    assert (ours[0], peer[0]) == ("BayesianPolyRegressor", "BayesianRidge")
    assert abs(float(ours[2]) - float(peer[2])) < 0.05
    assert 0.9 < float(ours[3]) < 0.99


def test_every_page_that_it_links_to_exists():
    pages = re.findall(r"doc/[\w/.]+(?=>)", README)
    assert len(pages) > 5
    assert [page for page in pages if not (ROOT / page).exists()] == []
