from importlib.util import find_spec

import numpy as np
import pytest
from helpers import make_inputs, resolve_model

from bench import BenchError
from bench.models import registry
from bench.models.neural.pretrained import WEIGHT_FILES, Chronos, extract_past_observations
from bench.plugins.conformance import make_check_dataset
from bench.protocol.folds import make_fold
from bench.protocol.samples import Samples

needs_extra = pytest.mark.skipif(not find_spec("chronos"), reason="needs the extra pretrained")


def test_the_context_is_the_last_observations_on_any_weekday():
    dataset = make_check_dataset()
    panel = dataset.panel
    days = dataset.samples["test"].issue_days.min() + np.arange(7)
    samples = Samples(region_indexes=np.arange(7), issue_days=days)
    (inputs,) = make_inputs(make_fold(dataset), [samples], Chronos.sees)
    expected = panel.get_observations(
        samples.region_indexes[:, None], panel.get_week_index(days)[:, None] + np.arange(-63, 1)
    )
    assert expected.std() > 0
    np.testing.assert_allclose(extract_past_observations(inputs, 64), expected, atol=1e-5)


def test_chronos_is_marked_as_pretrained():
    assert "pretrained" in Chronos.sees


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(registry, "get_version", lambda name: None)
    with pytest.raises(BenchError, match=r"EXTRAS=pretrained"):
        resolve_model("chronos")


def test_the_key_depends_on_the_files_of_a_weights_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "get_version", lambda name: "1")
    settings = {"weights": str(tmp_path)}
    with pytest.raises(BenchError, match="contains no weights"):
        resolve_model("chronos", settings)
    for name in WEIGHT_FILES:
        (tmp_path / name).write_text("original")
    original_digest = resolve_model("chronos", settings).code
    assert resolve_model("chronos", settings).code == original_digest
    (tmp_path / "model.safetensors").write_text("modified")
    assert resolve_model("chronos", settings).code != original_digest


@needs_extra
def test_offline_a_cached_revision_is_found_and_any_other_gives_the_remedy(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(BenchError, match=r"could not be downloaded.*chronos\.weights"):
        Chronos.get_revision(Chronos.Settings())
    commit = "a" * 40
    model_directory = tmp_path / "models--amazon--chronos-2"
    for name in ["refs/main", *(f"snapshots/{commit}/{file}" for file in WEIGHT_FILES)]:
        (model_directory / name).parent.mkdir(parents=True, exist_ok=True)
        (model_directory / name).write_text(commit)
    assert Chronos.get_revision(Chronos.Settings()) == commit
