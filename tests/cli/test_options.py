"""Option values, help() of the Python functions, and write errors."""

import errno
import pydoc
import resource
from pathlib import Path

import pytest

import bench
from bench.api.option_spec import document_parameters
from bench.execution.planning.grid import Grid


@pytest.mark.parametrize("value", ["all", "ALL", " All ", ["all"]])
def test_horizon_all_equals_the_default(value):
    assert Grid(tasks="small", horizons=value) == Grid(tasks="small")


def test_help_describes_negated_options_by_their_python_value():
    assert "windows: True writes the windows" in pydoc.render_doc(bench.export)
    run_help = pydoc.render_doc(document_parameters(bench.run))
    assert run_help.count("test: True shows test metrics") == 1
    assert "Can be repeated" not in run_help


@pytest.mark.parametrize(
    ("function_name", "keyword", "expected"),
    [("run", "model", "models"), ("leaderboard", "horizons", "horizon"), ("fit", "seeds", "seed")],
)
def test_unknown_keyword_suggests_the_nearest_parameter(function_name, keyword, expected):
    with pytest.raises(TypeError, match=f"{function_name}.*'{keyword}'. Did you mean '{expected}'"):
        getattr(bench, function_name)("small", **{keyword: 1})


def test_export_reports_a_failed_write_with_its_errno():
    bench.export("small", "complete", windows=False)  # fills the cache
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        with pytest.raises(OSError, match=r"train_features\.parquet") as error:
            bench.export("small", "partial", windows=False)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert error.value.errno == errno.EFBIG
    assert not Path("partial").exists()
