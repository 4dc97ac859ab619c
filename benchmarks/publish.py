"""Write the tables and the figure of docs/results from the results of the `leaderboard` sweep.

usage: python benchmarks/publish.py RESULTS
"""

import shutil
import sys
import tempfile
from pathlib import Path

import bench

DOCS = Path(__file__).parents[1] / "docs/results"
PAGES = {
    "droughted-stations.md": {"task": "droughted-stations"},
    "backtest.md": {"task": "droughted-stations", "backtest": True},
    "backtest-rps.md": {"task": "droughted-stations", "backtest": True, "metric": "rps"},
    "backtest-onset.md": {"task": "droughted-stations", "backtest": True, "metric": "brier-onset"},
    "uscrn.md": {"task": "uscrn", "horizon": 3},
}


def main(results: str) -> None:
    for name, choices in PAGES.items():
        with tempfile.TemporaryDirectory() as out:
            bench.write_report(out=out, results=results, **choices)
            shutil.copy(Path(out) / "leaderboard.md", DOCS / name)
            if name == "backtest.md":
                shutil.copy(next(Path(out).glob("figures/*-regression-*-by-week.svg")), DOCS / "skill.svg")


if __name__ == "__main__":
    main(sys.argv[1])
