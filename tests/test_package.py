"""The docstrings' examples, and the shape of the package."""

import ast
import doctest
import inspect
import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import sklearn_probreg as pr

PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (pr, pr.noise, pr.curves)
    for name in module.__all__
    if hasattr(getattr(module, name), "__qualname__")
}
# Each may import those before it.
LAYERS = """
    _core.tolerances _core.common _core.records _core.threads _core.linalg _core.prior
    _core.evidence _core.numbers _core.rows _core.solvers _core.distributions _core.inference
    _core.linear _core.non_gaussian _core.nonlinear _core.heteroscedastic _core.correlated
    _core.class_densities _interface _features _ready_curves _regression _classification
    _evaluation _meta_regressors
""".split()  # noqa: SIM905


@pytest.mark.parametrize("name", PUBLIC)
def test_docstring_example(name):
    example = doctest.DocTestParser().get_doctest(PUBLIC[name].__doc__, {}, name, name, 0)
    result = doctest.DocTestRunner().run(example)
    plt.close("all")
    assert result.attempted
    assert not result.failed


def layer_of(module):
    return next((i for i, layer in enumerate(LAYERS) if module.startswith(layer)), None)


def test_imports_point_one_way():
    root = Path(pr.__file__).parent
    for path in root.glob("_*/**/*.py"):
        parts = path.relative_to(root).with_suffix("").parts
        source = path.read_text()
        assert parts[0] != "_core" or not (
            "import sklearn\n" in source or "from sklearn." in source
        )
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.ImportFrom) and node.level:
                module = [*parts[: -node.level], *filter(None, [node.module])]
                for name in node.names:
                    target = ".".join([*module, name.name])
                    assert layer_of(target) <= layer_of(".".join(parts)), (path, target)


@pytest.mark.parametrize("name", PUBLIC)
def test_the_source_can_be_shown(name):
    assert re.search(
        rf"^(class|def) {PUBLIC[name].__name__}\b", inspect.getsource(PUBLIC[name]), re.M
    )


@pytest.mark.parametrize("name", PUBLIC)
def test_signatures_print_readably(name):
    public = PUBLIC[name]
    members = [member for key, member in inspect.getmembers(public) if key[0] != "_"]
    for function in [public, *filter(inspect.isroutine, members)]:
        if function.__module__.startswith("sklearn_probreg"):
            assert not re.search(r"\w\._\w", str(inspect.signature(function))), function


def test_a_ready_curve_has_the_signatures_of_its_constructor_and_of_its_function():
    assert list(inspect.signature(pr.curves.Exponential).parameters) == ["n_components"]
    parameters = inspect.signature(pr.curves.Exponential(1)).parameters
    assert list(parameters) == ["x", "offset", "amplitude1", "rate1"]
