"""Commands that list and describe tasks and models."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from bench.api import catalog
from bench.api.options import parse_pairs
from bench.core.errors import BenchError

if TYPE_CHECKING:
    from bench.protocol.drafting import Draft


def tasks(
    name: Annotated[
        str | None, Argument(metavar="TASK", description="The task to explain, or `new`.", show_default=False)
    ] = None,
    new_name: Annotated[
        str | None, Argument(metavar="NAME", description="After `new`: the new task's name.", show_default=False)
    ] = None,
    data: Annotated[
        Path | None, Option(metavar="PATH", description="For `new`: your directory, zip file or table.")
    ] = None,
    columns: Annotated[
        list[str] | None, Option("--column", metavar="OURS=YOURS", description="For `new`, like score=usdm_class.")
    ] = None,
    roles: Annotated[
        list[str] | None, Option("--role", metavar="COLUMN=ROLE", description="For `new`, like RR=precipitation.")
    ] = None,
    units: Annotated[
        list[str] | None, Option("--unit", metavar="COLUMN=UNIT", description="For `new`, like PRCP=inch or TMAX=degF.")
    ] = None,
    covariates: Annotated[
        list[str] | None, Option("--covariate", metavar="FILE=DELAY", description="For `new`, like ndvi.csv=10d.")
    ] = None,
    ignore: Annotated[
        list[str] | None, Option(metavar="NAME", description="For `new`: a column or a file to omit.")
    ] = None,
    accept: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", description="For `new`: a column whose implausible values are correct."),
    ] = None,
    region_scheme: Annotated[
        str | None,
        Option(metavar="SCHEME", description="For `new`: us-counties if regions are county FIPS codes, or other."),
    ] = None,
) -> None:
    """List or explain tasks, or write one for your data."""
    if name == "new" or any((new_name, data, columns, roles, units, covariates, ignore, accept, region_scheme)):
        if name != "new" or not new_name or not data:
            raise BenchError("Write it as: bench tasks new NAME --data PATH [--column OURS=YOURS]")
        path, draft = catalog.create_task(
            new_name,
            data,
            columns=parse_pairs("--column", columns),
            roles=parse_pairs("--role", roles),
            units=parse_pairs("--unit", units),
            covariates=parse_pairs("--covariate", covariates),
            ignore=ignore or (),
            accept=accept or (),
            region_scheme=region_scheme,
        )
        _print_draft(new_name, path, draft)
        _print_task(new_name)
    elif name is None:
        _print_task_list()
    else:
        _print_task(name)


def _print_draft(name: str, path: Path, draft: Draft) -> None:
    from bench.cli.output import console, print_table

    print_table(["File", "Read as"], draft.file_descriptions.items(), text_column_count=2)
    for group in draft.groups:
        rows = [[line.header, line.role, line.unit, line.typical_value] for line in group.columns]
        title = group.files[0]
        if len(group.files) > 1:
            title += f" and {len(group.files) - 1} more like it"
        print_table(["Column", "Role", "Unit", "Typical value"], rows, title=title, text_column_count=4)
    console.print("\n" + "\n".join(draft.notes))
    console.print(f"\nWrote {path}. Check its roles and periods, then: bench run {name} --horizon 3\n")


def _print_task_list() -> None:
    from bench.cli.output import console, print_table

    rows = [[task["name"], task["sampling"], task["description"]] for task in catalog.summarize_tasks()]
    print_table(["Task", "Sampling", "Description"], rows, text_column_count=3)
    console.print("\n`bench tasks NAME` explains one. `bench tasks new NAME --data PATH` writes one for your data.")


def _print_task(name: str) -> None:
    from bench.cli.output import print_table

    task = catalog.describe_task(name)
    print_table([task["name"], task["description"]], task["properties"].items(), text_column_count=2)


def models(
    name: Annotated[
        str | None, Argument(metavar="MODEL", description="Show this model's settings.", show_default=False)
    ] = None,
) -> None:
    """List the models, or show one's settings."""
    if name:
        _print_model(name)
    else:
        _print_model_list()


def _print_model(name: str) -> None:
    import yaml

    from bench.cli.output import console

    preset = catalog.describe_model(name)
    console.print(f"# Change a value with --set {preset['name']}.KEY=VALUE. Keys under `settings` need no prefix.")
    console.print(yaml.safe_dump(preset, sort_keys=False, default_flow_style=None), end="")


def _print_model_list() -> None:
    from bench.cli.output import console, print_table

    groups = catalog.list_model_groups()
    recommended_models = groups.pop(catalog.RECOMMENDED_GROUP)
    user_models = groups.pop(catalog.USER_GROUP)
    print_table([catalog.RECOMMENDED_GROUP, "Description"], recommended_models.items(), text_column_count=2)
    console.print()
    rows = [[title, ", ".join(names)] for title, names in groups.items()]
    print_table(["Others", "Models"], rows, text_column_count=2)
    if user_models:
        console.print()
        print_table([catalog.USER_GROUP, "Description"], user_models.items(), text_column_count=2)
    console.print("\n`bench models NAME` describes one, with the settings that --set can change.")
