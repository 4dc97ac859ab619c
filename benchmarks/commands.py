"""Every command and its Python equivalent, from a cached panel. Prints one Markdown table.

usage: python benchmarks/commands.py TASK=DATA...    (such as droughted=demo uscrn=DIRECTORY)
"""

import shutil
import sys
from collections import defaultdict
from pathlib import Path

import polars as pl
from timing import BENCH, enter_empty_workspace, make_python_command, measure_command

from bench.data.loading import DEMO

# Quick models, so that the harness is timed and not a learner.
SWEEP = "tasks: {task}\nmodels: [persistence, climatology, transition]\ntargets: regression\n"
WEEK = "--horizon 3 --target regression", "horizon=3, target='regression'"
# A command, and the Python call that does the same. These are given the data, and start with no results.
WITH_DATA = {
    "data prepare {task}": "prepare(task, data=data)",
    "export {task} --out export --no-windows": "export(task, 'export', data=data, windows=False)",
    "score {task} filled.csv --name mine": "score(task, 'filled.csv', name='mine', data=data)",
    f"run {{task}} --model ridge {WEEK[0]}": f"run(task, data=data, models='ridge', {WEEK[1]})",
    f"backtest {{task}} --model transition --years 2018 {WEEK[0]}": (
        f"backtest(task, data=data, models='transition', years=[2018], {WEEK[1]})"
    ),
    "forecast {task} --model transition --out outlook": "forecast(task, data=data, model='transition', out='outlook')",
    "sweep baselines.yaml": "sweep('baselines.yaml', data=data)",
}
WITH_RESULTS = {
    "leaderboard": "leaderboard()",
    "compare {task} persistence transition": "compare(task, 'persistence', 'transition')",
    "report": "write_report(out='report')",
    "reproduce {result}": "reproduce(result)",
    "status": None,
    "sync": None,
}


def time_commands(task: str, data: str) -> dict[str, str]:
    """Return, by command, the seconds through the command line, and through Python."""
    Path("baselines.yaml").write_text(SWEEP.format(task=task))
    measure_command([*BENCH, "run", task, "--data", data, "--model", "ridge", *WEEK[0].split()])  # fills the caches
    timings = {}
    for arguments, call in (WITH_DATA | WITH_RESULTS).items():
        result = min(Path("results").glob("*/transition-*-h3-*"), default="")
        variants = [
            [
                *BENCH,
                *arguments.format(task=task, result=result).split(),
                *(["--data", data] if arguments in WITH_DATA else []),
            ]
        ]
        if call:
            variants.append(
                make_python_command(
                    f"import bench, sys; _, task, data, result = sys.argv; bench.{call}", task, data, result
                )
            )
        measurements = []
        for variant in variants:
            if arguments in WITH_DATA:
                shutil.rmtree("results", ignore_errors=True)
            measurements.append(f"{measure_command(variant).seconds:.1f}")
        timings[arguments.split(" --")[0].split(" {")[0].removesuffix(" baselines.yaml")] = " / ".join(measurements)
        if arguments.startswith("export"):
            pl.read_csv("export/submission.csv").with_columns(forecast=1.25).write_csv("filled.csv")
    baseline = measure_command(make_python_command("import numpy, polars"))
    return timings | {"importing NumPy and Polars (the baseline)": f"{baseline.seconds:.2f}"}


def main(pairs: list[str]) -> None:
    tasks = dict(pair.split("=", 1) for pair in pairs)
    rows = defaultdict(list)
    for task, data in tasks.items():
        data = data if data == DEMO else str(Path(data).resolve())
        with enter_empty_workspace():
            for name, cell in time_commands(task, data).items():
                rows[name].append(cell)
    print(f"| Command | {' | '.join(f'`{task}`' for task in tasks)} |\n|---|{'---:|' * len(tasks)}")
    for name, cells in rows.items():
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main(sys.argv[1:])
