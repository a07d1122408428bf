"""Distribute work to a Dask cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any
lazy from concurrent.futures import CancelledError

lazy from distributed import KilledWorker

from driftline.core.errors import DriftlineError, InputError
from driftline.core.execution import parallel
from driftline.core.version import VERSION

CONNECT_TIMEOUT_SECONDS = 10

_scheduler_address: ContextVar[str | None] = ContextVar("scheduler", default=None)


def get_scheduler_address() -> str | None:
    """Return the address passed to the enclosing `on_cluster`, or None."""
    return _scheduler_address.get()


def connect_client(address: str, **options: Any) -> Any:
    """Return a Dask client that communicates only with the scheduler at `address`, never with a worker."""
    try:
        import distributed
    except ImportError:
        raise InputError("A scheduler needs Dask.", "Install driftline with its extra: driftline[cluster].") from None
    return distributed.Client(
        address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False, direct_to_workers=False, **options
    )


def _count_worker_threads(client: Any, address: str) -> int:
    """Return the cluster's thread count. Raise InputError if it has no worker, or one with another version."""

    # A nested function is pickled by value, so a worker without driftline can still run it.
    def get_installed_version() -> str:
        from importlib.metadata import distributions  # An unresolved lazy import cannot be pickled.

        return next((distribution.version for distribution in distributions(name="driftline")), "none")

    thread_counts = client.nthreads()
    if not thread_counts:
        raise InputError(f"The scheduler at {address} has no workers.", f"Start one: `dask worker {address}`.")
    for worker, version in client.run(get_installed_version, on_error="ignore").items():
        if version != VERSION:
            raise InputError(f"The worker {worker} has driftline {version}.", f"Install {VERSION} on every worker.")
    return int(sum(thread_counts.values()))


@contextmanager
def on_cluster(address: str) -> Iterator[None]:
    """Within this block, the workers of the Dask scheduler at `address` read logs, run checks and call targets."""
    try:
        client = connect_client(address)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a scheduler at {address}: {error}", "Check that it is running.") from None
    try:
        with (
            _scheduler_address.set(address),
            client,
            parallel.use_executor(client.get_executor(pure=False), _count_worker_threads(client, address)),
        ):
            yield
    except (KilledWorker, CancelledError) as error:
        cause = "Several workers died on one batch" if isinstance(error, KilledWorker) else "The scheduler was lost"
        raise DriftlineError(
            f"{cause}.", "Nothing stored was changed. See the cluster's logs, and try again."
        ) from None
