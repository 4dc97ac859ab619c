"""Small data sets, models and processes that tests share."""

import json
import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from datetime import date, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import polars as pl

from bench.data.loading import load_panel
from bench.data.source import Source
from bench.execution.outcomes import summarize_metrics
from bench.execution.planning.grid import make_grid
from bench.execution.planning.specs import resolve_specs
from bench.features.pipeline import fit_pipeline
from bench.metrics.forecast import Forecast, Observations
from bench.metrics.reference import make_references
from bench.protocol.target import TargetSpec
from bench.storage.metric_sums import compute_metric_sums
from bench.storage.store import Store

REPOSITORY_ROOT = Path(__file__).parents[1]
BENCH = [sys.executable, "-m", "bench"]
TASK = """
source: {{path: {data}, region_scheme: us-counties}}
periods:
  train: [2001-01-01, 2003-12-31]
  validation: [2004-01-01, 2004-12-31]
  test: [2005-01-01, 2006-12-31]
"""
MODEL = """
import bench, numpy as np, os, time
class Mine(bench.Model):
    def fit(self, train, tune, setup):
        self.classify = setup.classify
        {fit}
    def predict(self, inputs):
        values = {predict}
        return np.round(values) if self.classify else values
"""


def write_model(name="mine", fit="pass", predict="inputs.current"):
    Path(f"{name}.py").write_text(MODEL.format(fit=fit, predict=predict))
    return f"{name}.py:Mine"


def run_command(*words, **options):
    return subprocess.run([*BENCH, *map(str, words)], capture_output=True, text=True, timeout=280, **options)


def run_json_command(*words):
    done = run_command(*words, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def find_results(**fields):
    results = Store().load_results().values()
    return [
        result
        for result in results
        if all(
            (result.identity[name] if name in result.identity else getattr(result, name)) == value
            for name, value in fields.items()
        )
    ]


def list_mlflow_runs(uri=None):
    import mlflow

    client = mlflow.MlflowClient(uri or f"sqlite:///{Path('mlflow.db').resolve()}")
    return client.search_runs([experiment.experiment_id for experiment in client.search_experiments()])


def make_clean_rows(counties=(1001, 41003), days=45):
    """A header and rows of text, from Monday 2019-01-07."""
    random, rows = np.random.default_rng(1), [["fips", "date", "PRECTOT", "T2M", "score"]]
    for county in counties:
        for day in (date(2019, 1, 7) + timedelta(number) for number in range(days)):
            score = f"{random.uniform(0, 5):.4f}" if day.weekday() == 1 else ""
            rows.append([str(county), str(day), f"{random.exponential(3):.2f}", f"{random.normal(5, 9):.2f}", score])
    return rows


def to_csv(rows, separator=",", end="\n"):
    return "".join(separator.join(row) + end for row in rows)


def write_and_load_panel(
    folder, content, name="timeseries.csv", static="fips,lat,lon\n1001,32.5,-86.6\n41003,44.5,-123.4\n"
):
    folder.mkdir(exist_ok=True)
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    if static:
        (folder / "soil_data.csv").write_text(static)
    return load_panel(Source(), str(folder))


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return found


@contextmanager
def serve_http(answer):
    """A loopback server. `answer(handler)` gives (status, body) or (status, body, headers)."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, body, *headers = answer(self)
            self.send_response(status)
            for name, value in ({"Content-Length": len(body)} | (headers[0] if headers else {})).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)

        def handle(self):
            with suppress(ConnectionError):  # the client disconnected
                super().handle()

        def do_POST(self):
            self.do_GET()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def resolve_model(model, changes=None):
    settings = {f"{model}.{key}": value for key, value in (changes or {}).items()}
    return resolve_specs(make_grid("small", models=[model], settings=settings))[0]


def make_inputs(fold, sample_sets, sees=()):
    return fit_pipeline(fold, sample_sets, sees)[1]


def compute_metrics(observed, forecast, current):
    observations = Observations(current, observed, TargetSpec())
    issue_days = np.zeros(len(observed), int)
    references = make_references(observations, issue_days, "regression", None)
    sums = compute_metric_sums(Forecast(forecast), references, observations, issue_days)
    return summarize_metrics(sums, Forecast(forecast), observations)


def write_weather_forecasts(simulation, member_count=1, noise=0.0, first_year=2004):
    """Write the true weather with noise as 14-day runs issued on Wednesdays, and return the options that use them."""
    shutil.copytree(simulation, "data", dirs_exist_ok=True)
    rows = pl.read_parquet("data/timeseries.parquet").filter(pl.col("date").dt.year() >= first_year)
    runs = pl.concat(
        rows.select(
            "fips", "PRECTOT", "T2M", issue_date=pl.col("date") - timedelta(lead), valid_date="date", member=member
        )
        for lead in range(1, 15)
        for member in range(member_count)
    ).filter(pl.col("issue_date").dt.weekday() == 3)
    noise_factors = np.random.default_rng(0).lognormal(0, noise, runs.height)
    runs.with_columns(pl.col("PRECTOT") * noise_factors).write_parquet("data/runs.parquet")
    return {"data": "data", "settings": {"task.source.forecasts": "runs.parquet"}}
