"""The annotation that makes a parameter of a Python function an option of its command."""

import inspect
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, get_args


@dataclass(frozen=True, repr=False)
class OptionSpec:
    """The command-line form of a parameter, for use in `Annotated`.

    Attributes:
        metavar: The placeholder for the value in --help. None for a boolean flag.
        help: The description in --help and in the function's docstring.
        name: The option's name, if it differs from the parameter's.
        value_type: The type that Typer converts the text to.
        parse: Converts Typer's value to the function's argument.
        minimum: The smallest valid value of a number.
        maximum: The largest valid value of a number.
        is_positional: True for an argument, and False for an option.
        python_help: Replaces `help` in the docstring, where the parameter differs from the option.
    """

    metavar: str | None
    help: str
    name: str | None = None
    value_type: Any = str
    parse: Callable[[Any], Any] | None = None
    minimum: float | None = None
    maximum: float | None = None
    is_positional: bool = False
    python_help: str | None = None

    def __repr__(self) -> str:
        return "..."  # keeps signatures short in `help()`


def get_option_specs(function: Callable[..., Any]) -> dict[str, OptionSpec]:
    """Return the OptionSpec of each parameter of `function` that has one, by parameter name."""
    return {
        name: metadata
        for name, parameter in inspect.signature(function).parameters.items()
        for metadata in get_args(parameter.annotation)
        if isinstance(metadata, OptionSpec)
    }


def document_parameters[Function: Callable[..., Any]](function: Function) -> Function:
    """Append each parameter's description to the docstring of `function`, for `help()`."""
    summary = inspect.cleandoc(function.__doc__ or "").partition("\n\nArgs:\n")[0]
    lines = [
        textwrap.fill(
            f"{name}: {spec.python_help or spec.help}", 100, initial_indent=" " * 4, subsequent_indent=" " * 8
        )
        for name, spec in get_option_specs(function).items()
    ]
    function.__doc__ = "\n".join([summary, "", "Args:", *lines])
    return function
