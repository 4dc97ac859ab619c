"""Listing and describing tasks and models, and creating a task file."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bench.api.frames import Rows

if TYPE_CHECKING:
    from bench.protocol.drafting import Draft

RECOMMENDED_GROUP = "Start with"
USER_GROUP = "Your own"
MODEL_GROUPS = {
    RECOMMENDED_GROUP: "persistence scenario lightgbm autogluon ridge lstm",
    "Baselines": "climatology majority transition",
    "Trees and blends": "ensemble lightgbm-mean lightgbm-window xgboost catboost random-forest bagged-trees cart",
    "Classic methods": "stepwise splines bayes-mlp knn analog",
    "Classification only": "logistic lda naive-bayes",
    "Networks": "cnn transformer chronos",
    "Published recipes": "autogluon-paper lstm-paper",
}
SAMPLING_DESCRIPTIONS = {
    "reference": "consecutive 180-day windows from a seeded offset, as in published results",
    "weekly": "every region each week, on the day that the observation is published",
}


def summarize_tasks() -> Rows:
    """Return the `name`, `sampling` and `description` of each task in the catalogue."""
    from bench.protocol.task import list_tasks

    return [{"name": task.name, "sampling": task.sampling, "description": task.description} for task in list_tasks()]


def describe_task(name: str) -> dict[str, Any]:
    """Return the `name`, `description` and `properties` (text by heading) of a task or a task file."""
    from bench.protocol.folds import SPLITS
    from bench.protocol.task import load_task

    task = load_task(name)
    source = task.source
    properties = {
        "Data": source.path or ("downloaded on first use, or --data PATH" if source.download else "--data PATH"),
        "Sampling": f"{task.sampling}: {SAMPLING_DESCRIPTIONS[task.sampling]}",
    }
    for period, (first_date, last_date) in task.periods:
        text = f"{first_date} to {last_date}"
        if sample_count := task.expect.samples.get(period):  # type: ignore[call-overload]
            text += f", {sample_count:,} samples"
        properties[period.capitalize()] = text
    variables = ", ".join(task.expect.variables or ()) or "all variables in the data"
    column = task.target.column
    properties |= {
        "Weather": variables if source.weather else "ignored",
        "Scaling": f"weather {task.scaling.weather}, static {task.scaling.static}",
        "Horizons": f"{', '.join(map(str, task.horizons))} weeks",
        "Targets": f"regression ({column}, 0 to {task.target.maximum}), classification (rounded {column})",
        "Splits": ", ".join(SPLITS),
    }
    return {"name": task.name, "description": task.description, "properties": properties}


def create_task(
    name: str,
    data: Path,
    *,
    columns: Mapping[str, str],
    roles: Mapping[str, str],
    units: Mapping[str, str],
    covariates: Mapping[str, str],
    ignore: Sequence[str] = (),
    accept: Sequence[str] = (),
    region_scheme: str | None = None,
) -> tuple[Path, "Draft"]:
    """Write tasks/NAME.yaml for a user's data, and return its path and what was inferred.

    Args:
        name: The task's name.
        data: A directory, a zip file or a table.
        columns: The data's column name for each standard column name.
        roles: The role of each column, where it overrides the inferred one.
        units: The unit of each column, where it overrides the inferred one.
        covariates: The publication delay of each covariate file, such as "10d".
        ignore: The columns and files to omit.
        accept: The columns whose implausible values are correct.
        region_scheme: "us-counties" or "other". By default it is inferred.
    """
    from bench.protocol.drafting import draft_task

    path = Path("tasks") / f"{name}.yaml"
    draft = draft_task(
        name, data, path, columns, units, ignore, covariates, roles=roles, accept=accept, region_scheme=region_scheme
    )
    return path, draft


def list_model_groups() -> dict[str, dict[str, str]]:
    """Return each model's description by group and name. Models outside MODEL_GROUPS are in USER_GROUP."""
    from bench.models.presets import list_presets

    descriptions = {preset.name: preset.description for preset in list_presets()}
    groups = {
        title: {name: descriptions[name] for name in names.split() if name in descriptions}
        for title, names in MODEL_GROUPS.items()
    }
    grouped_names = {name for group in groups.values() for name in group}
    groups[USER_GROUP] = {name: text for name, text in descriptions.items() if name not in grouped_names}
    return groups


def describe_model(name: str) -> dict[str, Any]:
    """Return the preset of a model, given as for --model, as JSON values with its default settings filled in."""
    from bench.execution.planning.grid import make_grid
    from bench.execution.planning.specs import resolve_specs

    preset = resolve_specs(make_grid("", models=[name]))[0].preset
    return preset.model_dump(mode="json", exclude={"source_digest"})
