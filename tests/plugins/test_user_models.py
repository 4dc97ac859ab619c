"""Users' models: what is fitted, when a result is reused, and what is stored."""

import importlib
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from helpers import REPOSITORY_ROOT, find_results, resolve_model, write_model

import bench
from bench import BenchError
from bench.core.files import list_files
from bench.models import registry
from bench.plugins.redaction import redact_source

pytestmark = pytest.mark.usefixtures("without_mlflow")
ONE_FIT = {"horizon": 1, "target": "regression"}
SECRET = "sk-live-0123456789abcdef"

WORKERS = """
import multiprocessing, bench, helper
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
class Own(Ridge): pass
def read_shift(name): return float(open("shift" + name).read())
class M(bench.Model):
    def fit(self, train, tune, setup):
        import lightgbm
        assert lightgbm.Booster
        GridSearchCV(Own(), {"alpha": [1, 2]}, n_jobs=2, cv=2, error_score="raise").fit(train.y[:, None], train.y)
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            assert pool.map(helper.add_one, [1]) == [2]
            (self.shift,) = pool.map(read_shift, [".txt"])
    def predict(self, inputs): return inputs.current * 0 + self.shift
"""
SCRIPT = """
import bench, dataclasses, numpy as np
from bench.execution.planning.grid import make_grid
from bench.execution.planning.specs import resolve_specs
@dataclasses.dataclass
class Config:
    shift: float = 0
CONFIG, UNUSED, WEIGHTS, NAMES = Config(0.25), 1, np.ones(2), {"a", "b", "c"}
def add_shift(x): return x + CONFIG.shift * WEIGHTS[0] * len(NAMES)
class Mine(bench.Model):
    class Settings(bench.Model.Settings):
        depth: int = 1
    scale: int = 1
    def fit(self, train, tune, setup): pass
    def predict(self, inputs): return add_shift(inputs.current) * self.scale
Mine.scale = 2
print(resolve_specs(make_grid("small", models=[Mine]))[0].code)
"""
SECRET_SCRIPT = f"""
import bench, settings_module
API_TOKEN = "{SECRET}"
class Mine(bench.Model):
    class Settings(bench.Model.Settings):
        token: str = API_TOKEN
    def fit(self, train, tune, setup):
        assert self.settings.token == API_TOKEN == settings_module.CONFIG["api_key"]
        print("connecting with", API_TOKEN)
        self.notes["url"] = "https://example.org/?key=" + API_TOKEN
        if setup.horizon == 2:
            raise PermissionError("rejected " + API_TOKEN)
    def predict(self, inputs): return inputs.current
rows = bench.run("small", models=[Mine], horizon="1,2", target="regression")
print(rows[["status", "error"]].values.tolist())
"""


def write_file(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def run_model(model, **options):
    row = bench.run("small", models=[model], **(ONE_FIT | options)).iloc[0]
    assert row["status"] == "ok", row["error"]
    return row["path"]


def get_forecast(path):
    return pl.read_parquet(Path(path, "forecasts.parquet"))["forecast"][0]


def run_python(*arguments):
    process = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, timeout=120)
    assert process.returncode == 0, process.stderr
    return process.stdout


@pytest.fixture
def import_local(workspace, monkeypatch):
    monkeypatch.syspath_prepend(workspace)
    original = set(sys.modules)
    yield importlib.import_module
    for name in {"cfg", "local_model"} - original:
        sys.modules.pop(name, None)


@pytest.mark.slow
def test_models_of_one_file_name_keep_their_own_helpers_and_names():
    models = []
    for directory in ("alice", "bob"):
        write_file(f"{directory}/helper.py", f"NAME = '{directory}'")
        models.append(write_model(f"{directory}/model", fit=f"import helper; assert helper.NAME == '{directory}'"))
    original = list(sys.path)
    rows = bench.run("small", models=models, **ONE_FIT)
    assert rows[["model", "status"]].values.tolist() == [["alice/model.py:Mine", "ok"], ["bob/model.py:Mine", "ok"]]
    for model in models:
        bench.fit("small", model, **ONE_FIT)
    assert sys.path == original
    assert "helper" not in sys.modules


def test_a_run_imports_user_code_in_child_processes_only():
    model = write_model()
    Path("mine.py").write_text(Path("mine.py").read_text() + f"assert os.getpid() != {os.getpid()}")
    run_model(model)


@pytest.mark.slow
def test_workers_import_a_file_named_like_a_library_and_their_reads_count():
    write_file("own/lightgbm.py", WORKERS)
    write_file("own/helper.py", "def add_one(x): return x + 1")
    write_file("shift.txt", "1")
    first = run_model("own/lightgbm.py:M")
    assert run_model("own/lightgbm.py:M") == first
    write_file("shift.txt", "2")
    assert get_forecast(run_model("own/lightgbm.py:M")) == 2


@pytest.mark.parametrize(
    ("path", "template", "statement"),
    [
        ("shift.txt", "{}", "self.shift = float(open('shi' + os.extsep.join(['ft', 'txt'])).read())"),
        ("t/h1.csv", "x\n{}", "import polars; self.shift = polars.read_csv(f't/h{setup.horizon}.csv').item()"),
        ("lib/far.py", "X = {}", "import sys; sys.path.insert(0, 'lib'); import far; self.shift = far.X"),
        (
            "lib/far.py",
            "X = {}",
            "import importlib.util as u; s = u.spec_from_file_location('far', os.path.join('lib', 'far' + '.py'));"
            " m = u.module_from_spec(s); s.loader.exec_module(m); self.shift = m.X",
        ),
    ],
)
@pytest.mark.slow
def test_a_result_is_reused_only_while_the_files_that_it_read_are_unchanged(path, template, statement):
    model = write_model(fit=f"{statement}; open('fits.log', 'a').write('x')", predict="inputs.current * 0 + self.shift")
    paths = []
    for value in (1, 2, 1):
        write_file(path, template.format(value))
        paths.append(run_model(model))
        assert get_forecast(paths[-1]) == value
        assert bench.forecasts()["forecast"].unique().tolist() == [value]
    assert paths[0] == paths[2]
    assert Path("fits.log").read_text() == "xx"


@pytest.mark.slow
def test_an_environment_variable_and_an_absent_file_are_dependencies(monkeypatch):
    model = write_model(predict="inputs.current * 0 + float(os.environ.get('SHIFT', 0)) + os.path.exists('extra')")
    assert get_forecast(run_model(model)) == 0
    monkeypatch.setenv("SHIFT", "1")
    assert get_forecast(run_model(model)) == 1
    Path("extra").touch()
    assert get_forecast(run_model(model)) == 2


def test_a_fit_that_runs_another_program_is_never_reused():
    model = write_model(fit="os.system('true')")
    assert run_model(model) != run_model(model)
    assert len(find_results()) == 1


def test_comments_change_nothing_and_a_distant_helper_is_restored(workspace):
    write_file("lib/far/__init__.py", "from .inner import VALUE")
    write_file("lib/far/inner.py", "VALUE = 1")
    fit = f"import sys; sys.path.insert(0, '{workspace}/lib'); import far; self.value = far.VALUE"
    Path("a").mkdir()
    model = write_model("a/m", fit=fit, predict="inputs.current * 0 + self.value")
    path = run_model(model)
    source = Path(path, "source")
    assert {str(file.relative_to(source)) for file in list_files(source)} == {"m.py", "far/__init__.py", "far/inner.py"}
    write_file("lib/far/inner.py", '"""A docstring."""\nVALUE = 1  # a comment')
    assert run_model(model) == path
    write_file("lib/far/inner.py", "VALUE = 2")
    shutil.rmtree("a")
    assert bench.reproduce(path)["identical"]


@pytest.mark.slow
def test_a_run_fits_the_modules_as_they_are_in_memory(import_local):
    write_file(
        "cfg.py", "import threading\nLOCK = threading.Lock()\nSHIFT = 0.0\ndef get_scale(*, scale=1): return scale"
    )
    write_model(
        "local_model", fit="import cfg; self.y = cfg.SHIFT * cfg.get_scale()", predict="inputs.current * 0 + self.y"
    )
    cfg = import_local("cfg")
    model = import_local("local_model").Mine
    cfg.SHIFT = 1.0
    for expected in (1, 3):
        cfg.get_scale.__kwdefaults__ = {"scale": expected}
        assert get_forecast(run_model(model)) == bench.fit("small", model, **ONE_FIT).model.y == expected


@pytest.mark.slow
def test_a_keyword_only_default_keeps_the_value_that_it_was_defined_with():
    shift = 1.0

    class Local(bench.Model):
        def fit(self, train, tune, setup): ...

        def predict(self, inputs, *, value=shift):
            return np.full(len(inputs), value)

    shift = 2.0
    assert get_forecast(run_model(Local)) == 1
    Local.predict.__kwdefaults__["value"] = shift
    assert get_forecast(run_model(Local)) == 2


@pytest.mark.slow
def test_a_class_with_annotations_is_reproduced_from_its_stored_source():
    class Annotated(bench.Model):
        shift: float = 0.5

        class Settings(bench.Model.Settings):
            scale: float = 0.5

        def fit(self, train: object, tune, setup) -> None: ...

        def predict(self, inputs) -> np.ndarray:
            return np.minimum(inputs.current * self.settings.scale + self.shift, 4)

    path = run_model(Annotated)
    assert run_model(Annotated) == path
    assert bench.reproduce(path)["identical"]


@pytest.mark.slow
def test_a_class_in_a_script_has_a_key_of_what_it_uses():
    write_file("script.py", SCRIPT)
    code = run_python("script.py")
    assert run_python("-c", "\n\n" + SCRIPT.replace("0.25), 1", "0.25), 5")) == code
    for old, new in (("0.25", "0.5"), ("x + ", "x - "), ("scale = 2", "scale = 3")):
        assert run_python("-c", SCRIPT.replace(old, new)) != code


@pytest.mark.slow
def test_no_value_of_a_global_is_stored():
    write_file("settings_module.py", f'CONFIG = {{"api_key": "{SECRET}"}}')
    write_file("script.py", SECRET_SCRIPT)
    assert run_python("script.py") == "[['ok', None], ['error', 'PermissionError: rejected <API_TOKEN>']]\n"
    paths = [Path("mlflow.db"), *list_files(Path("results")), *list_files(Path("mlruns"))]
    paths += list_files(Path(os.environ["BENCH_CACHE"]))
    assert any(path.name == "settings_module.py" for path in paths)
    assert [path for path in paths if SECRET.encode() in path.read_bytes()] == []


def test_an_unpicklable_global_is_refused_without_its_value():
    connection = (SECRET, threading.Lock())

    class Local(bench.Model):
        def fit(self, train, tune, setup):
            assert connection

    with pytest.raises(BenchError, match="Create it inside fit") as error:
        run_model(Local)
    assert SECRET not in str(error.value)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ('API_TOKEN: str = "abc"  # é\nSHIFT = 1', 'API_TOKEN: str = "<redacted>"  # é\nSHIFT = 1'),
        ('f("é", password="a")', 'f("é", password="<redacted>")'),
        ('token = getenv("TOKEN", "abc")', 'token = getenv("TOKEN", "<redacted>")'),
        ('URL = "postgres://user:abc@host"', 'URL = "<redacted>"'),
        ('TOKENIZER = "bert"', 'TOKENIZER = "bert"'),
    ],
)
def test_credentials_are_removed_from_stored_source(source, expected):
    assert redact_source(source.encode()).decode() == expected


def test_a_key_covers_every_module_that_a_fit_imports():
    for name in ("bench", "configs"):
        shutil.copytree(REPOSITORY_ROOT / name, name, ignore=shutil.ignore_patterns("__pycache__"))
    script = """
from bench.execution.planning.grid import make_grid
from bench.execution.planning.specs import resolve_specs
unused = ["report/charts", "models/trees/automl"]
for name in unused + "execution/outcomes execution/work data/dates models/baselines".split():
    before = resolve_specs(make_grid("small", models="persistence"))[0].code
    with open(f"bench/{name}.py", "a") as file: file.write("EDITED = 1")
    print(resolve_specs(make_grid("small", models="persistence"))[0].code != before)
"""
    assert run_python("-c", script).split() == ["False", "False", "True", "True", "True", "True"]


def test_the_key_of_autogluon_covers_scikit_learn(monkeypatch):
    original = resolve_model("autogluon").code
    get_version = registry.get_version
    monkeypatch.setattr(registry, "get_version", lambda name: "0" if name == "scikit-learn" else get_version(name))
    assert resolve_model("autogluon").code != original


def test_presets_of_one_name_differ_by_their_model_file():
    for directory in ("a", "b"):
        write_file(f"{directory}/p.yaml", "model: mine.py:Mine")
        write_model(f"{directory}/mine")
    first, second = (resolve_model(f"{directory}/p.yaml").preset for directory in "ab")
    assert first.name == second.name == "p"
    assert first.get_content() != second.get_content()


def test_an_empty_mapping_replaces_what_is_extended():
    write_file("plain.yaml", "extends: ridge\nsettings: {regressor: {search: {}}}")
    assert resolve_model("ridge").preset.settings["regressor"]["search"]
    assert resolve_model("plain.yaml").preset.settings["regressor"]["search"] == {}
