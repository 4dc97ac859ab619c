"""The status of results, and cache cleanup."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

from bench.api.option_spec import OptionSpec, document_parameters
from bench.api.options import ResultsDirectoryOption

if TYPE_CHECKING:
    from bench.execution.maintenance import CleanupPlan, StoreStatus


@document_parameters
def get_status(*, results: ResultsDirectoryOption = "results") -> "StoreStatus":
    """Show done, failed and running work, and where the logs are."""
    from bench.execution.maintenance import get_store_status
    from bench.storage.store import Store

    return get_store_status(Store(results))


@document_parameters
def plan_cleanup(
    *,
    downloads: Annotated[
        bool, OptionSpec(None, "Also free downloads, which may take hours to fetch again.", "--downloads", bool)
    ] = False,
    results: ResultsDirectoryOption = "results",
) -> "CleanupPlan":
    """Show the size of the caches, and free them. Results are never removed.

    This only measures them. Pass the plan to `apply_cleanup` to remove them.
    """
    from bench.execution.maintenance import make_cleanup_plan
    from bench.storage.store import Store

    return make_cleanup_plan(Store(results), include_downloads=downloads)


def apply_cleanup(plan: "CleanupPlan", on_wait: Callable[[], None] = lambda: None) -> int:
    """Remove what `plan` lists, and return the bytes freed. `on_wait` is called if another command holds the cache."""
    from bench.execution.maintenance import execute_cleanup

    return execute_cleanup(plan, on_wait)
