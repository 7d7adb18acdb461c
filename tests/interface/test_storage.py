"""Stored models. Run as a module, this writes the current format's, once.

`format1_more` holds further models that release 0.1.0 wrote, whose defaults have changed since.
`format2_more` holds such models of release 0.2.0: unsolved streams, and clustered errors.
`skops_0_2` holds skops files that release 0.2.0 wrote, and the module of each of its classes.
"""

import io
import pickle
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import skops.io
from scipy import sparse
from sklearn.base import BaseEstimator, clone

import sklearn_probreg as pr
from sklearn_probreg._core import records
from sklearn_probreg._interface import storage
from tests.helpers import assert_close, data_for, outputs

FOLDER = Path(__file__).parent / "stored"
STORED = sorted(FOLDER.glob("format*/*.pickle"))
SKOPS_FILES = sorted(FOLDER.glob("skops_0_2/*.skops"))
MODELS = {
    "mle": pr.MLERegressor(),
    "mle_quantile": pr.MLERegressor(noise=pr.noise.Laplace(0.8)),
    "map_lasso": pr.MAPRegressor(prior="laplace"),
    "bayesian": pr.BayesianPolyRegressor(2),
    "bayesian_wide": pr.BayesianPolyRegressor(4),
    "bayesian_search": pr.BayesianPolyRegressorCV([0, 1, 2]),
    "nonlinear": pr.NonlinearRegressor(pr.curves.Logistic()),
    "polynomial": pr.PolynomialFeatures(2, basis="legendre"),
    "fourier": pr.FourierFeatures(2, period=3.0),
    "full": pr.GaussianGenerativeClassifier(),
    "tied": pr.GaussianGenerativeClassifier(covariance="tied"),
    "naive_bayes": pr.GaussianNaiveBayes(),
    "density": pr.GaussianDensity(),
    "generic": pr.GenerativeClassifier(pr.GaussianDensity()),
    "mle_robust": pr.MLERegressor(degree=2, cov_type="robust"),
    "mle_clustered": pr.MLERegressor(),
    "mle_student_t": pr.MLERegressor(noise=pr.noise.StudentT("auto")),
    "map_rayleigh": pr.MAPRegressor(noise="rayleigh"),
    "bayesian_ard_flags": pr.BayesianPolyRegressor(prior_var="ard"),
    "bayesian_sparse": pr.BayesianPolyRegressor(),
    "bayesian_average": pr.BayesianPolyRegressorCV([0, 1, 2], average=True),
    "nonlinear_fixed": pr.NonlinearRegressor(
        pr.curves.Logistic(), fixed={"offset": -1.0}, noise="laplace"
    ),
    "heteroscedastic": pr.HeteroscedasticRegressor(),
    "calibrated": pr.CalibratedRegressorCV(),
    "correlated": pr.CorrelatedNoiseRegressor(),
    "full_flags": pr.GaussianGenerativeClassifier(df=5),
    "full_missing": pr.GaussianGenerativeClassifier(),
    "naive_bayes_flags": pr.GaussianNaiveBayes(),
}


def fit(name):
    model = clone(MODELS[name])
    X, y = data_for(model, n=24)
    if name.endswith("flags"):
        X = np.column_stack([X, np.eye(3)[(X[:, 0] > X[:, 1]).astype(int)]])
    if name.endswith("missing"):
        X[::5, 1] = np.nan
    if name.endswith("sparse"):
        X = sparse.csr_array(np.pad(X, ((0, 0), (0, 997))))
    if name.startswith("nonlinear"):
        X, y = X[:, :1], np.tanh(2 * (X[:, 0] - X[:, 0].mean())) + 0.01 * y
    sides = {"clusters": np.arange(len(y)) % 8} if name.endswith("clustered") else {}
    return model.fit(X, y, **sides), X, y


def everything(model, X):
    """What the model says of these rows, and each fitted attribute that is a number."""
    names = [name for name in dir(model) if name.endswith("_") and name[0] != "_"]
    values = {name: np.asarray(getattr(model, name)) for name in names}
    numbers = {name: value for name, value in values.items() if value.dtype.kind in "fi"}
    return {"outputs": outputs(model, X), **numbers}


def record(name):
    model, X, y = fit(name)
    expected = {"model": pickle.dumps(model, 4), "X": X, "y": y}
    expected["now"] = {k: v for k, v in everything(model, X).items() if v.size < 10_000}
    if hasattr(model, "partial_fit") and not name.endswith(("missing", "clustered")):
        expected["updated"] = outputs(model.partial_fit(X[:9], y[:9]), X)
    return expected


@pytest.mark.parametrize("path", STORED, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_stored_model_opens_whole(path):
    expected = pickle.loads(path.read_bytes())
    model, X, y = pickle.loads(expected["model"]), expected["X"], expected["y"]
    found = everything(model, X)
    for name, values in expected["now"].items():
        assert_close(found[name], values, 10)
    if "updated" in expected:
        assert_close(outputs(model.partial_fit(X[:9], y[:9]), X), expected["updated"], 7)


def test_the_current_format_has_each_public_estimator_stored():
    public = [getattr(pr, name) for name in pr.__all__]
    estimators = {c for c in public if isinstance(c, type) and issubclass(c, BaseEstimator)}
    assert {type(model) for model in MODELS.values()} == estimators
    assert {p.stem for p in STORED if p.parent.name == f"format{storage.FORMAT}"} == set(MODELS)


def test_the_current_format_has_each_record_stored():
    files = b"".join(
        p.read_bytes() for p in STORED if p.parent.name == f"format{storage.FORMAT}"
    )
    assert [tag for tag in records._CLASSES if tag.encode() not in files] == []


@pytest.mark.parametrize("name", MODELS)
def test_a_pickle_names_no_private_class(name):
    modules = set()

    class Watcher(pickle.Unpickler):
        def find_class(self, module, name):
            modules.add(module)
            return super().find_class(module, name)

    Watcher(io.BytesIO(pickle.dumps(fit(name)[0]))).load()
    assert "sklearn_probreg" in modules
    assert not [module for module in modules if module.startswith("sklearn_probreg._")]


@pytest.mark.parametrize("name", MODELS)
def test_a_newer_format_is_refused(name, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(storage, "FORMAT", storage.FORMAT + 1)
        newer = pickle.dumps(fit(name)[0])
    with pytest.raises(ValueError, match=r"stored in format \d+.*Upgrade sklearn_probreg"):
        pickle.loads(newer)


@pytest.mark.parametrize("name", MODELS)
def test_a_round_trip_through_skops(name):
    model, X, _ = fit(name)
    data = skops.io.dumps(model)
    again = skops.io.loads(data, trusted=skops.io.get_untrusted_types(data=data))
    assert np.array_equal(outputs(again, X), outputs(model, X))


@pytest.mark.parametrize("path", SKOPS_FILES, ids=lambda path: path.stem)
def test_a_skops_file_of_release_0_2_opens(path):
    expected = pickle.loads((FOLDER / "format2" / f"{path.stem}.pickle").read_bytes())
    model = skops.io.load(path, trusted=skops.io.get_untrusted_types(file=path))
    assert_close(outputs(model, expected["X"]), expected["now"]["outputs"], 6)


@pytest.mark.parametrize(
    "first", ["_noise_models.calibrated", "_core.distributions.noise.base"]
)
def test_each_class_is_found_in_its_module_of_release_0_2(first):
    """In a fresh process, where skops' look-up is what imports the package."""
    paths = (FOLDER / "skops_0_2" / "classes.txt").read_text().split()
    program = f"""
from importlib import import_module
import_module("sklearn_probreg.{first}")
for module, _, name in (path.rpartition(".") for path in {paths}):
    assert getattr(import_module(module), name).__name__ == name
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_dictionary_inside_a_model_comes_back():
    model = fit("mle")[0]
    model._model = {"record": "of no class", 3: [{"tally": model._model.statistic.tally}]}
    assert pickle.loads(pickle.dumps(model))._model == model._model


def test_a_private_class_with_no_stored_form_is_refused():
    model = fit("mle")[0]
    model._model = replace(model._model, autocorrelation=[model._model.features])
    with pytest.raises(TypeError, match="Features is private"):
        pickle.dumps(model)


def test_stored_models_get_the_old_meaning_of_new_parameters():
    expected = pickle.loads((FOLDER / "format1" / "mle_quantile.pickle").read_bytes())
    params = pickle.loads(expected["model"]).get_params()
    assert (params["plug_in"], params["cov_type"], params["degree"]) == (True, "model", 1)
    assert params["weight_type"] == "auto"


def test_a_distribution_comes_back_read_only():
    dist = pickle.loads(pickle.dumps(pr.Predictive([1.0], [2.0], pr.noise.StudentT(5))))
    assert (dist.loc, dist.scale, dist.noise) == ([1.0], [2.0], pr.noise.StudentT(5))
    assert not dist.loc.flags.writeable


if __name__ == "__main__":
    (folder := FOLDER / f"format{storage.FORMAT}").mkdir(parents=True)
    for name in MODELS:
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(record(name), 4))
