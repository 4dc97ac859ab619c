"""Named YAML files: those that ship with the package, then those in the working directory."""

import re
import reprlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from bench.core.errors import BenchError, require_choice
from bench.core.files import PACKAGE_DIRECTORY

YAML_SUFFIXES = (".yaml", ".yml")
MAX_DEPTH = 32
MAX_ALIASED_SIZE = 200_000  # characters that all aliases of a document expand to, plus one per node
DEPTH_MESSAGE = f"values are nested over {MAX_DEPTH} levels deep"


class StrictModel(BaseModel):
    """Settings in which an unknown key is an error with a suggestion."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, values: Any) -> Any:
        for key in values if isinstance(values, dict) else ():
            try:
                require_choice("key", str(key), cls.model_fields)
            except BenchError as error:
                raise ValueError(str(error)) from None
        return values


def parse_seconds(value: object) -> float:
    """Return the seconds in a duration such as 60, "60s", "10m" or "2h"."""
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+)\s*(s|sec|m|min|h|)", str(value).strip().lower())
    if not match:
        raise ValueError(f"'{value}' is not a duration. Write it like 60s, 10m or 2h.")
    return float(match[1]) * {"m": 60, "h": 3600}.get(match[2][:1], 1)


Seconds = Annotated[float, BeforeValidator(parse_seconds), Field(gt=0)]


def to_list(value: Any) -> Any:
    """Return a comma-separated string, an iterable or a single value as a list."""
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    return list(value) if isinstance(value, Iterable) else [value]


Description = Annotated[str, BeforeValidator(lambda text: "" if text is None else text)]
Names = Annotated[tuple[str, ...], BeforeValidator(to_list)]


def get_shipped_directory() -> Path:
    """Return the directory that holds the shipped tasks/ and configs/, in a wheel or in a checkout."""
    return PACKAGE_DIRECTORY / "shipped" if (PACKAGE_DIRECTORY / "shipped").exists() else PACKAGE_DIRECTORY.parent


def list_entries(subdirectory: str) -> dict[str, Path]:
    """Return the YAML files in a subdirectory such as "tasks", by name. A user's file overrides a shipped one."""
    roots = (get_shipped_directory(), Path.cwd())
    paths = [path for root in roots for path in sorted((root / subdirectory).glob("*"))]
    return {path.stem: path for path in paths if path.suffix.lower() in YAML_SUFFIXES and not path.name.startswith(".")}


def find_entry(category: str, subdirectory: str, name: str) -> Path:
    """Return the path of a catalogue entry.

    Args:
        category: A noun for error messages, such as "task".
        subdirectory: The catalogue to search, such as "tasks".
        name: An entry's name, or the path of a YAML file.
    """
    if not name.lower().endswith(YAML_SUFFIXES):
        entries = list_entries(subdirectory)
        return entries[require_choice(category, name, entries)]
    if not Path(name).is_file():
        raise BenchError(f"There is no {category} file {name}. Check the path.")
    return Path(name)


class _LimitedLoader(yaml.SafeLoader):
    """Rejects duplicate keys, recursive aliases, and documents that exceed MAX_DEPTH or MAX_ALIASED_SIZE.

    The checks run on the node graph, before aliases and merge keys are expanded.
    """

    def __init__(self, stream: bytes | str):
        super().__init__(stream)
        self._depth = 0
        self._aliased_size = 0
        self._extents: dict[yaml.Node, tuple[int, int]] = {}  # expanded size and height of each complete node

    def compose_node(self, parent: Any, index: Any) -> Any:
        event = self.peek_event()

        def require(condition: bool, problem: str) -> None:
            if not condition:
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)

        require(self._depth < MAX_DEPTH, DEPTH_MESSAGE)
        self._depth += 1
        node: Any = super().compose_node(parent, index)
        self._depth -= 1
        if isinstance(event, yaml.AliasEvent):
            require(node in self._extents, f"the alias *{event.anchor} is inside its own anchor")
            size, height = self._extents[node]
            self._aliased_size += size
            require(self._aliased_size <= MAX_ALIASED_SIZE, f"aliases expand to over {MAX_ALIASED_SIZE:,} characters")
            require(self._depth + height <= MAX_DEPTH, DEPTH_MESSAGE)
        elif isinstance(node, yaml.ScalarNode):
            self._extents[node] = (1 + len(node.value), 1)
        else:
            children = node.value
            if isinstance(node, yaml.MappingNode):
                _require_unique_keys(node)
                children = [child for pair in node.value for child in pair]
            extents = [self._extents[child] for child in children]
            total_size = sum(size for size, _ in extents)
            max_height = max((height for _, height in extents), default=0)
            self._extents[node] = (1 + total_size, 1 + max_height)
        return node

    def fetch_flow_collection_start(self, token_class: Any) -> None:
        """Check the depth in the scanner too, whose lookahead is quadratic in the number of open brackets."""
        if self.flow_level >= MAX_DEPTH:
            raise yaml.MarkedYAMLError(problem=DEPTH_MESSAGE, problem_mark=self.get_mark())
        super().fetch_flow_collection_start(token_class)


def _require_unique_keys(node: yaml.MappingNode) -> None:
    """PyYAML would silently keep the last value of a duplicate key."""
    keys = set()
    for key, _ in node.value:
        if isinstance(key, yaml.ScalarNode):
            if key.value in keys:
                raise yaml.MarkedYAMLError(problem=f"'{key.value}' is given twice", problem_mark=key.start_mark)
            keys.add(key.value)


def parse_yaml(content: bytes | str) -> Any:
    """Parse one document. Raises yaml.YAMLError if it is invalid or exceeds a limit."""
    try:
        return yaml.load(content, _LimitedLoader)
    except (ValueError, LookupError, AttributeError) as error:  # PyYAML's scalar constructors raise these
        raise yaml.YAMLError(f"a value does not match its type ({error})") from None


def read_yaml(path: Path) -> dict[str, Any]:
    """Return the mapping in the YAML file at `path`. Raises BenchError if it is invalid or is not a mapping."""
    try:
        values = parse_yaml(path.read_bytes())
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise BenchError(f"{path}, line {line}: {error.problem}. Correct the YAML.") from None
    except yaml.YAMLError as error:
        raise BenchError(f"{path} is not valid YAML: {str(error).splitlines()[0]}. Correct it.") from None
    if not isinstance(values, dict):
        raise BenchError(f"{path} must be a YAML mapping, with lines of the form 'key: value'.")
    return values


def apply_overrides(values: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return a copy of the nested `values` with dotted `overrides`, such as {"scaling.weather": "none"}, applied."""
    result = dict(values)
    for path, value in overrides.items():
        if path.count(".") >= MAX_DEPTH:
            raise BenchError(f"Setting {reprlib.repr(path)}: {DEPTH_MESSAGE}. Shorten the key.")
        key, _, subpath = path.partition(".")
        if subpath:
            section = result.get(key)
            result[key] = apply_overrides(section if isinstance(section, dict) else {}, {subpath: value})
        else:
            result[key] = value
    return result


def flatten_config(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the nested `values` under dotted keys such as "scaling.weather". An empty mapping is a leaf."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        if value and isinstance(value, dict):
            flat |= {f"{key}.{subpath}": leaf for subpath, leaf in flatten_config(value).items()}
        else:
            flat[key] = value
    return flat


def validate_config[Config: BaseModel](config_class: type[Config], values: Mapping[str, Any], origin: object) -> Config:
    """Return `values` as an instance of `config_class`.

    Raises:
        BenchError: For the first invalid key. The message starts with `origin`, such as a file's path.
    """
    try:
        return config_class.model_validate(values)
    except ValidationError as error:
        first_error = error.errors()[0]
        location = ", ".join(filter(None, [str(origin), ".".join(map(str, first_error["loc"]))]))
        message = first_error["msg"].removeprefix("Value error, ")
        if first_error["type"] == "missing":
            message = "this key is required. Add it."
        elif first_error["type"] != "value_error":
            message += f", not {reprlib.repr(first_error['input'])}."
        raise BenchError(f"{location}: {message}") from None
