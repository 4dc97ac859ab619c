"""Whole runs from CSV, each with an empty cache, against a bare parse of the same files.

usage: python benchmarks/runs.py DATA    (the Kaggle directory, or one of its size)
"""

import sys
from pathlib import Path

from timing import BENCH, PARSE_SCRIPT, enter_empty_workspace, make_python_command, measure_command, print_measurement

RUNS = ("--horizon 3", "--model lightgbm", "--model scenario")


def main(data: Path) -> None:
    parse = measure_command(make_python_command(PARSE_SCRIPT, data))
    print_measurement("bare parse", parse)
    for arguments in RUNS:
        with enter_empty_workspace():
            print_measurement(
                f"bench run droughted {arguments}",
                measure_command([*BENCH, "run", "droughted", "--data", data, *arguments.split()]),
                parse,
            )


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
