import io
import json
import shutil
import subprocess
import sys
import threading
import time
import zipfile
from collections import Counter
from datetime import date, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import parse_qs, urlparse

import numpy as np
import polars as pl
import pytest
from helpers import find_free_port, make_clean_rows, run_command, serve_http, to_csv
from kagglesdk import kaggle_env

import bench
from bench import BenchError
from bench.data.loading import get_download_directory, load_panel, locate_data
from bench.data.source import Source
from bench.data.sources import datasets, http, kaggle, power

STATIC_TABLE = (
    "fips,lat,lon\n41001,44.7,-117.7\n41003,44.5,-123.4\n51019,37.3,-79.5\n51515,37.3,-79.5\n56045,43.8,-104.6\n"
)
COUNTIES = {"OR": [41001, 41003], "VA": [51019], "WY": [56045]}


@pytest.fixture(autouse=True)
def disable_services(tmp_path, monkeypatch):
    """Every service points at a closed loopback port until a test serves it."""
    closed_url = f"http://127.0.0.1:{find_free_port()}"
    for name in ("USDM", "USCRN", "GHCN", "POWER"):
        monkeypatch.setenv(f"BENCH_{name}_URL", closed_url)
    monkeypatch.setitem(kaggle_env._env_to_endpoint, kaggle_env.KaggleEnv.PROD, closed_url)
    monkeypatch.setenv("BENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("KAGGLEHUB_CACHE", str(tmp_path / "kaggle"))
    monkeypatch.setattr(http, "INITIAL_BACKOFF_SECONDS", 0.001)
    Path("static.csv").write_text(STATIC_TABLE)


def set_kaggle_url(monkeypatch, url):
    monkeypatch.setitem(kaggle_env._env_to_endpoint, kaggle_env.KaggleEnv.PROD, url)


def build_kaggle_zip(padding=0):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name in kaggle.SERIES_NAMES:
            archive.writestr(f"{name}/{name}.csv", to_csv(make_clean_rows([41003])))
        archive.writestr("soil_data.csv", STATIC_TABLE)
        archive.writestr("padding", bytes(padding))
    return buffer.getvalue()


def send_in_chunks(request, body, end_offsets, delay_seconds):
    """Send `body` up to each of `end_offsets`, with a delay after each, and close the connection."""
    head = "HTTP/1.0 200 OK\r\nContent-Type: application/zip\r\nAccept-Ranges: bytes\r\n"
    request.wfile.write(f"{head}Content-Length: {len(body)}\r\n\r\n".encode())
    for start, end in zip([0, *end_offsets], end_offsets, strict=False):
        request.wfile.write(body[start:end])
        time.sleep(delay_seconds)
    request.wfile = io.BytesIO()
    return 200, b""


def test_kaggle_is_requested_once_and_a_corrupt_archive_is_deleted(monkeypatch, tmp_path, capsys):
    bodies = [b"<html>not an archive</html>", build_kaggle_zip()]
    with serve_http(lambda _: (200, bodies.pop(0), {"Content-Type": "application/zip"})) as url:
        set_kaggle_url(monkeypatch, url)
        with pytest.raises(BenchError, match="Could not download"):
            bench.prepare("droughted")
        assert not list((tmp_path / "kaggle").rglob("*.archive"))
        assert bench.prepare("droughted")["rows"] == 45
    assert bench.prepare("droughted")["rows"] == 45
    assert capsys.readouterr().out == ""


def test_a_failed_or_stalled_kaggle_download_suggests_alternative_commands(monkeypatch):
    message_pattern = "(?s){}.*bench run droughted --data PATH.*bench run droughted --data demo"
    with pytest.raises(BenchError, match=message_pattern.format("no connection")):
        bench.prepare("droughted")
    monkeypatch.setattr(kaggle, "TIMEOUT_SECONDS", (1, 0.1))
    release_event = threading.Event()
    with serve_http(lambda _: (release_event.wait(20) and 503, b"")) as url:
        set_kaggle_url(monkeypatch, url)
        with pytest.raises(BenchError, match=message_pattern.format("timed out")):
            bench.prepare("droughted")
        release_event.set()


def test_a_slow_kaggle_connection_does_not_time_out(monkeypatch):
    monkeypatch.setattr(kaggle, "TIMEOUT_SECONDS", (1, 0.5))
    body = build_kaggle_zip()
    user_agents = []

    def respond_slowly(request):  # less than one of kagglehub's chunks, over twice the timeout
        user_agents.append(request.headers["User-Agent"])
        return send_in_chunks(request, body, [*range(10, 200, 10), len(body)], 0.05)

    with serve_http(respond_slowly) as url:
        set_kaggle_url(monkeypatch, url)
        kaggle.download_dataset()
    assert ["droughtbench/" in agent for agent in user_agents] == [True]


def test_a_paused_kaggle_download_resumes(monkeypatch):
    monkeypatch.setattr(kaggle, "TIMEOUT_SECONDS", (1, 0.3))
    body = build_kaggle_zip(padding=2 << 20)
    ranges = []

    def respond_with_pause(request):
        if byte_range := request.headers["Range"]:
            ranges.append(byte_range)
            return 206, body[int(byte_range[6:-1]) :]
        return send_in_chunks(request, body, [10 if list(Path().rglob("*.archive")) else 3 << 19], 0.6)

    with serve_http(respond_with_pause) as url:
        set_kaggle_url(monkeypatch, url)
        assert (kaggle.download_dataset() / "padding").stat().st_size == 2 << 20
    assert len(ranges) == 1


def test_a_kaggle_directory_without_its_series_is_downloaded_again(monkeypatch):
    with serve_http(lambda _: (200, build_kaggle_zip(), {"Content-Type": "application/zip"})) as url:
        set_kaggle_url(monkeypatch, url)
        directory = kaggle.download_dataset()
        for name in kaggle.SERIES_NAMES:
            shutil.rmtree(directory / name)
        assert len(list(kaggle.download_dataset().rglob("*timeseries.csv"))) == 3


def test_colab_mounts_the_data_elsewhere(monkeypatch, tmp_path):
    zipfile.ZipFile(io.BytesIO(build_kaggle_zip())).extractall(tmp_path / "input/drought")
    monkeypatch.setenv("COLAB_CACHE_MOUNT_FOLDER", str(tmp_path / "input"))
    with serve_http(lambda _: (200, b'{"slug": "drought"}')) as url:
        monkeypatch.setenv("TBE_RUNTIME_ADDR", urlparse(url).netloc)
        assert kaggle.download_dataset() == tmp_path / "input/drought"
    assert kaggle.download_dataset() == tmp_path / "input/drought"


def test_a_kaggle_refusal_keeps_the_hint_about_credentials(monkeypatch):
    with serve_http(lambda _: (403, b"")) as url:
        set_kaggle_url(monkeypatch, url)
        with pytest.raises(BenchError, match=r"403.*make sure you are authenticated"):
            kaggle.download_dataset()


def respond_as_usdm_or_power(request):
    url = urlparse(request.path)
    query = {name: values[0] for name, values in parse_qs(url.query).items()}
    if "aoi" in query:
        first, last = (datetime.strptime(query[name], "%m/%d/%Y").date() for name in ("startdate", "enddate"))
        observation_dates = [
            day for day in (last - timedelta(offset) for offset in range((last - first).days + 1)) if day.weekday() == 1
        ]
        rows = [
            f"{day:%Y%m%d},{fips:05},A County,OR,50.00,20.00,0,0,30.00,0,{day},{day},{query['statisticsType']}\r\n"
            for fips in COUNTIES.get(query["aoi"]) or [int(query["aoi"])]
            for day in observation_dates
        ]
        return 200, (
            "MapDate,FIPS,County,State,None,D0,D1,D2,D3,D4,ValidStart,ValidEnd,StatisticFormatID\r\n" + "".join(rows)
        ).encode()
    days = pl.date_range(*(datetime.strptime(query[name], "%Y%m%d") for name in ("start", "end")), eager=True)
    daily = {f"{day:%Y%m%d}": float(query["latitude"]) / 10 if day < days[-2] else -999.0 for day in days}
    names = query["parameters"].split(",")
    return (
        (422, b"too many")
        if len(names) > 20
        else (200, json.dumps({"properties": {"parameter": dict.fromkeys(names, daily)}}).encode())
    )


def set_service_urls(monkeypatch, url):
    for name in ("USDM", "USCRN", "GHCN", "POWER"):
        monkeypatch.setenv(f"BENCH_{name}_URL", url)


def fetch_oregon():
    datasets.fetch_power(Path("out"), ["or"], date(2019, 6, 1), date(2024, 1, 2), Path("static.csv"))
    return load_panel(Source(), "out")


def test_errors_empty_responses_and_dropped_connections_are_retried(monkeypatch):
    request_counts = Counter()

    def respond_with_faults(request):
        request_counts[request.path] += 1
        _, body = respond_as_usdm_or_power(request)
        faults = [
            (429, b"", {"Retry-After": 0}),
            (200, b""),
            (200, body[:90], {"Content-Length": len(body)}),
            (503, b""),
        ]
        return [*faults, (200, body)][request_counts[request.path] - 1]

    with serve_http(respond_with_faults) as url:
        set_service_urls(monkeypatch, url)
        panel = fetch_oregon()
    assert (panel.region_ids, len(panel.variables), panel.observations.shape) == (["41001", "41003"], 18, (2, 240))
    np.testing.assert_allclose(panel.observations, 1.4)
    np.testing.assert_allclose(panel.weather[0, :, -3:], [[4.45, np.nan, np.nan], [4.45, np.nan, np.nan]])


def test_a_download_resumes_and_a_client_error_is_not_retried(monkeypatch):
    requested = []
    is_rejecting = True

    def reject_2019(request):
        requested.append(request.path)
        return (
            (422, b"bad area")
            if is_rejecting and "2019" in request.path and "aoi" in request.path
            else respond_as_usdm_or_power(request)
        )

    with serve_http(reject_2019) as url:
        set_service_urls(monkeypatch, url)
        with pytest.raises(BenchError, match=r"USDM failed.*422: bad area"):
            fetch_oregon()
        is_rejecting = False
        fetch_oregon()
    assert [count for path, count in Counter(requested).items() if "latitude" in path or "2019" in path] == [1, 1, 2]


def test_history_serves_its_task_without_kaggle(monkeypatch):
    with serve_http(respond_as_usdm_or_power) as url:
        set_service_urls(monkeypatch, url)
        process = run_command("data", "fetch", "history", "--static", "static.csv")
    assert process.returncode == 0, process.stderr
    summary = bench.prepare("droughted-history")
    assert (summary["counties"], summary["rows"], summary["gaps"]) == (4, 4 * 1096, {"score": 0})


def test_power_is_never_written_into_another_data_set():
    Path("out").mkdir()
    Path("out/train_timeseries.csv").touch()
    with pytest.raises(BenchError, match="holds another data set"):
        fetch_oregon()


def test_a_fetch_replaces_only_the_same_source_and_states(monkeypatch):
    with serve_http(respond_as_usdm_or_power) as url:
        set_service_urls(monkeypatch, url)
        fetch_oregon()
        fetch_oregon()
    before = {path: path.read_bytes() for path in Path("out").iterdir()}
    with pytest.raises(BenchError, match="written by `bench data fetch power --states OR`"):
        datasets.fetch_power(Path("out"), ["WY"], date(2019, 6, 1), date(2024, 1, 2), Path("static.csv"))
    with pytest.raises(BenchError, match="written by `bench data fetch power --states OR`"):
        datasets.fetch_history(Path("out"), Path("static.csv"))
    assert {path: path.read_bytes() for path in Path("out").iterdir()} == before
    with pytest.raises(BenchError, match="USDM failed"):
        datasets.fetch_history(Path("new/out"), Path("static.csv"))
    assert not Path("new").exists()


def test_corrupt_downloads_are_fetched_again(monkeypatch, tmp_path):
    monkeypatch.setattr(datasets, "download_static_table", lambda: Path("static.csv"))
    with serve_http(respond_as_usdm_or_power) as url:
        set_service_urls(monkeypatch, url)
        datasets.fetch_history(get_download_directory("history"))
        before = bench.prepare("droughted-history")
        for path in (
            get_download_directory("history") / datasets.DROUGHT_LEVEL_FILE,
            *list(tmp_path.rglob("*.reply"))[:2],
        ):
            path.write_bytes(path.read_bytes()[:100])
        assert bench.prepare("droughted-history") == before


def test_station_files_give_the_station_data_set(shared, monkeypatch):
    def respond_with_station_files(request):
        path = shared / "data/upstream/uscrn" / request.path.lstrip("/")
        return (
            respond_as_usdm_or_power(request)
            if "aoi" in request.path
            else (200, path.read_bytes())
            if path.exists()
            else (404, b"")
        )

    with serve_http(respond_with_station_files) as url:
        set_service_urls(monkeypatch, url)
        monkeypatch.setattr(datasets, "USCRN_COUNTIES", b"fips,station\n1003,AL_Fairhope_3_NE\n4019,AZ_Tucson_11_W")
        datasets.fetch_uscrn(get_download_directory("uscrn"), shared / "data/national/soil_data.csv")
    assert bench.prepare("uscrn")["counties"] == 2
    fetched, reference = (
        load_panel(Source(), str(directory)) for directory in (get_download_directory("uscrn"), shared / "data/uscrn")
    )
    days = np.arange(*np.array(["2017", "2019"], "datetime64[D]").astype(int))
    expected = reference.weather[:, [reference.region_ids.index(name) for name in fetched.region_ids]][
        :, :, days - reference.first_day
    ]
    np.testing.assert_array_equal(fetched.weather[:, :, days - fetched.first_day], expected)


def test_a_real_power_response_is_parsed(shared):
    table = power.POWER.parse((shared / "data/upstream/power/daily_point.json").read_bytes())
    assert table.filter(date=date(2023, 5, 11))["PRECTOTCORR"].item() == pytest.approx(8.46)


def set_today(monkeypatch, day):
    monkeypatch.setattr(http, "date", SimpleNamespace(today=lambda: day))


def test_power_is_requested_once_per_cell_and_later_only_for_provisional_days(monkeypatch):
    requested = []
    coordinates = {1: (44.4, -120.1), 2: (44.6, -119.9), 3: (45.0, -120.0)}

    def record_request(request):
        assert request.headers["User-Agent"].startswith("droughtbench/")
        requested.append(parse_qs(urlparse(request.path).query)["start"][0])
        return respond_as_usdm_or_power(request)

    def fetch(today, last=date(2023, 6, 30)):
        set_today(monkeypatch, today)
        requested.clear()
        rows = power.fetch_point_weather(coordinates, date(2022, 1, 1), last)
        assert rows.height == 3 * ((last - date(2022, 1, 1)).days + 1)
        return requested

    with serve_http(record_request) as url:
        set_service_urls(monkeypatch, url)
        assert fetch(date(2023, 8, 15)) == ["20220101"] * 2
        assert fetch(date(2023, 8, 15)) == []
        assert fetch(date(2024, 1, 1)) == ["20230418"] * 2
        assert fetch(date(2024, 1, 2)) == []
        assert fetch(date(2024, 1, 2), last=date(2023, 12, 31)) == ["20230630"] * 2


def test_a_rate_limit_backs_off_for_minutes(monkeypatch):
    monkeypatch.setattr(http, "INITIAL_BACKOFF_SECONDS", 1.0)
    delays = []
    headers = [{}, {}, {"Retry-After": 200}, {}, {}]
    with serve_http(lambda _: (429, b"", headers.pop(0))) as url, pytest.raises(BenchError, match="429"):
        power.POWER._get_with_retries(url, {}, SimpleNamespace(wait=delays.append))
    assert delays == [30, 60, 200, 240]


def test_a_client_error_message_is_not_truncated(monkeypatch):
    body = json.dumps({"header": "The request failed. " * 30, "messages": ["One parameter is wrong: TS."]})
    with serve_http(lambda _: (422, body.encode())) as url:
        set_service_urls(monkeypatch, url)
        with pytest.raises(BenchError, match=r"422: One parameter is wrong: TS\. Run"):
            fetch_oregon()


def test_a_response_that_stalls_midway_is_retried(monkeypatch):
    monkeypatch.setattr(http, "TIMEOUT_SECONDS", (1, 0.2))
    request_counts = Counter()

    def stall_first_response(request):
        request_counts[request.path] += 1
        return (
            send_in_chunks(request, respond_as_usdm_or_power(request)[1], [50], 0.5)
            if request_counts[request.path] == 1
            else respond_as_usdm_or_power(request)
        )

    with serve_http(stall_first_response) as url:
        set_service_urls(monkeypatch, url)
        assert power.fetch_point_weather({1: (44, -120)}, date(2020, 1, 1), date(2020, 1, 9)).height == 9


GHCN_ROWS = [
    '"USW1","2000-01-01","2.5",",,W,2400","  10.0",",,W","-1.5","H,,W"',
    '"USW1","2000-01-02","900.0",",X,W,2400","11.0",",,W",,',
    '"USW1","2001-03-01","0.0","T,,W","55.0",",I,W","1.0",",,W"',
]


def respond_as_noaa(request):
    """USW1 reports, USW2 closed and measured only precipitation, USW3 is unknown, and OR_A_1_N opened in 2001."""
    query = {name: values[0] for name, values in parse_qs(urlparse(request.path).query).items()}
    if "aoi" in query:
        return respond_as_usdm_or_power(request)
    if request.path == "/2001/CRND0103-2001-OR_A_1_N.txt":
        return 200, ("1 20010102 2 -120 44 8.0 -9999.0 0 0 1.5" + " 0" * 18).encode()
    if not query:
        return 404, b""
    assert (query["units"], query["includeAttributes"]) == ("metric", "true")
    precipitation_header = '"STATION","DATE","PRCP","PRCP_ATTRIBUTES"'
    header, *rows = {
        "USW1": [precipitation_header + ',"TMAX","TMAX_ATTRIBUTES","TMIN","TMIN_ATTRIBUTES"', *GHCN_ROWS],
        "USW2": [precipitation_header, '"USW2","2000-01-01","4.0",",,W"'],
        "USW3": [""],
    }[query["stations"]]
    return 200, "\n".join(
        [header, *(row for row in rows if query["startDate"] <= row[8:18] <= query["endDate"])]
    ).encode()


@pytest.fixture
def four_stations(monkeypatch):
    header = b"station,lat,lon,opening_year,closing_year\n"
    rows = b"OR_A_1_N,44,-120,2001,\nUSW1,45,-121,,\nUSW2,44,-122,,\nUSW3,43,-120,,\n"
    monkeypatch.setattr(datasets, "STATION_LIST", header + rows)
    monkeypatch.setattr(datasets, "download_static_table", lambda: Path("static.csv"))


def test_stations_are_fetched_with_flagged_values_as_missing_and_then_updated(monkeypatch, four_stations):
    requested = []
    with serve_http(lambda request: requested.append(request.path) or respond_as_noaa(request)) as url:
        set_service_urls(monkeypatch, url)
        set_today(monkeypatch, date(2001, 4, 1))
        datasets.fetch_stations(Path("out"), date(2001, 2, 1))
        assert pl.read_parquet("out/station_weather.parquet").height == 4
        requested.clear()
        set_today(monkeypatch, date(2001, 4, 2))
        datasets.fetch_stations(Path("out"), date(2001, 4, 2))
    assert [path for path in requested if "2000" in path and "USW3" not in path] == []
    weather = pl.read_parquet("out/station_weather.parquet")
    assert weather.columns == ["station", "date", "PRECTOT", "T2M_MAX", "T2M_MIN"]
    assert weather.rows() == [
        ("OR_A_1_N", date(2001, 1, 2), 1.5, 8.0, None),
        ("USW1", date(2000, 1, 1), 2.5, 10.0, -1.5),
        ("USW1", date(2000, 1, 2), None, 11.0, None),
        ("USW1", date(2001, 3, 1), 0.0, None, 1.0),
        ("USW2", date(2000, 1, 1), 4.0, None, None),
    ]
    assert pl.read_csv("out/stations.csv")["station"].to_list() == ["OR_A_1_N", "USW1", "USW2"]
    assert pl.read_parquet("out/score_timeseries.parquet").height == 4 * 65


def test_stations_are_fetched_on_first_use_and_an_outage_is_not_cached(monkeypatch, four_stations):
    source = Source().model_copy(update={"download": "stations"})
    is_down = True
    monkeypatch.setattr(datasets, "date", SimpleNamespace(today=lambda: date(2001, 4, 1)))
    with serve_http(
        lambda request: (404, b"") if is_down and "CRND" in request.path else respond_as_noaa(request)
    ) as url:
        set_service_urls(monkeypatch, url)
        with pytest.raises(BenchError, match="USCRN has no data for any station"):
            locate_data(source, None, "task")
        is_down = False
        directory = locate_data(source, None, "task")
    assert locate_data(source, None, "task") == directory
    assert {path.name for path in Path(directory).glob("[!.]*")} == set(datasets.STATION_FILES)


def read_output_files():
    return {path: path.read_bytes() for path in Path("out").iterdir()}


@pytest.fixture
def fetch_on(monkeypatch, four_stations):
    """Return a function that fetches on a given day. The URL is part of the cache key, so one server serves all."""
    responders = []

    def fetch(today, respond=respond_as_noaa, until=None):
        set_today(monkeypatch, today)
        responders.append(respond)
        datasets.fetch_stations(Path("out"), until or today)

    with serve_http(lambda request: responders[-1](request)) as url:
        set_service_urls(monkeypatch, url)
        yield fetch


def fail_on(path_fragment, response):
    return lambda request: response if path_fragment in request.path else respond_as_noaa(request)


@pytest.mark.parametrize("first_fetch_day", [date(2001, 3, 2), date(2002, 6, 1)], ids=["provisional", "final"])
@pytest.mark.parametrize(
    ("path_fragment", "response"),
    [
        ("USW1", (404, b"")),
        ("USW1", (200, b"")),
        ("USW1", (200, b'"STATION","DATE"\n')),
        ("CRND", (404, b"")),
        ("aoi=OR", (200, b"MapDate,FIPS,County,State,None,D0,D1,D2,D3,D4,ValidStart,ValidEnd,StatisticFormatID\n")),
    ],
)
def test_an_update_that_loses_data_fails_and_keeps_the_output(fetch_on, first_fetch_day, path_fragment, response):
    fetch_on(first_fetch_day, until=date(2001, 3, 2))
    expected = read_output_files()
    with pytest.raises(BenchError, match=f"USDM failed|failed.*{path_fragment}"):
        fetch_on(date(2002, 7, 1), fail_on(path_fragment, response))
    assert read_output_files() == expected
    for day in (1, 2):  # every station has closed by now
        fetch_on(date(2002, 7, day))
        assert pl.read_parquet("out/station_weather.parquet").height == 5


def test_an_update_without_the_response_cache_does_not_drop_a_station(fetch_on):
    fetch_on(date(2001, 3, 2))
    shutil.rmtree(get_download_directory("replies"))
    with pytest.raises(BenchError, match="no values for station USW1 in 2000"):
        fetch_on(date(2001, 3, 3), fail_on("USW1", (404, b"")))


def test_an_update_that_loses_one_county_fails(monkeypatch, fetch_on):
    fetch_on(date(2001, 3, 2))
    monkeypatch.setitem(COUNTIES, "OR", [41001])
    with pytest.raises(BenchError, match=r"USDM failed.*no longer returns the data of 2001-02-27"):
        fetch_on(date(2001, 3, 9))


def test_a_transient_404_is_not_cached(fetch_on):
    def respond(request):
        if "/2002/" in request.path:
            return 200, ("1 20020102 2 -120 44 8.0 1.0 0 0 1.5" + " 0" * 18).encode()
        return respond_as_noaa(request)

    fetch_on(date(2003, 6, 1))
    fetch_on(date(2003, 6, 1), respond)
    assert pl.read_parquet("out/station_weather.parquet").filter(station="OR_A_1_N").height == 2


def test_only_operating_years_are_requested(monkeypatch, fetch_on):
    station_list = b"station,lat,lon,opening_year,closing_year\nOR_A_1_N,44,-120,2001,2001\nUSW2,44,-122,2000,2000\n"
    monkeypatch.setattr(datasets, "STATION_LIST", station_list)
    paths = []
    for day in (1, 2):
        fetch_on(date(2003, 6, day), lambda request: paths.append(request.path) or respond_as_noaa(request))
    ghcn_path, uscrn_path = (path for path in paths if "aoi" not in path)
    assert "endDate=2000-12-31" in ghcn_path
    assert uscrn_path.startswith("/2001/")


def test_json_output_excludes_notices_of_libraries_and_child_processes():
    script = """
import subprocess, sys
from bench.cli.main import main
from bench.data import loading

def download():
    sys.stdout.write("outdated version")
    subprocess.run([sys.executable, "-c", "print('child process')"])
    return "data"

loading.download_dataset = download
main()
"""
    zipfile.ZipFile(io.BytesIO(build_kaggle_zip())).extractall("data")
    arguments = [sys.executable, "-c", script, "data", "prepare", "droughted", "--json"]
    process = subprocess.run(arguments, capture_output=True, text=True, timeout=120)
    assert json.loads(process.stdout)["rows"] == 45
    assert "outdated version" in process.stderr
    assert "child process" in process.stderr


def test_fetch_stations_refuses_a_future_date():
    assert "between 2000-01-01 and today" in run_command("data", "fetch", "stations", "--until", "2200-01-01").stderr
