"""The `bench` command: parse options, call `bench.api`, print. Typer names each command after its function."""
