"""Common file layouts of drought and weather data, read through `bench tasks new`."""

from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from helpers import make_inputs, run_command

import bench
from bench import BenchError
from bench.data.dates import to_day
from bench.protocol.dataset import Dataset
from bench.protocol.drafting import draft_task
from bench.protocol.folds import make_fixed_fold
from bench.protocol.task import load_task

RANDOM = np.random.default_rng(0)
DAYS = pl.date_range(date(2017, 1, 3), date(2019, 12, 24), eager=True)
WEATHER = pl.DataFrame({"fips": 1001, "date": DAYS}).with_columns(
    PRCP=(RANDOM.exponential(6, len(DAYS)) * (RANDOM.random(len(DAYS)) < 0.4)).round(1),
    TAVG=RANDOM.normal(14, 8, len(DAYS)).round(1),
)
OBSERVATIONS = pl.DataFrame({"fips": 1001, "date": DAYS[::7]}).with_columns(
    score=np.abs(np.cumsum(RANDOM.normal(0, 0.3, 156))).clip(0, 5).round(2)
)
WIDE_AREAS = OBSERVATIONS.select(
    MapDate="date", **{f"D{level}": (100 * (pl.col("score") - level)).clip(0, 100).round(2) for level in range(5)}
).with_columns(StatisticFormatID=1, **{"None": 100 - pl.col("D0")})
DATE = pl.col("date").dt
PRECIPITATION = pl.col("PRCP")
TEMPERATURE = pl.col("TAVG")


def draft_dataset(directory="mine", columns=(), units=(), ignore=(), **options):
    Path("tasks/c.yaml").unlink(missing_ok=True)
    draft = draft_task("c", Path(directory), Path("tasks/c.yaml"), dict(columns), dict(units), ignore, **options)
    return Dataset.load(load_task("c")), draft.file_descriptions


def write_tables(weather=WEATHER, observations=OBSERVATIONS, **other_tables):
    for name, table in {"weather": weather, "observations": observations, **other_tables}.items():
        if table is not None:
            Path(f"mine/{name}").parent.mkdir(exist_ok=True, parents=True)
            table.write_csv(f"mine/{name}.csv")


def replace_cell(name, value, table=WEATHER):
    return table.with_columns(table[name].cast(pl.String).scatter(10, str(value)))


def assert_expected_weather(panel, tolerance=0):
    assert panel.variables == ["PRCP", "TAVG"]
    np.testing.assert_allclose(panel.weather[:, 0], WEATHER["PRCP", "TAVG"].to_numpy().T, atol=tolerance + 1e-5)


@pytest.mark.parametrize(
    "weather",
    [
        WEATHER.drop("fips"),
        WEATHER.with_columns(YEAR=DATE.year(), MO=DATE.month(), DY=DATE.day()).drop("date"),
        WEATHER.with_columns(year=DATE.year() * 1.0, doy=DATE.ordinal_day() * 1.0).drop("date"),
        WEATHER.with_columns(Year=DATE.year(), month=DATE.month(), LATITUDE=32.5, Long=-99.0, ELEVATION=80),
        WEATHER.rename({"fips": "GEOID", "date": "Time"}),
        WEATHER.with_columns(PRECIPITATION.cast(pl.String).replace("0.0", "T")),
    ],
)
def test_other_weather_layouts_give_the_same_values(weather):
    write_tables(weather)
    assert_expected_weather(draft_dataset()[0].panel)


@pytest.mark.parametrize("sentinel", [-99, -99.9, -999.9, 999.9, 9999, 9999.9, -32768, 1e20, -3.4e38, 9.96921e36, "M"])
@pytest.mark.parametrize("name", ["PRCP", "TAVG", "WIND"])
def test_a_sentinel_value_is_read_as_missing(name, sentinel):
    write_tables(replace_cell(name, sentinel, WEATHER.with_columns(WIND=TEMPERATURE.abs())))
    panel = draft_dataset()[0].panel
    assert np.argwhere(np.isnan(panel.weather)).tolist() == [[panel.variables.index(name), 0, 10]]


def test_a_pressure_of_999_9_and_precipitation_of_99_9_are_not_sentinels():
    write_tables(
        replace_cell("PRCP", 99.9, replace_cell("SLP", 999.9, WEATHER.with_columns(SLP=980 + TEMPERATURE / 2)))
    )
    assert draft_dataset()[0].panel.weather[:2, 0, 10].tolist() == pytest.approx([99.9, 999.9])


@pytest.mark.parametrize(
    ("values", "unit"),
    [
        (PRECIPITATION / 25.4, "inch"),
        (PRECIPITATION * 10, "0.1 mm"),
        (PRECIPITATION * 10, "tenths"),
        (PRECIPITATION / 1000, "m"),
        (PRECIPITATION / 86400, "kg m-2 s-1"),
        (PRECIPITATION / 86400, "mm/s"),
        (PRECIPITATION / 86400, "kg.m-2.s-1"),
        (TEMPERATURE + 273.15, "degK"),
        (TEMPERATURE * 10, "0.1 degree_Celsius"),
        (TEMPERATURE * 1.8 + 32, "degrees_F"),
        (TEMPERATURE * 1.8 + 32, "degF"),
        (TEMPERATURE * 1.8 + 32, "F"),
        (TEMPERATURE + 273.15, "K"),
        (TEMPERATURE * 10, "0.1 degC"),
    ],
)
def test_other_units_are_detected_and_converted(values, unit):
    write_tables(WEATHER.with_columns(values))
    with pytest.raises(BenchError, match=r"fits.*\nState the units"):
        draft_dataset()
    name = values.meta.output_name()
    for key in (name.lower(), {"PRCP": "PRECTOT", "TAVG": "T2M"}[name]):
        assert_expected_weather(draft_dataset(units={key: unit})[0].panel, 1e-3)


def test_accept_skips_the_plausibility_check_and_a_wrong_unit_is_detected():
    write_tables(WEATHER.with_columns(PRECIPITATION / 20))
    with pytest.raises(BenchError, match=r"read as mm.*'inch' fits.*--accept PRCP"):
        draft_dataset(units={"PRECTOT": "mm"})
    assert draft_dataset(accept=["prcp"])[0].panel.weather[0].mean() == pytest.approx(WEATHER["PRCP"].mean() / 20)
    write_tables()
    for units, message in (
        ({"PRCP": "inch"}, "read as inch"),
        ({"T2M": "degF"}, "too low"),
        ({"PRCP": "degF"}, "not a valid unit for PRCP"),
        ({"PRCP": "kg m-2 s-1"}, "'mm' fits"),
        ({"TAVG": "degK"}, "'degC' fits"),
        ({"score": "mm"}, "a column score of weather"),
        ({"PRPC": "mm"}, "a column PRPC"),
    ):
        with pytest.raises(BenchError, match=message):
            draft_dataset(units=units)


def make_long_areas(is_cumulative):
    areas = WIDE_AREAS.unpivot([f"D{level}" for level in range(5)], index="MapDate", variable_name="USDMLevel")
    if not is_cumulative:
        areas = areas.with_columns(pl.col("value") - pl.col("value").shift(-1, fill_value=0).over("MapDate"))
    areas = areas.with_columns(Name=pl.lit("Lane"), StatisticFormatID=1 if is_cumulative else 2)
    return areas.rename({"value": "AreaCurrentPercent"}).filter(pl.col("AreaCurrentPercent") > 0)


@pytest.mark.parametrize(
    "observations",
    [
        *(
            WIDE_AREAS.with_columns(pl.lit("OR").alias(name))
            for name in ("StateAbbreviation", "Name", "AreaOfInterest")
        ),
        WIDE_AREAS.drop("StatisticFormatID").with_columns(DSCI=pl.sum_horizontal("^D\\d$")),
        OBSERVATIONS.select("fips", MapDate="date", DSCI=pl.col("score") * 100),
        make_long_areas(is_cumulative=True),
        make_long_areas(is_cumulative=False),
    ],
)
def test_the_target_is_derived_from_usdm_exports(observations):
    write_tables(None, observations)
    panel = draft_dataset()[0].panel
    assert (len(panel.region_ids), panel.variables) == (1, [])
    np.testing.assert_allclose(panel.observations[0], OBSERVATIONS["score"], atol=1e-4)


def test_a_week_without_rows_has_no_drought_and_category_labels_are_parsed():
    write_tables(None, make_long_areas(is_cumulative=True).filter(pl.col("MapDate") != DAYS[70]))
    assert draft_dataset()[0].panel.observations[0, 10] == 0
    labels = pl.col("score").round().replace_strict(range(6), ["None", "D0", "d1", "D2", "D3", "D4"])
    write_tables(None, OBSERVATIONS.with_columns(labels))
    assert draft_dataset()[0].panel.observations[0].tolist() == OBSERVATIONS["score"].round().to_list()


DAILY = WEATHER.join(OBSERVATIONS, on=["fips", "date"], how="left", maintain_order="left")
TWO_REGIONS = pl.concat([OBSERVATIONS, OBSERVATIONS.with_columns(pl.col("fips") + 2)])
INVALID_TABLES = {
    "weather.csv: .*--column date=obs_date": {"weather": WEATHER.rename({"date": "obs_date"})},
    "weather.csv: it has no date column": {"weather": WEATHER.drop("fips").rename({"date": "obs_date"})},
    "no region column, and there are 2 regions": {"weather": WEATHER.drop("fips"), "observations": TWO_REGIONS},
    "Name the region column": {
        "observations": pl.concat([OBSERVATIONS, OBSERVATIONS.with_columns(score=1.0)]).drop("fips")
    },
    "no region with target values has weather.*coordinates": {"weather": WEATHER.with_columns(fips=pl.lit("USC01"))},
    "not daily, so its publication delay is unknown": {"weather": WEATHER[::7]},
    "row 2: .*The dates are monthly": {
        "observations": OBSERVATIONS.with_columns(DATE.strftime("%Y-%m")).unique("date")
    },
    "The dates are monthly": {"observations": OBSERVATIONS.with_columns(DATE.month_start()).unique("date")},
    "row 12: PRCP is 5000": {"weather": replace_cell("PRCP", 5000)},
    "row 12: PRCP is -3": {"weather": replace_cell("PRCP", -3)},
    "row 12: TAVG is 140": {"weather": replace_cell("TAVG", 140)},
    "row 2: its areas do not add up": {"observations": WIDE_AREAS.with_columns(pl.col("^D\\d|None$") / 100)},
    "not percentages": {"observations": WIDE_AREAS.with_columns(pl.col("^D\\d$") / 100).drop("None")},
    "only one of them leaves prcp empty": {"weather": replace_cell("PRCP", ""), "v1/weather": WEATHER},
    "only one of them leaves score empty": {
        "observations": replace_cell("score", "", OBSERVATIONS),
        "first": OBSERVATIONS,
    },
}


@pytest.mark.parametrize("message", INVALID_TABLES)
def test_a_file_that_cannot_be_used_is_an_error(message):
    write_tables(**INVALID_TABLES[message])
    with pytest.raises(BenchError, match=message):
        draft_dataset()
    assert not Path("tasks/c.yaml").exists()


@pytest.mark.parametrize(
    "leak",
    [
        pl.col("score").interpolate(),
        pl.col("score").interpolate().round(2) * 20,
        pl.col("score").backward_fill(),
        pl.col("score").forward_fill().shift(-21),
    ],
)
def test_a_column_with_target_leakage_is_rejected(leak):
    write_tables(DAILY.with_columns(filled=leak), None)
    with pytest.raises(BenchError, match=r"target leakage: column 'FILLED' explains (8\d|9\d|100)% .*limit 80%"):
        draft_dataset()
    assert_expected_weather(draft_dataset(ignore=["Filled"])[0].panel)
    write_tables(DAILY.with_columns(filled=pl.col("score").forward_fill()), None)
    assert "FILLED" in draft_dataset()[0].panel.variables


def test_every_file_is_classified_and_copies_are_excluded():
    copies = dict.fromkeys(["backup/weather", "weather - Copy", "old/weather"], WEATHER)
    write_tables(replace_cell("PRCP", "").rename({"date": "Obs_Date"}), **copies)
    Path("mine/README.txt").write_text("Our data")
    Path("mine/soils.xls").touch()
    process = run_command("tasks", "new", "c", "--data", "mine", "--column", "DATE=OBS_DATE")
    assert process.returncode == 1
    assert "soils.xls: .xls files are not read" in process.stderr
    dataset, descriptions = draft_dataset(columns={"DATE": "OBS_DATE"}, ignore=["soils.xls"])
    assert descriptions == {
        **{f"{name}.csv": "nothing: it is a copy" for name in copies},
        "README.txt": "nothing: it is not a table",
        "observations.csv": "target by fips",
        "soils.xls": "nothing: --ignore names it",
        "weather.csv": "weather by fips",
    }
    pattern_dataset = Dataset.load(load_task("c", {"source.tables": "*.csv"}))
    assert np.isnan(dataset.panel.weather[0, 0, 10])
    assert pattern_dataset.panel.fingerprint == dataset.panel.fingerprint


def test_errors_mention_a_non_utf8_header_and_an_unread_sheet():
    import xlsxwriter

    write_tables()
    Path("mine/more.csv").write_bytes("fips,date,Température\n1001,2017-01-03,4\n".encode("cp1252"))
    with pytest.raises(BenchError, match="header is not UTF-8"):
        draft_dataset()
    with xlsxwriter.Workbook("book.xlsx") as workbook:
        workbook.add_worksheet().write(0, 0, "About")
        OBSERVATIONS.write_excel(workbook, "observations")
    with pytest.raises(BenchError, match="only the first visible sheet is read"):
        draft_dataset("book.xlsx")


def test_a_run_stops_when_a_period_lacks_its_weather_and_counts_dropped_samples():
    write_tables(observations=replace_cell("score", "", OBSERVATIONS.reverse()))
    draft_dataset()
    write_tables(WEATHER.filter(DATE.year() < 2019), observations=None)
    with pytest.raises(BenchError, match="PRCP reaches 0% of the samples in the test period"):
        bench.run("c", models="persistence")
    write_tables(observations=None)
    assert "; 7 dropped for a missing" in run_command("sweep", write_sweep("c"), "--dry-run").stderr


def write_sweep(task):
    Path("sweep.yaml").write_text(f"tasks: {task}\nmodels: persistence")
    return "sweep.yaml"


@pytest.mark.parametrize(
    "directory", ["state-export", "dsci-export", "row-per-level", "power-point-download", "year-and-day", "gap-code"]
)
def test_valid_example_directories_load(shared, directory):
    panel = draft_dataset(shared / "data/ordinary" / directory)[0].panel
    assert (panel.first_observation_day, len(panel.region_ids)) == (to_day(date(2017, 1, 3)), 1)
    assert [*panel.observations[0, :2], panel.observations.sum() / 156] == pytest.approx([2, 2.22, 2.115], abs=1e-3)
    assert panel.weather[:, 0, 0].tolist() == ([] if "export" in directory or "level" in directory else [7, 4])
    assert set(panel.missing_fractions.values()) == ({0, 0.1} if directory == "gap-code" else {0})


@pytest.mark.parametrize(
    ("directory", "units", "feature", "mean"),
    [
        ("gap-code", {}, "warmth_14d", 15.5),
        ("inches-and-fahrenheit", {"PRECTOT": "inch", "T2M": "degF"}, "rain_30d", 67),
    ],
)
def test_example_directories_give_the_expected_features(shared, directory, units, feature, mean):
    dataset, _ = draft_dataset(shared / "data/ordinary" / directory, units=units)
    inputs = make_inputs(make_fixed_fold(dataset), list(dataset.samples.values()))
    assert np.nanmean(np.concatenate([period_inputs.features([feature]) for period_inputs in inputs])) == pytest.approx(
        mean, rel=0.1
    )


@pytest.mark.parametrize(
    ("directory", "message"),
    [
        ("inches-and-fahrenheit", "source.units"),
        ("stations-without-places", "need coordinates"),
        ("weekly-weather", "publication delay"),
        ("monthly-means", "must be weekly"),
    ],
)
def test_invalid_example_directories_are_rejected(shared, directory, message):
    with pytest.raises(BenchError, match=message):
        draft_dataset(shared / "data/ordinary" / directory)
