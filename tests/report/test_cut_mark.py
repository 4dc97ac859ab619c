import csv
import io
import json
from pathlib import Path

import pytest
from helpers import find_results, run_command

import bench


@pytest.mark.slow
def test_every_format_marks_a_fit_that_the_time_limit_ended(without_mlflow):
    bench.run("small", models=["persistence", "transition"], horizon=1, target="regression")
    (path,) = (result.directory / "result.json" for result in find_results(model="transition"))
    record = json.loads(path.read_text())
    record["fit"]["clock_cut"] = True
    path.write_text(json.dumps(record))
    assert "(cut)" in run_command("leaderboard").stdout
    latex = run_command("leaderboard", "--format", "latex").stdout
    assert "transition (cut) &" in latex
    assert "persistence (cut)" not in latex
    assert "(cut) marks" in latex
    bench.write_report(out="report")
    for name in ("index.html", "leaderboard.md"):
        assert "(cut)" in Path("report", name).read_text()
    rows = csv.DictReader(io.StringIO(Path("report/leaderboard.csv").read_text()))
    assert {row["model"] for row in rows if row["clock_cut"] == "true"} == {"transition"}
