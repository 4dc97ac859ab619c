"""Rendering the templates. A page is one file that embeds its styles, scripts and data."""

import base64
import gzip
import json
from functools import cache
from pathlib import Path

import vl_convert
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from bench.core.text import to_json_value

ASSET_DIRECTORY = Path(__file__).parent / "assets"
JSON_DECIMALS = 5


def render_template(name: str, **variables: object) -> bytes:
    """Render the template `name` of `templates/` as UTF-8."""
    return _get_environment().get_template(name).render(**variables).encode()


@cache
def _get_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("bench.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals["read_asset"] = _read_asset
    environment.globals["bundle_vega"] = _bundle_vega
    environment.filters["compress_json"] = _compress_json
    return environment


def _read_asset(name: str) -> Markup:
    return Markup((ASSET_DIRECTORY / name).read_text(encoding="utf-8"))


def _bundle_vega() -> Markup:
    return Markup(vl_convert.javascript_bundle("window.vegaEmbed = vegaEmbed;"))


def _compress_json(value: object) -> str:
    """Return gzipped JSON in Base64. The encoding also keeps users' text from closing the script element."""
    text = json.dumps(to_json_value(value, decimals=JSON_DECIMALS), separators=(",", ":"))
    return base64.b64encode(gzip.compress(text.encode(), compresslevel=6, mtime=0)).decode()
