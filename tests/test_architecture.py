import re
import tomllib

from helpers import REPOSITORY_ROOT

PAGE = (REPOSITORY_ROOT / "docs/architecture.md").read_text()


def test_the_page_lists_the_layers_that_import_linter_enforces():
    settings = tomllib.loads((REPOSITORY_ROOT / "pyproject.toml").read_text())
    (contract,) = settings["tool"]["importlinter"]["contracts"]
    assert re.findall(r"^\| `(\w+)/` \|", PAGE, re.MULTILINE) == contract["layers"][::-1]


def test_every_module_that_the_page_names_exists():
    names = set(re.findall(r"`([a-z_/]+\.py)`", PAGE))
    assert names
    assert [name for name in names if not list(REPOSITORY_ROOT.glob(f"bench/**/{name.removeprefix('bench/')}"))] == []
