"""The model families, plug-ins, and the libraries that they require."""

from collections.abc import Iterable
from functools import cache
from importlib import metadata

from bench.core.errors import BenchError, require_choice
from bench.models.base import Model
from bench.models.loading import load_class

FAMILIES = {
    "persistence": "bench.models.baselines:Persistence",
    "climatology": "bench.models.baselines:Climatology",
    "majority": "bench.models.baselines:Majority",
    "transition": "bench.models.baselines:Transition",
    "lightgbm": "bench.models.trees.boosting:LightGBM",
    "autogluon": "bench.models.trees.automl:AutoGluon",
    "autogluon-paper": "bench.models.trees.automl:PaperRecipe",
    "estimator": "bench.models.statistical.estimator:Estimator",
    "network": "bench.models.neural.window_model:Network",
    "analog": "bench.models.statistical.analog:Analog",
    "scenario": "bench.models.neural.scenario:Scenario",
    "chronos": "bench.models.neural.pretrained:Chronos",
}
# Top-level modules whose estimators forecast each row by itself, and their distributions.
TRUSTED_LIBRARIES = {"sklearn": "scikit-learn", "xgboost": "xgboost", "catboost": "catboost", "lightgbm": "lightgbm"}
# Top-level modules whose version can change a forecast, and their distributions.
NUMERICAL_LIBRARIES = {
    **{module: (distribution,) for module, distribution in TRUSTED_LIBRARIES.items()},
    **{name: (name,) for name in ("numpy", "scipy", "pandas", "polars", "numba", "optuna", "statsmodels")},
    **{name: (name,) for name in ("torch", "jax", "keras", "tensorflow")},
    "autogluon": ("autogluon.tabular", "scikit-learn"),
}
EXTRA_BY_DISTRIBUTION = {"torch": "deep", "distributed": "cluster", "chronos-forecasting": "pretrained"}


def list_plugins() -> dict[str, str]:
    """Return the class reference of each model that an installed distribution registers, by name."""
    entry_points = metadata.entry_points(group="droughtbench.models")
    return {entry_point.name: entry_point.value for entry_point in entry_points}


def load_model_class(name: str) -> type[Model]:
    """Import the model class for a family's name, `file.py:Class` or `package.module:Class`."""
    model_class = load_class(name if ":" in name else FAMILIES[require_choice("model family", name, FAMILIES)])
    if not (isinstance(model_class, type) and issubclass(model_class, Model)):
        raise BenchError(f"{name} is not a model. Make it a subclass of bench.Model.")
    return model_class


@cache
def get_version(distribution: str) -> str | None:
    """Return the installed version of `distribution`, or None if it is not installed."""
    for name in (distribution, f"{distribution}-cpu"):  # XGBoost is distributed under two names
        try:
            return metadata.version(name)
        except metadata.PackageNotFoundError:
            continue
    return None


def get_numerical_versions(modules: Iterable[str]) -> dict[str, str | None]:
    """Return the version of each numerical library that one of `modules` belongs to, by distribution."""
    packages = {module.partition(".")[0] for module in modules}
    return {name: get_version(name) for package in packages for name in NUMERICAL_LIBRARIES.get(package, ())}


def require_distribution(distribution: str, needed_by: str) -> str:
    """Return the installed version of `distribution`, or raise BenchError with its install command."""
    version = get_version(distribution)
    if version is None:
        remedy = f"`uv pip install {distribution}` or `pip install {distribution}`"
        if distribution in EXTRA_BY_DISTRIBUTION:
            remedy = f"`make install EXTRAS={EXTRA_BY_DISTRIBUTION[distribution]}` in the checkout, or {remedy}"
        raise BenchError(f"{needed_by} needs {distribution}, which is not installed. Run {remedy}.")
    return version
