"""Sweep files: grids of work, in configs/sweeps."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from bench.core import catalog
from bench.core.errors import BenchError, require_choice
from bench.data.loading import DEMO
from bench.execution.planning.grid import Grid
from bench.execution.planning.specs import find_usable_keys


class _Variants(catalog.StrictModel):
    variants: dict[str, dict[str, Any] | None] | None


def load_sweep(name: str, data: Mapping[str, str], budget: str | float | None, only: Sequence[str] = ()) -> list[Grid]:
    """Return a grid per task and variant of a sweep.

    Args:
        name: The name or path of the sweep file.
        data: The data path by task name. The key "" applies to all tasks.
        budget: A duration that overrides the file's.
        only: The tasks to keep; empty for all.
    """
    path = catalog.find_entry("sweep", "configs/sweeps", name)
    common = catalog.read_yaml(path)
    common.pop("description", None)
    blocks = common.pop("grids", [{}])
    if not isinstance(blocks, list) or not all(isinstance(block, dict) for block in blocks):
        raise BenchError(f"{path}, grids: give a list in which each item holds keys such as 'models'.")
    grids = _expand_variants([common | block for block in blocks], path)
    for task in (*filter(None, data), *only):
        require_choice(f"task of {path.stem}", task, {task for grid in grids for task in grid.tasks})
    task_grids = []
    for grid in grids:
        grid_data = grid.data
        if grid_data is not None and grid_data != DEMO:
            grid_data = str(path.parent / Path(grid_data).expanduser())
        for task in grid.tasks:
            overrides = {
                "tasks": [task],
                "data": data.get(task, data.get("", grid_data)),
                "budget": budget or grid.budget,
            }
            if not only or task in only:
                task_grids.append(catalog.validate_config(Grid, grid.model_dump() | overrides, "Options"))
    return task_grids


def _expand_variants(blocks: Sequence[dict[str, Any]], path: Path) -> list[Grid]:
    """Return a grid per block and variant, with those of the variant's keys that apply to its task and models."""
    grids = []
    is_key_used: dict[tuple[str, str], bool] = {}
    for block in blocks:
        variants = catalog.validate_config(_Variants, {"variants": block.pop("variants", None)}, path).variants
        grid = catalog.validate_config(Grid, block, path)
        if not variants:
            grids.append(grid)
            continue
        for name, variant_overrides in variants.items():
            values = variant_overrides or {}
            usable_keys = find_usable_keys(grid.model_copy(update={"set": grid.set | values}))
            is_key_used |= {(name, key): key in usable_keys or is_key_used.get((name, key), False) for key in values}
            usable_overrides = {key: value for key, value in values.items() if key in usable_keys}
            grids.append(grid.model_copy(update={"set": grid.set | usable_overrides, "variant": name}))
    for (name, key), is_used in is_key_used.items():
        if not is_used:
            raise BenchError(
                f"{path}, variants.{name}: {key} sets nothing."
                " Start the key with task, or with one of the sweep's models, and a dot."
            )
    return grids
