"""Variants and backtests in sweep files."""

from pathlib import Path

import pytest
from helpers import REPOSITORY_ROOT, run_command

from bench import BenchError
from bench.execution.planning.plan import make_plan
from bench.execution.planning.sweeps import load_sweep


def plan_jobs(text):
    Path("sweep.yaml").write_text(f"tasks: small\nmodels: persistence\ntargets: regression\nhorizons: 1\n{text}")
    return list(make_plan(load_sweep("sweep.yaml", {}, None)).jobs.values())


def test_a_variant_names_its_jobs_and_stays_out_of_their_keys():
    standard, robust = plan_jobs("variants: {standard: {task.scaling.weather: standard}, robust: {}}")
    assert [(job.request.variant, job.task.scaling.weather) for job in (standard, robust)] == [
        ("standard", "standard"),
        ("robust", "robust"),
    ]
    assert standard.keys != robust.keys == plan_jobs("")[0].keys
    assert standard.title.endswith("week 1, variant standard")


def test_a_plan_counts_the_same_samples_once():
    plan_jobs("variants: {full: {}, dry: {task.source.weather: false}}")
    assert run_command("sweep", "sweep.yaml", "--dry-run").stderr.count("dropped for a missing") == 1


def test_a_variant_may_name_a_model_that_only_some_grids_have():
    jobs = plan_jobs("variants: {few: {ridge.trials: 1}, plain: }\ngrids: [{}, {models: ridge}]")
    requests = [(job.preset.name, job.request.variant, job.request.set) for job in jobs]
    assert requests == [("persistence", None, {}), ("ridge", "few", {"ridge.trials": 1}), ("ridge", "plain", {})]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("variants: {few: {rigde.trials: 1}}", "variants.few: rigde.trials sets nothing"),
        ("variants: [few]", "sweep.yaml, variants"),
        ("years: 2005\nsplits: spatial", "takes no split spatial"),
    ],
)
def test_an_invalid_sweep_is_refused_with_the_cause(text, message):
    with pytest.raises(BenchError, match=message):
        plan_jobs(text)


def test_a_sweep_holds_backtests():
    assert [job.year for job in plan_jobs("years: 2005-2006")] == [2005, 2006]
    assert [job.year for job in plan_jobs("grids: [{}, {years: 2006}]")] == [None, 2006]


def test_the_ablation_is_both_scalings_by_both_splits_as_the_docs_show():
    jobs = make_plan(load_sweep("ablation", {"": "demo"}, None)).jobs.values()
    fits = [(job.request.variant, job.split) for job in jobs if job.preset.name == "cnn"]
    assert fits == [(scaling, split) for scaling in ("robust", "standard") for split in ("fixed", "60-40")]
    sweep_text = (REPOSITORY_ROOT / "configs/sweeps/ablation.yaml").read_text()
    assert sweep_text in (REPOSITORY_ROOT / "docs/sweeps.md").read_text()
