"""Format 1 of the transformers.

Format 1 did not record the kinds of an estimator's columns, so those stay unchecked.
"""

import numpy as np

from .state import State, Steps


def _polynomial(state: State) -> None:
    if layout := state.pop("_layout", None):
        lowest, highest = layout["degree"]
        terms = {
            "record": "polynomial_terms",
            "n_inputs": state["n_features_in_"],
            "lowest": lowest,
            "highest": highest,
            "interaction_only": layout["interaction_only"],
            "include_bias": layout["include_bias"],
            "max_powers": None,
        }
        state["_model"] = {
            "record": "polynomial_map",
            "terms": terms,
            "basis": layout["basis"],
            "order": layout["order"],
            "data_range": state.get("data_range_"),
        }


def _fourier(state: State) -> None:
    if layout := state.pop("_layout", None):
        n_columns = state["n_features_in_"]
        state["_model"] = {
            "record": "fourier_map",
            "columns": np.arange(n_columns),
            "periods": state["period_"],
            "labels": ("",) * n_columns,
            "n_harmonics": layout["harmonics"],
            "waves": layout["kinds"],
            "include_bias": layout["bias"],
        }


STEPS: Steps = {"PolynomialFeatures": _polynomial, "FourierFeatures": _fourier}
