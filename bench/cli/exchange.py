"""Commands that export samples and score external forecasts."""

from bench.api import exchange
from bench.cli.options import BoundCall, JsonOption, wrap_api_function
from bench.core.labels import add_provenance


@wrap_api_function(exchange.export)
def export(call: BoundCall) -> None:
    from bench.cli.output import console
    from bench.evaluation.export import LEAKAGE_WARNING

    dataset = call()
    name = add_provenance(dataset.task.name, dataset.label)
    console.print(f"Wrote {name} to {call.options['out']}. README.txt there explains the files.\n{LEAKAGE_WARNING}")


@wrap_api_function(exchange.score)
def score(call: BoundCall, json: JsonOption = False) -> None:
    from bench.cli.output import print_json
    from bench.cli.results import print_results

    if json:
        print_json(call())
    else:
        print_results(call(), call.options["results"])
