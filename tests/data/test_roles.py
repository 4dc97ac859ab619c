"""Column roles, units and dates: what `bench tasks new` infers, and that a run follows the task file."""

import shlex
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from helpers import make_inputs, run_command

from bench import BenchError
from bench.data.dates import to_day
from bench.data.variables import infer_role, parse_unit
from bench.protocol.dataset import Dataset
from bench.protocol.drafting import draft_task
from bench.protocol.folds import make_fixed_fold
from bench.protocol.task import load_task

RANDOM = np.random.default_rng(3)
DAYS = pl.date_range(date(2015, 1, 6), date(2018, 12, 25), eager=True)
MONTHS = pl.date_range(date(2014, 1, 1), date(2018, 12, 1), "1mo", eager=True)
WEATHER = pl.DataFrame({"date": DAYS}).with_columns(
    PRCP=(RANDOM.exponential(6, len(DAYS)) * (RANDOM.random(len(DAYS)) < 0.4)).round(1),
    TMAX=RANDOM.normal(20, 7, len(DAYS)).round(1),
)
WEATHER = WEATHER.with_columns(TMIN=(pl.col("TMAX") - 10).round(1))
OBSERVATIONS = pl.DataFrame({"region": "Valley", "date": DAYS[::7]}).with_columns(
    score=np.abs(np.cumsum(RANDOM.normal(0, 0.3, 208))).clip(0, 5).round(2)
)
TASK_PATH = Path("tasks/c.yaml")
ROW_INDEX = pl.int_range(pl.len())


def write_tables(weather=WEATHER, observations=OBSERVATIONS, **other_tables):
    Path("mine").mkdir(exist_ok=True)
    for name, table in {"weather": weather, "observations": observations, **other_tables}.items():
        if table is not None:
            table.write_csv(f"mine/{name}.csv")


def load_dataset(overrides=None):
    return Dataset.load(load_task("c", overrides))


def draft_dataset(columns=(), units=(), ignore=(), **options):
    TASK_PATH.unlink(missing_ok=True)
    draft_task("c", Path("mine"), TASK_PATH, dict(columns), dict(units), ignore, **options)
    return load_dataset()


def edit_task(old, new):
    assert old in TASK_PATH.read_text()
    TASK_PATH.write_text(TASK_PATH.read_text().replace(old, new))


def compute_feature(dataset, name):
    (inputs,) = make_inputs(make_fixed_fold(dataset), [dataset.samples["train"]])
    return np.asarray(inputs.features([name]))


def assert_weather(panel, names=("PRCP", "TMAX", "TMIN")):
    assert sorted(names) == panel.variables
    actual = np.array([panel.get_layer(name)[0] for name in names])
    np.testing.assert_allclose(actual, WEATHER.drop("date").to_numpy().T, atol=1e-3)


@pytest.mark.parametrize(
    ("header", "role", "unit"),
    [
        ("Precip [in]", "precipitation", "in"),
        ("Total Precip (mm)", "precipitation", "mm"),
        ("Precip \uff08in\uff09", "precipitation", "in"),
        ("rain_inches", "precipitation", "inches"),
        ("temperature_2m_mean (°F)", "temperature", "°F"),
        ("Max Temp (°C)", "max-temperature", "°C"),
        ("MinTemp", "min-temperature", None),
        ("tmin_f", "min-temperature", "f"),
        ("tmmx", "max-temperature", None),
        *((header, None, None) for header in ("RR", "T", "T2M_RANGE", "T2MDEW", "TS", "soil_temp", "precip_hours")),
    ],
)
def test_role_and_unit_are_inferred_from_the_header(header, role, unit):
    assert (infer_role(header), parse_unit(header)) == (role, unit)


def test_units_in_names_are_used():
    converted = {"Precip [in]": pl.col("PRCP") / 25.4, "tmax_f": pl.col("TMAX") * 1.8 + 32}
    write_tables(WEATHER.select("date", "TMIN", **converted))
    assert_weather(draft_dataset().panel, ["PRECIP", "TMAX_F", "TMIN"])


def test_one_error_gives_options_that_a_shell_accepts_and_the_roles_are_printed():
    write_tables(WEATHER.select("date", pl.exclude("date") * 10).rename({"TMAX": "Max Temp"}))
    arguments = ["tasks", "new", "c", "--data", "mine"]
    error = run_command(*arguments, "--ignore", "WIND").stderr
    assert "has a column WIND" in error
    options = shlex.split(error.partition("or with:")[2])
    assert options == ["--unit", "PRCP=0.1 mm", "--unit", "Max Temp=0.1 degC", "--unit", "TMIN=0.1 degC"]
    output = " ".join(run_command(*arguments, *options).stdout.split())
    typical = f"mean {WEATHER['PRCP'].mean():.4g} mm a day"
    assert f"PRCP precipitation 0.1 mm {typical}" in output
    assert "region_scheme: other" in output
    assert f"PRCP: {{role: precipitation, unit: 0.1 mm}}  # {typical}" in TASK_PATH.read_text()


def test_unrecognised_weather_needs_a_role():
    write_tables(WEATHER.rename({"PRCP": "RR"}))
    with pytest.raises(BenchError, match=r"no column is recognised as precipitation.*--role RR=precipitation"):
        draft_dataset()
    for options in ({"roles": {"rr": "precipitation"}}, {"columns": {"PRECTOT": "RR"}}):
        assert_weather(draft_dataset(**options).panel, ["PRECTOT", "TMAX", "TMIN"])
    assert "RR" in draft_dataset(roles={"RR": "weather"}).panel.variables
    for options in ({"units": {"PRECTOT": "inch"}}, {"roles": {"XX": "ignored"}}, {"accept": ["XX"]}):
        with pytest.raises(BenchError, match=r"has a column (PRECTOT|XX)"):
            draft_dataset(**{**options, "roles": {"RR": "weather", **options.get("roles", {})}})


def test_a_run_follows_the_task_file():
    write_tables()
    original_panel = draft_dataset().panel
    edit_task("precipitation, unit: mm", "precipitation, unit: 0.5 mm")
    np.testing.assert_allclose(load_dataset().panel.get_layer("PRCP"), original_panel.get_layer("PRCP") / 2, atol=1e-4)
    assert load_dataset({"source.units": {"PRECTOT": "mm"}}).panel.fingerprint == original_panel.fingerprint
    edit_task("role: precipitation", "role: weather")
    edit_task("role: max-temperature", "role: temperature")
    edit_task("role: min-temperature", "role: ignored")
    assert load_dataset().panel.variables == ["PRCP_OTHER", "T2M"]
    edit_task("PRCP: {role: weather, unit: 0.5 mm}", "PRCP: {role: covariate}")
    with pytest.raises(BenchError, match="Give the file a delay"):
        load_dataset()
    panel = load_dataset({"source.covariates": {"weather.csv": {"delay": 3}}}).panel
    assert (panel.weather_variables, panel.covariates) == (["T2M"], ["PRCP"])
    edit_task("PRCP: {role: covariate}", "PRPC: {role: weather}")
    with pytest.raises(BenchError, match="it has no column PRPC"):
        load_dataset()


def test_a_task_file_without_roles_loads():
    write_tables(WEATHER.with_columns(pl.col("PRCP") / 25.4, flag=1).rename({"PRCP": "RR", "date": "obs"}))
    TASK_PATH.parent.mkdir(exist_ok=True)
    TASK_PATH.write_text(
        "source: {path: ../mine, tables: '*.csv', columns: {PRECTOT: RR, date: obs}, units: {rr: inch}, ignore: flag}\n"
        "periods: {train: [2015-01-06, 2016-12-31], validation: [2017-01-01, 2017-12-31],"
        " test: [2018-01-01, 2018-12-25]}"
    )
    assert_weather(load_dataset().panel, ["PRECTOT", "TMAX", "TMIN"])


def test_forecast_columns_have_roles_and_file_names_may_have_brackets():
    forecasts = WEATHER.select(
        issue_date=pl.col("date") - timedelta(2), valid_date="date", rain_in=pl.col("PRCP") / 25.4
    )
    write_tables(None, OBSERVATIONS.rename({"score": "Level"}), **{"weather [mm]": WEATHER, "forecasts": forecasts})
    panel = draft_dataset(columns={"score": "Level"}).panel
    assert_weather(panel)
    np.testing.assert_allclose(panel.forecasts.values[:, 0, 0, 1], WEATHER["PRCP"], atol=1e-3)
    assert "issue_date: {role: issue-date}" in TASK_PATH.read_text()


def test_a_desert_needs_no_option():
    write_tables(WEATHER.with_columns(pl.col("PRCP") * (ROW_INDEX % 12 == 0)))
    assert draft_dataset().panel.get_layer("PRCP").mean() < 0.4


@pytest.mark.parametrize(
    "date_format", ["%Y-%m", "%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%Y%m%d", "%FT00:00Z", "%Y-%m-15"]
)
def test_a_monthly_covariate_is_known_after_its_month(date_format):
    dates = MONTHS.cast(pl.Datetime).dt.strftime(date_format)
    write_tables(None, index=pl.DataFrame({"date": dates, "ONI": MONTHS.dt.month()}))
    panel = draft_dataset(delays={"index.csv": "10d"}).panel
    day_index = to_day(date(2017, 8, 10)) - panel.first_day
    assert panel.get_layer("ONI")[0, day_index - 1 : day_index + 1].tolist() == [6, 7]


def test_covariates_are_checked_for_target_leakage():
    smoothed = pl.col("score").ewm_mean(alpha=0.5) + RANDOM.normal(0, 0.1, len(OBSERVATIONS))
    write_tables(None, soil=OBSERVATIONS.select("date", SM=0.5 - smoothed / 12, LAST=pl.col("score")))
    assert draft_dataset(delays={"soil.csv": "0d"}).panel.covariates == ["LAST", "SM"]
    write_tables(None, soil=OBSERVATIONS.select("date", SM=pl.col("score").shift(-3)))
    with pytest.raises(BenchError, match=r"target leakage: column 'SM' .* at horizon 2 "):
        draft_dataset(delays={"soil.csv": "7d"})
    assert draft_dataset(delays={"soil.csv": "21d"}).panel.covariates == ["SM"]


@pytest.mark.parametrize("zone", ["Europe/Athens", "Pacific/Auckland", "Asia/Kolkata", "America/Denver"])
def test_local_midnight_in_utc_never_moves_a_day(zone):
    local = WEATHER.with_columns(pl.col("date").cast(pl.Datetime).dt.replace_time_zone(zone))
    write_tables(local)
    assert_weather(draft_dataset().panel)
    write_tables(local.with_columns(pl.col("date").dt.convert_time_zone("UTC")))
    if zone.startswith("America"):
        assert_weather(draft_dataset().panel)
    else:
        with pytest.raises(BenchError, match="Write local dates"):
            draft_dataset()


@pytest.mark.parametrize("is_present", [pl.col("date").dt.year() > 2016, pl.col("date").dt.year() == 2015, False])
def test_the_extremes_fill_a_missing_mean_temperature(is_present):
    write_tables()
    expected = compute_feature(draft_dataset(), "spei_30d")
    write_tables(WEATHER.with_columns(TAVG=pl.when(is_present).then(pl.col("TMAX") - 5)))
    dataset = draft_dataset()
    dataset.require_samples()
    np.testing.assert_allclose(compute_feature(dataset, "spei_30d"), expected, atol=1e-3)


def test_event_flags_are_ignored_in_one_step():
    flags = {"WT01": pl.when(ROW_INDEX % 5 < 3).then(1), "DAPR": pl.when(ROW_INDEX % 40 == 0).then(ROW_INDEX % 3)}
    write_tables(WEATHER.with_columns(**flags, EMPTY=None, PRCP_ATTRIBUTES=pl.lit(",,7,0700"), Q=pl.lit(",,7,0700")))
    assert_weather(draft_dataset().panel)


def test_periods_span_the_overlap_of_target_and_weather():
    write_tables(WEATHER.filter(pl.col("date").is_between(date(2015, 6, 1), date(2017, 6, 30))))
    dataset = draft_dataset()
    dataset.require_samples()
    assert (dataset.task.periods.train[0], dataset.task.periods.test[1]) == (date(2015, 6, 1), date(2017, 6, 30))


def test_one_station_serves_the_only_region():
    write_tables(WEATHER.with_columns(STATION=pl.lit("S1"), NAME=pl.lit("FIELD")))
    assert_weather(draft_dataset().panel)
    write_tables(None, OBSERVATIONS.drop("region").with_columns(fips=1001))
    with pytest.raises(BenchError, match="need coordinates"):
        draft_dataset()
    assert_weather(draft_dataset(ignore=["station"]).panel)


@pytest.mark.parametrize(
    ("header", "region_id", "options", "expected"),
    [
        ("county_fips", 1003, {}, "01003"),
        ("GEOID", 1003, {}, "01003"),
        ("HUC", 1003, {}, "1003"),
        ("fips", 3001, {}, "3001"),
        ("fips", 1003, {"region_scheme": "other"}, "1003"),
        ("id", 1003, {"region_scheme": "us-counties"}, "01003"),
    ],
)
def test_regions_are_counties_only_if_the_file_or_an_option_says_so(header, region_id, options, expected):
    write_tables(None, OBSERVATIONS.drop("region").with_columns(pl.lit(region_id).alias(header)))
    panel = draft_dataset(**options).panel
    assert (panel.region_ids, panel.has_us_counties) == ([expected], expected.startswith("0"))


def test_coordinates_outside_the_us_rule_out_counties():
    static = pl.DataFrame({"fips": 1003, "lat": 48.0, "lon": 2.0})
    write_tables(None, OBSERVATIONS.drop("region").with_columns(fips=1003), static=static)
    assert not draft_dataset().panel.has_us_counties


def test_a_region_whose_category_rows_end_early_is_missing_afterwards():
    rows = OBSERVATIONS.select("date", USDMLevel=pl.lit("D0"), AreaCurrentPercent=50, StatisticFormatID=1)
    write_tables(None, pl.concat([rows.with_columns(fips=1001), rows[[5, 7]].with_columns(fips=1003)]))
    observations = draft_dataset().panel.observations[1]
    assert observations[5:8].tolist() == [0.5, 0, 0.5]
    assert np.isnan(observations).sum() == 205


def test_the_release_date_of_an_export_is_its_date():
    areas = {"None": 60, "D0": 0, "D1": 40, "D2": 0, "D3": 0, "D4": 0, "StatisticFormatID": 2}
    dates = pl.col("date").dt
    write_tables(
        None, OBSERVATIONS.select(ReleaseDate=dates.strftime("%Y%m%d"), ValidStart=dates.strftime("%D"), **areas)
    )
    np.testing.assert_allclose(draft_dataset().panel.observations[0], [0.8] * 208)


HOURS = pl.datetime_range(date(2017, 1, 1), date(2017, 1, 9), "1h", eager=True)
INVALID_TABLES = {
    "rows are hourly": {"weather": pl.DataFrame({"time": HOURS, "precipitation (mm)": 0.1})},
    "several a day": {"weather": pl.DataFrame({"date": HOURS.dt.date(), "HR": HOURS.dt.hour(), "T2M": 3})},
    "column per season or month .Jan, Feb.*row per date": {"index": pl.DataFrame({"Year": 2016, "Jan": 1, "Feb": 2})},
    "weather.csv: it has a header and no rows": {"weather": WEATHER.clear()},
    "unlike a USDM score": {"observations": OBSERVATIONS.with_columns(pl.col("score") / 11 + 0.05)},
    "(?s)3 problems.*a.csv.*b.csv.*TMAX is too high": {
        "a": WEATHER.rename({"date": "x"}),
        "b": WEATHER.rename({"date": "y"}),
        "weather": WEATHER.with_columns(pl.col("TMAX") + 273),
    },
}


@pytest.mark.parametrize("message", INVALID_TABLES)
def test_invalid_tables_raise_a_specific_error(message):
    write_tables(**INVALID_TABLES[message])
    with pytest.raises(BenchError, match=message):
        draft_dataset()


def test_low_target_values_pass_with_zeros_or_when_accepted():
    write_tables(None, OBSERVATIONS.with_columns((pl.col("score") - pl.col("score").median()).clip(0, 0.9)))
    draft_dataset()
    write_tables(None, OBSERVATIONS.with_columns(pl.col("score") / 11 + 0.05))
    draft_dataset(accept=["score"])


def test_hidden_sheets_and_binary_and_list_columns_are_skipped():
    write_tables(None)
    with xlsxwriter.Workbook("mine/weather.xlsx") as workbook:
        WEATHER.with_columns(pl.col("PRCP") * 2).write_excel(workbook, "old")
        WEATHER.write_excel(workbook, "new")
        workbook.get_worksheet_by_name("new").activate()
        workbook.get_worksheet_by_name("old").hide()
    assert_weather(draft_dataset().panel)
    Path("mine/weather.xlsx").unlink()
    WEATHER.with_columns(geometry=pl.lit(b"\xff\x01"), tags=pl.lit([1, 2])).write_parquet("mine/weather.parquet")
    assert_weather(draft_dataset().panel)
