"""A regressor's summary through scikit-learn's wrappers, with the features' own names."""

from sklearn.base import BaseEstimator
from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from .._regression.summary import Summary


def summary(model: BaseEstimator, coverage: float = 0.95) -> Summary:
    """The table of a fitted regressor's parameters, through any wrappers.

    It sees through ``Pipeline``, the ``*SearchCV`` classes, ``FrozenEstimator`` and
    ``TransformedTargetRegressor``, and names each term as the transformers do.

    Parameters
    ----------
    model : estimator
        The fitted model.
    coverage : float, default=0.95
        The probability of each parameter's interval.

    Returns
    -------
    summary : Summary
        Of the regressor inside, and so in the units that it was fitted in.

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.preprocessing import OneHotEncoder
    >>> from sklearn_probreg import MLERegressor, summary
    >>> model = make_pipeline(OneHotEncoder(drop="first"), MLERegressor())
    >>> model = model.fit([["a"], ["a"], ["b"], ["b"]], [1.0, 2.0, 5.0, 7.0])
    >>> summary(model).terms
    ['intercept', 'x0_b']
    """
    return named_summary(model, None, coverage)


def named_summary(model: BaseEstimator, names: list[str] | None, coverage: float) -> Summary:
    """`names` are those of the columns that `model` takes, if a step before it knows them."""
    check_is_fitted(model)
    if isinstance(model, Pipeline):
        for _, step in model.steps[:-1]:
            names = _names_out(step, names)
        return named_summary(model[-1], names, coverage)
    if isinstance(model, FrozenEstimator):
        return named_summary(model.estimator, names, coverage)
    if isinstance(model, TransformedTargetRegressor):
        return named_summary(model.regressor_, names, coverage)
    if hasattr(model, "best_estimator_"):
        return named_summary(model.best_estimator_, names, coverage)
    if not hasattr(model, "_summary"):
        raise TypeError(
            f"{type(model).__name__} has no summary: it must be one of this package's "
            "regressors. A search needs refit=True."
        )
    return model._summary(names or model._input_names(), coverage)


def _names_out(step: BaseEstimator | str | None, names: list[str] | None) -> list[str] | None:
    if step is None or isinstance(step, str):
        return names
    try:
        return list(step.get_feature_names_out(names))
    except AttributeError:  # it, or a part of it, does not name its output
        return None
