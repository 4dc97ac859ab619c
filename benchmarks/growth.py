"""How building a panel grows with the number of counties: a tenth of a data set, all of it, and ten times it.

usage: python benchmarks/growth.py DATA    (the Kaggle directory, or one of its size; needs 60 GB of disk)
"""

import sys
from pathlib import Path

import polars as pl
from timing import BENCH, enter_empty_workspace, measure_command, print_measurement


def write_copies(data: Path, copies: float) -> None:
    """As Parquet, under new county numbers."""
    rows = pl.scan_csv(list(data.rglob("*timeseries*.csv")), schema_overrides={"score": pl.Float64})
    soil = pl.read_csv(data / "soil_data.csv")
    if copies < 1:
        rows = rows.filter(pl.col("fips") <= soil["fips"].quantile(copies))
    Path("data").mkdir()
    rows.cast({pl.Float64: pl.Float32}).sink_parquet("one.parquet", compression="lz4")
    shifts = [pl.col("fips") + 100_000 * copy for copy in range(max(int(copies), 1))]
    for number, shift in enumerate(shifts):
        pl.scan_parquet("one.parquet").with_columns(shift).sink_parquet(
            f"data/timeseries{number}.parquet", compression="lz4"
        )
    pl.concat(soil.with_columns(shift) for shift in shifts).write_csv("data/soil_data.csv")


def main(data: Path) -> None:
    previous = None
    for copies in (0.1, 1, 10):
        with enter_empty_workspace():
            write_copies(data, copies)
            measurement = measure_command([*BENCH, "data", "prepare", "droughted", "--data", "data"])
        print_measurement(f"bench data prepare, {copies} times the counties", measurement, previous)
        previous = measurement


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
