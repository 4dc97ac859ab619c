import subprocess
import sys
from pathlib import Path

import pytest
from helpers import resolve_model

import bench
from bench import BenchError
from bench.execution.planning.grid import make_grid
from bench.execution.planning.specs import resolve_specs
from bench.models.trees import boosting


def test_alias_replaces_the_main_name_of_the_preset():
    expected = resolve_model("lightgbm", {"params.min_data_in_leaf": 7}).preset
    assert resolve_model("lightgbm", {"params.min_child_samples": 7}).preset == expected
    Path("own.yaml").write_text("extends: lightgbm\nsettings: {params: {min_child_samples: 9}}")
    (spec,) = resolve_specs(make_grid("small", models="own.yaml", settings={"own.params.min_data_in_leaf": 7}))
    assert spec.preset.settings == expected.settings
    search = resolve_model("lightgbm", {"search.reg_lambda": {"low": 2.0, "high": 3.0}}).preset.settings["search"]
    assert search["lambda_l2"]["high"] == 3.0
    assert "reg_lambda" not in search


@pytest.mark.parametrize(
    ("key", "value", "expected"),
    [
        ("params.num_leafs", 8, "'num_leafs'. Did you mean 'num_lea"),
        ("search.num_leafs", {"choices": [8]}, "'num_leafs'. Did you mean 'num_lea"),
        ("params.zzzz", 8, "LightGBM's manual"),
        ("params.n_estimators", 8, "'rounds'"),
        ("params.random_state", 8, "--seed"),
        ("params.verbose", 1, "set by the harness"),
    ],
)
def test_unknown_or_reserved_parameter_is_rejected_before_any_fit(without_mlflow, key, value, expected):
    with pytest.raises(BenchError, match=expected):
        bench.run("small", models="lightgbm", horizon=1, settings={f"lightgbm.{key}": value})
    assert not list(Path().rglob("result.json"))


def test_listed_parameters_are_main_names():
    assert {*boosting.PRESET_PARAMETERS, *boosting.RESERVED_PARAMETERS} <= {*boosting.load_parameter_aliases().values()}


def test_shipped_presets_load_without_importing_lightgbm():
    script = (
        "import sys; from bench.execution.planning.specs import resolve_specs;"
        "from bench.execution.planning.grid import make_grid;"
        "resolve_specs(make_grid('small', models='lightgbm,lightgbm-mean,lightgbm-window'));"
        "assert 'lightgbm' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_feature_names_are_valid_and_unique():
    names = ["rain [mm]", "rain {mm}", 'a:"b",c', "température"]
    assert boosting.sanitize_feature_names(names) == ["rain__mm_", "rain__mm__", "a__b__c", "température"]
