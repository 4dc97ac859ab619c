"""Migrating the records of earlier releases in memory. Their files are not modified."""

import json
import re
from collections.abc import Callable
from typing import Any

from bench.core.files import compute_digest
from bench.storage.schema import FORMAT

RawRecord = dict[str, Any]
FIT_METADATA_KEYS = {
    "seconds",
    "forecast_seconds",
    "clock_cut",
    "clipped",
    "threads",
    "samples",
    "task_samples",
    "tuning_samples",
    "saw",
    "made_from",
}
FORMAT_1_BUDGETS = {"autogluon-paper": 1000, "lstm-paper": 1000}  # in seconds; that of any other preset was 60


def _migrate_from_format_1(record: RawRecord) -> RawRecord:
    """Format 1 mixed a model's notes with the fit's metadata, and named a backtest's year in its task."""
    text = re.sub(r"bench\.models\.(stepwise|bayes_mlp)\b", r"bench.models.families.\1", json.dumps(record["job"]))
    job = json.loads(text)
    job["targets"] = [job.pop("target")]
    job["request"] = job.pop("typed")
    request = job["request"]
    if request.get("budget") == FORMAT_1_BUDGETS.get(record["model"], 60):
        request["budget"] = None
    backtest_match = re.fullmatch(r"(.+)-backtest-(\d{4})", record["task"])
    if backtest_match and "task.expect.samples" in request["set"]:
        job["task"]["name"] = backtest_match[1]
        job["year"] = int(backtest_match[2])
        for key in ("name", "periods", "sampling", "expect.samples"):
            del request["set"][f"task.{key}"]
        # Each year was a task of its own. A common identity lets them be pooled.
        data = job["data"]
        task = job["task"]
        data["identity"] = compute_digest([data["fingerprint"], data["states"], task["name"], task["scaling"]])
    return record | {
        "task": job["task"]["name"],
        "year": job.get("year"),
        "job": job,
        "fit": {name: value for name, value in record["fit"].items() if name in FIT_METADATA_KEYS},
        "notes": {name: value for name, value in record["fit"].items() if name not in FIT_METADATA_KEYS},
    }


def _migrate_from_format_2(record: RawRecord) -> RawRecord:
    """Format 2 had one hash for all of a task's data, always the USDM target, and other module paths."""
    text = json.dumps(record["job"]).replace("bench.models.families.", "bench.models.statistical.")
    job = json.loads(text)
    job["data"]["digests"] = {"task": job["data"]["identity"]}
    job["task"].setdefault("inputs", {"past_score": True})
    job["task"]["source"] = {"download": None, "weather": True, "region_scheme": "other"} | job["task"]["source"]
    labels = ["None", "D0", "D1", "D2", "D3", "D4"]
    job["task"]["target"] = {"column": "score", "labels": labels, "drought_class": 2, "publication_lag": 2}
    job["preset"].setdefault("weather", "scenarios")
    return record | {"job": job}


MIGRATIONS: dict[int, Callable[[RawRecord], RawRecord]] = {
    1: _migrate_from_format_1,
    2: _migrate_from_format_2,
}  # by the format that each upgrades


def migrate_record(record: RawRecord) -> RawRecord:
    """Return the content of a result.json in the current format."""
    for version in range(record["format"], FORMAT):
        record = MIGRATIONS[version](record) | {"format": version + 1}
    return record
