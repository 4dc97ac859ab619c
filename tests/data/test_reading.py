"""Parsing table files into a panel: formats, malformed input and the cache."""

import gzip
import io
import json
import zipfile
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import numpy as np
import polars as pl
import pytest
from helpers import make_clean_rows, to_csv, write_and_load_panel
from hypothesis import given
from hypothesis import strategies as st

import bench
from bench import BenchError
from bench.data.builders import panel_writer
from bench.data.loading import load_panel
from bench.data.readers import delimited, series, tables
from bench.data.source import Source

ROWS = make_clean_rows()


def transform_column(column_index, transform, rows=ROWS):
    return [
        rows[0],
        *([*row[:column_index], transform(row[column_index]), *row[column_index + 1 :]] for row in rows[1:]),
    ]


def format_dates(date_format):
    return transform_column(1, lambda text: date_format.format(date.fromisoformat(text)))


def replace_cell(row_number, column_index, text):
    rows = [list(row) for row in ROWS]
    rows[row_number - 1][column_index] = text
    return to_csv(rows)


def serialize_rows(suffix):
    content = to_csv(ROWS).encode()
    if suffix == "csv.gz":
        return gzip.compress(content)
    frame = pl.read_csv(content, try_parse_dates=True)
    buffer = io.BytesIO()
    if suffix == "xlsx":
        frame.write_excel(buffer)
    else:
        frame.write_parquet(buffer)
    return buffer.getvalue()


EQUIVALENT_FILES = {
    "semicolons and decimal commas": to_csv(ROWS, ";").replace(".", ","),
    "tabs": to_csv(ROWS, "\t"),
    "byte-order mark and Windows line ends": "\ufeff" + to_csv(ROWS, end="\r\n"),
    "old Mac line ends": to_csv(ROWS, end="\r"),
    "headers in another case": to_csv([[" FIPS", "Date ", "prectot", "t2m", "Score"], *ROWS[1:]]),
    "title": 'Drought data, "final"\n\n' + to_csv(ROWS),
    "blank rows": to_csv([*ROWS[:5], [], [""] * 5, *ROWS[5:], [], []]),
    "column order": to_csv([row[::-1] for row in ROWS]),
    "index": to_csv([[str(index) if index else "", *row] for index, row in enumerate(ROWS)]),
    "text column": to_csv([[*row, "Lane County" if index else "name"] for index, row in enumerate(ROWS)]),
    "fips with thousands marks": to_csv(transform_column(0, lambda text: f'"{int(text):,}"')),
    "float fips": to_csv(transform_column(0, lambda text: f"{text}.0")),
    "slashes": to_csv(format_dates("{0.year}/{0.month}/{0.day}")),
    "day first": to_csv(format_dates("{:%d/%m/%Y}")),
    "month first": to_csv(format_dates("{0.month}/{0.day}/{0.year} 0:00")),
    "month names": to_csv(format_dates("{:%d-%b-%Y}")),
    "NA": to_csv(transform_column(4, lambda text: text or "NA")),
    "fill values": to_csv(transform_column(4, lambda text: text or "-999")),
    "long fill values": to_csv(transform_column(4, lambda text: text or "-9999.0")),
    "quotes": to_csv([[f'"{text}"' for text in row] for row in ROWS]),
    "trailing spaces": to_csv(ROWS, " ,"),
    "spaces": to_csv(ROWS, ", "),
    "equal duplicates": to_csv([*ROWS, *ROWS[1:9]]),
    "no last line end": to_csv(ROWS).rstrip("\n"),
}


@pytest.fixture
def reference_panel(tmp_path):
    return write_and_load_panel(tmp_path / "clean", to_csv(ROWS))


def test_values_are_stored_at_their_region_and_day(reference_panel):
    for region_id, day, precipitation, temperature, observed in ROWS[1:]:
        region_index = reference_panel.region_ids.index(region_id)
        offset = (date.fromisoformat(day) - date(2019, 1, 7)).days
        assert (
            reference_panel.weather[:, region_index, offset].tolist()
            == np.float32([precipitation, temperature]).tolist()
        )
        assert not observed or reference_panel.observations[region_index, offset // 7] == np.float32(observed)


@pytest.mark.parametrize("name", EQUIVALENT_FILES)
def test_a_resaved_file_gives_the_same_panel(name, reference_panel, tmp_path):
    assert write_and_load_panel(tmp_path / "other", EQUIVALENT_FILES[name]).fingerprint == reference_panel.fingerprint


@pytest.mark.parametrize("suffix", ["csv.gz", "parquet", "xlsx"])
def test_other_formats_give_the_same_panel(suffix, reference_panel, tmp_path):
    content = serialize_rows(suffix)
    assert (
        write_and_load_panel(tmp_path / "other", content, f"timeseries.{suffix}").fingerprint
        == reference_panel.fingerprint
    )


@given(
    st.permutations(ROWS[1:]), st.sets(st.integers(1, 88), max_size=30), st.sampled_from(",;\t|"), st.integers(3, 100)
)
def test_order_batches_and_missing_rows_never_shift_a_value(
    tmp_path_factory, monkeypatch, reference_panel, rows, removed_indexes, separator, batch_rows
):
    monkeypatch.setattr(tables, "BATCH_ROWS", batch_rows)
    monkeypatch.setattr(series, "MEMORY_LIMIT_BYTES", 500)
    removed_rows = [ROWS[index + 1] for index in removed_indexes]
    panel = write_and_load_panel(
        tmp_path_factory.mktemp("any"), to_csv([ROWS[0], *(row for row in rows if row not in removed_rows)], separator)
    )
    expected = reference_panel.weather.copy()
    for index in removed_indexes:
        expected[:, index // 45, index % 45] = np.nan
    np.testing.assert_array_equal(panel.weather, expected)
    assert panel.missing_fractions["T2M"] == pytest.approx(len(removed_indexes) / 90)


def test_text_late_in_a_large_file_loses_no_row(tmp_path):
    rows = make_clean_rows(range(1, 401), 700)
    expected_panel = write_and_load_panel(tmp_path / "fine", to_csv(rows), static=None)
    rows[-3][4] = "NA"
    assert write_and_load_panel(tmp_path / "late", to_csv(rows), static=None).fingerprint == expected_panel.fingerprint


INVALID_FILES = {
    "row 92: fips 1001 on 2019-01-07 has an earlier row with another prectot": to_csv(
        [*ROWS, ["1001", "2019-01-07", "9", "", ""]]
    ),
    "row 2: date '07/01/2019' is ambiguous": to_csv(format_dates("{:%d/%m/%Y}")[:5]),
    "row 6: prectot is 'some'": replace_cell(6, 2, "some"),
    "row 2: prectot is '.* mm'": to_csv(transform_column(2, lambda text: f"{text} mm")),
    "row 3: score is 'None'": replace_cell(3, 4, "None"),
    "row 6: it has 4 fields": to_csv([*ROWS[:5], ROWS[5][:2] + ROWS[5][3:], *ROWS[6:]]),
    "row 2: fips 'M.hl' is not UTF-8": replace_cell(2, 0, "Mühl").encode("cp1252"),
    "row 8: date '/1/2019' is not a date": replace_cell(8, 1, "/1/2019"),
    "row 91: t2m is '45.12'": to_csv(ROWS[:-1], ";").replace(".", ",") + "41003;2019-02-20;1;45.12;",
    "row 6: t2m is infinite": replace_cell(6, 3, "inf"),
    "row 3: the score is 7": replace_cell(3, 4, "7"),
    "row 3: score is 'D2'": replace_cell(3, 4, "D2"),
    "row 4: there is a score on a Wednesday": replace_cell(4, 4, "1"),
    "interpolated days leak": to_csv(transform_column(4, lambda text: text or "1")),
    "truncated in its last row": to_csv(ROWS)[:-9],
    "row 7: region 9 has no row in .*soil_data.csv": replace_cell(7, 0, "9"),
    "row 8: date '2202-01-13' lies far": replace_cell(8, 1, "2202-01-13"),
    "row 8: date '1919-01-13' lies far": replace_cell(8, 1, "1919-01-13"),
    "row 8: date '2019-02-30' is not a date": replace_cell(8, 1, "2019-02-30"),
    "row 2: date '1/7/19' has a two-digit year": to_csv(format_dates("{0.month}/{0.day}/{0:%y}")),
    "row 8: there is no date": replace_cell(8, 1, ""),
    "row 8: it has 6 fields": replace_cell(8, 2, "1,5"),
    "no header row names the columns date": "a,b\n1,2\n",
    "no header row": "",
    "two columns are named t2m": to_csv(ROWS).replace("PRECTOT", "t2m"),
    "not UTF-8": to_csv(ROWS).encode("utf-16"),
    "a header and no rows": to_csv(ROWS[:1]),
}


@given(
    short_row=st.integers(0, len(ROWS) - 2),
    blank_row=st.integers(1, len(ROWS)),
    block_bytes=st.integers(60, 600),
    title=st.sampled_from(["", "Drought, by county\n\n"]),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_a_short_row_is_detected_at_any_block_boundary(
    short_row, blank_row, block_bytes, title, newline, tmp_path_factory
):
    rows = [row[1:] if short_row and index == short_row else row for index, row in enumerate(ROWS)]
    path = tmp_path_factory.mktemp("rows") / "table.csv"
    path.write_bytes(
        (title.replace("\n", newline) + to_csv([*rows[:blank_row], [], *rows[blank_row:]], end=newline)).encode()
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "BLOCK_BYTES", block_bytes)
        assert delimited.DelimitedFile(path, lambda header: "fips" in header).may_be_ragged() == bool(short_row)


@pytest.mark.parametrize("message", INVALID_FILES)
def test_an_invalid_file_raises_a_specific_error(message, tmp_path):
    with pytest.raises(BenchError, match=message):
        write_and_load_panel(tmp_path / "bad", INVALID_FILES[message])


@pytest.mark.parametrize("suffix", ["csv.gz", "parquet", "xlsx"])
def test_a_truncated_binary_file_is_rejected(suffix, tmp_path):
    content = serialize_rows(suffix)
    with pytest.raises(BenchError, match="truncated"):
        write_and_load_panel(tmp_path / "bad", content[: len(content) // 2], f"timeseries.{suffix}")


def test_thousands_separators_are_parsed_if_unambiguous(tmp_path):
    for index, static in enumerate(
        ['fips,lat,height\n1001,32.5,"1,438"\n41003,4,5\n', "fips;lat;height\n1001;32,5;1.438\n41003;4;5\n"]
    ):
        panel = write_and_load_panel(tmp_path / str(index), to_csv(ROWS), static=static)
        assert panel.static[0].tolist() == [1438, 32.5]
    with pytest.raises(BenchError, match="decimals or thousands"):
        write_and_load_panel(tmp_path / "unclear", to_csv(ROWS), static="fips;height\n1001;1,438\n41003;5\n")


def test_a_decimal_comma_is_inferred_from_the_last_rows(tmp_path):
    rows = [
        ROWS[0],
        *(
            [region_id, day, "2", "1", "2" if observed else ""]
            for region_id, day, _, _, observed in make_clean_rows(days=1500)[1:]
        ),
    ]
    rows[-2][2] = "1,234"
    rows[-1][2] = "0,5"
    assert write_and_load_panel(tmp_path / "late", to_csv(rows, ";")).weather[0, 1, -2:].tolist() == pytest.approx(
        [1.234, 0.5]
    )


def test_a_nested_zip_is_read_and_a_truncated_zip_is_rejected(reference_panel, tmp_path):
    path = tmp_path / "archive.zip"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("train_timeseries/train_timeseries.csv", to_csv(ROWS[:30]))
        archive.writestr("test_timeseries/test_timeseries.csv", to_csv([ROWS[0], *ROWS[30:]]))
        archive.write(tmp_path / "clean/soil_data.csv", "soil_data.csv")
    assert load_panel(Source(), str(path)).fingerprint == reference_panel.fingerprint
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(BenchError, match="truncated"):
        load_panel(Source(), str(path))


def test_a_panel_over_the_size_limit_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setattr(panel_writer, "MAX_PANEL_GB", 1e-7)
    with pytest.raises(BenchError, match="over the limit"):
        write_and_load_panel(tmp_path / "large", to_csv(ROWS))


def test_changed_files_and_the_simulated_marker_invalidate_the_cache(reference_panel, tmp_path):
    # A feature table, as a run would cache it for the original files.
    reference_panel.cache_directory.mkdir()
    (reference_panel.cache_directory / "features.npy").touch()
    panel_directory = reference_panel.cache_directory.with_suffix("")
    load_panel(Source(), str(tmp_path / "clean"))
    assert panel_directory.exists()
    assert (reference_panel.cache_directory / "features.npy").exists()
    edited = write_and_load_panel(tmp_path / "clean", replace_cell(2, 2, "9.99"))
    assert edited.weather[0, 0, 0] == np.float32(9.99)
    assert not panel_directory.exists()
    assert not reference_panel.cache_directory.exists()
    (tmp_path / "clean/SIMULATED").touch()
    simulated = load_panel(Source(), str(tmp_path / "clean"))
    assert simulated.is_simulated
    assert simulated.fingerprint != edited.fingerprint


def test_interrupted_and_concurrent_builds_give_the_same_panel(reference_panel, tmp_path, monkeypatch):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(panel_writer.PanelWriter, "summarize_variable", raise_interrupt)
        write_and_load_panel(tmp_path / "other", to_csv(ROWS))
    with ThreadPoolExecutor(4) as pool:
        panels = list(pool.map(lambda _: load_panel(Source(), str(tmp_path / "other")), range(4)))
    assert {panel.fingerprint for panel in panels} == {reference_panel.fingerprint}


def test_alabama_loads_as_it_is(shared):
    summary = bench.prepare("droughted", data=shared / "data/droughted/alabama")
    assert (summary["counties"], summary["rows"], summary["label"]) == (13, 28_133, "custom")
    assert summary["samples"]["validation"] == 0
    with pytest.raises(BenchError, match="no samples in the validation period"):
        bench.run("droughted", data=shared / "data/droughted/alabama")


@pytest.mark.parametrize("statistic_format", ["categorical", "cumulative"])
def test_usdm_exports_match_the_national_observations(shared, statistic_format):
    panel = load_panel(Source(), str(shared / f"data/upstream/usdm/13277_{statistic_format}.csv"))
    national = pl.read_parquet(shared / "data/national/timeseries.parquet").filter(fips=13277).sort("date")
    expected = national.filter(pl.col("date").cast(pl.Int32) >= panel.first_observation_day)["score"][:522]
    np.testing.assert_allclose(panel.observations[0], expected, atol=2e-4)


def test_categorical_and_cumulative_usdm_json_is_read(shared):
    last_values = [
        load_panel(Source(), str(shared / f"data/upstream/usdm/{name}.json")).observations[0, -1]
        for name in ("20055_categorical", "48201_cumulative")
    ]
    assert last_values == pytest.approx([5, 1.9669])


def test_late_fractions_in_json_are_kept(tmp_path):
    days = pl.date_range(date(2017, 1, 3), date(2019, 12, 31), "1w", eager=True)
    rows = [{"FIPS": 1001, "MapDate": str(day), "None": 100, **{f"D{level}": 0 for level in range(5)}} for day in days]
    rows[-1] |= {"None": 87.5, "D0": 12.5}
    assert write_and_load_panel(tmp_path / "late", json.dumps(rows), "timeseries.json").observations[0, -1] == 0.125


def test_a_mapped_column_must_exist(reference_panel, tmp_path):
    with pytest.raises(BenchError, match="has a column rain_m"):
        load_panel(Source(columns={"RAIN": "rain_m"}), str(tmp_path / "clean"))


def test_the_demo_resembles_real_droughts():
    observations = load_panel(Source(), "demo").observations
    assert set(np.round(observations).ravel()) == set(range(6))
    assert 0.19 < np.abs(observations[:, 3:] - observations[:, :-3]).mean() < 0.27
    same_state_correlation = np.corrcoef(observations[0], observations[8])[0, 1]
    distant_correlation = np.corrcoef(observations[0], observations[7])[0, 1]
    assert same_state_correlation > distant_correlation + 0.1
