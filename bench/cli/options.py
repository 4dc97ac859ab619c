"""Deriving a command's options and help text from its function in `bench.api`."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any

from typer import Argument, Option

from bench.api.option_spec import OptionSpec, get_option_specs


def _handle_json_option(enabled: bool) -> bool:
    if enabled:
        from bench.cli.output import reserve_stdout_for_json

        reserve_stdout_for_json()
    return enabled


JsonOption = Annotated[
    bool, Option("--json", callback=_handle_json_option, description="Print only JSON on standard output.")
]
Command = Callable[..., None]


class BoundCall:
    """An API function bound to the parsed `options`. A tabular function returns rows, not a DataFrame."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]):
        self._function = inspect.unwrap(function)
        self.options = options

    def __call__(self, **extra_options: Any) -> Any:
        return self._function(**self.options, **extra_options)


def wrap_api_function(function: Callable[..., Any]) -> Callable[[Command], Command]:
    """Return a decorator that gives a command the options and the summary of `function`.

    The decorated handler takes a BoundCall, and then any Typer options of its own.
    """
    parameters = inspect.signature(function).parameters
    specs = get_option_specs(function)

    def decorate(handler: Command) -> Command:
        def run_command(**values: Any) -> None:
            options = {}
            for name, spec in specs.items():
                if (value := values.pop(name)) is not None:
                    options[name] = spec.parse(value) if spec.parse else value
            handler(BoundCall(function, options), **values)

        _, *handler_parameters = inspect.signature(handler).parameters.values()
        command_parameters = [_to_typer_parameter(parameters[name], spec) for name, spec in specs.items()]
        command_parameters += [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in handler_parameters]
        run_command.__signature__ = inspect.Signature(command_parameters)  # type: ignore[attr-defined]
        run_command.__name__ = handler.__name__
        run_command.__doc__ = str(function.__doc__).partition("\n\n")[0]
        return run_command

    return decorate


def _to_typer_parameter(parameter: inspect.Parameter, spec: OptionSpec) -> inspect.Parameter:
    default = parameter.default
    if spec.value_type is bool:
        default = False
    elif default is not parameter.empty and not isinstance(default, str | int):
        default = None
    settings: dict[str, Any] = {
        "metavar": spec.metavar,
        "description": spec.help,
        "ge": spec.minimum,
        "le": spec.maximum,
    }
    names = [spec.name] if spec.name else []
    metadata = Argument(**settings) if spec.is_positional else Option(*names, **settings)
    return parameter.replace(
        kind=parameter.KEYWORD_ONLY, default=default, annotation=Annotated[spec.value_type, metadata]
    )
