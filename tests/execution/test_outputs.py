"""Protection of users' files in output directories, and recovery from corrupt state."""

import os
import resource
import subprocess
from pathlib import Path

import numpy as np
import pytest
from helpers import BENCH, find_results, run_command

import bench
from bench import BenchError
from bench.core.files import create_mapped_array, get_cache_directory, list_files, lock_cache
from bench.core.output_directories import MANIFEST_FILE, stage_output_directory
from bench.features.table import fit_feature_table
from bench.protocol.dataset import Dataset
from bench.protocol.task import load_task

pytestmark = pytest.mark.usefixtures("without_mlflow")


def write_outputs(files, command="report"):
    with stage_output_directory("out", command, files) as staging_directory:
        for name, text in files.items():
            (staging_directory / name).parent.mkdir(exist_ok=True)
            (staging_directory / name).write_text(text)


def read_outputs():
    return {
        str(path.relative_to("out")): path.read_text() for path in list_files(Path("out")) if path.name != MANIFEST_FILE
    }


def test_only_unmodified_manifest_files_are_replaced_or_removed():
    write_outputs({"a": "1", "figures/b": "1"})
    Path("out/notes").write_text("mine")
    write_outputs({"a": "2", "figures/c": "2"})
    with pytest.raises(BenchError, match="written by `bench report`"):
        write_outputs({"a": "3"}, "forecast")
    Path("out/figures/c").write_text("x")
    with pytest.raises(BenchError, match="figures/c was changed"):
        write_outputs({"a": "3"})
    assert read_outputs() == {"a": "2", "figures/c": "x", "notes": "mine"}


def test_an_interrupted_move_blocks_no_later_run(monkeypatch):
    write_outputs({"a": "1", "b": "1"})
    replace = Path.replace
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", lambda path, target: 1 / 0 if target.name == "b" else replace(path, target))
        with pytest.raises(ZeroDivisionError):
            write_outputs({"a": "2", "b": "2"})
    write_outputs({"a": "3", "b": "3"})
    assert read_outputs() == {"a": "3", "b": "3"}


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("static.parquet", lambda out: bench.export("small", out, data="absent")),
        ("index.html", lambda out: bench.write_report(out=out)),
        ("index.html", lambda out: bench.forecast("small", model="persistence", out=out, data="absent")),
    ],
)
def test_a_users_file_is_refused_first_and_a_failure_leaves_no_directory(name, call):
    Path("out").mkdir()
    Path("out", name).write_text("mine")
    with pytest.raises(BenchError, match="will not replace"):
        call("out")
    assert (os.listdir("out"), read_outputs()) == ([name], {name: "mine"})
    with pytest.raises(BenchError):
        call("new/out")
    assert not Path("new").exists()


@pytest.mark.parametrize("out", ["mydata", "mydata/export"])
def test_export_into_the_data_directory_is_refused(out):
    Path("mydata").mkdir()
    with pytest.raises(BenchError, match="data set's own"):
        bench.export("small", out, data="mydata")
    assert os.listdir("mydata") == []


def compute_features(dataset):
    return np.array(
        fit_feature_table(dataset.panel, dataset.samples["test"], dataset.task.periods.get_days("train"))[0].values
    )


def load_small_dataset():
    return Dataset.load(load_task("small"))


@pytest.mark.parametrize("name", ["panel.json", "weather.npy", "values.npy"])
def test_a_corrupt_cache_is_rebuilt(name, monkeypatch):
    monkeypatch.setenv("BENCH_CACHE", "cache")
    expected = compute_features(load_small_dataset())
    for corrupt in (lambda old: old[:50], lambda old: old[:-64] + b"\1" * 64, None):
        (path,) = get_cache_directory().rglob(name)
        original_bytes = path.read_bytes()
        path.unlink()
        if corrupt:
            path.write_bytes(corrupt(original_bytes))
        np.testing.assert_array_equal(compute_features(load_small_dataset()), expected)
        assert path.read_bytes() == original_bytes


def test_clean_waits_for_a_build_and_breaks_no_fit(monkeypatch):
    monkeypatch.setenv("BENCH_CACHE", "cache")
    open_dataset = load_small_dataset()
    with lock_cache():
        options = {"stdout": subprocess.PIPE, "text": True, "env": os.environ | {"PYTHONUNBUFFERED": "1"}}
        clean = subprocess.Popen([*BENCH, "clean", "--yes"], **options)
        assert any("Waiting" in line for line in clean.stdout)
        assert list(get_cache_directory().rglob("weather.npy"))
    assert "Freed" in clean.communicate()[0]
    np.testing.assert_array_equal(compute_features(open_dataset), compute_features(load_small_dataset()))


@pytest.mark.parametrize("has_fallocate", [True, False])
def test_a_new_array_has_its_disk_space_allocated(has_fallocate, monkeypatch):
    if not has_fallocate:
        monkeypatch.delattr(os, "posix_fallocate", raising=False)
    create_mapped_array(Path("a.npy"), (4, 50_000), np.float32)[3] = 2
    assert np.load("a.npy").sum(axis=1).tolist() == [0, 0, 0, 100_000]
    assert Path("a.npy").stat().st_blocks * 512 >= 800_000


def test_a_full_cache_disk_gives_a_message(monkeypatch):
    monkeypatch.setenv("BENCH_CACHE", "cache")
    process = run_command(
        "data", "prepare", "small", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
    )
    assert process.returncode == 1
    assert "Free some space" in process.stderr.splitlines()[-1]


def test_a_result_without_its_forecasts_is_recomputed():
    bench.run("small", models="persistence", horizon=1, target="regression")
    (old,) = find_results()
    expected = old.read_forecasts()
    (old.directory / "forecasts.parquet").unlink()
    assert find_results() == []
    bench.run("small", models="persistence", horizon=1, target="regression")
    (new,) = find_results()
    assert new.read_forecasts().equals(expected)
    assert new.replaces == [old.id]
    assert not old.directory.exists()
