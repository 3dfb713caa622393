"""Fits a command's formulas to its file."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from glmstats.cli import options
from glmstats.errors import InputError
lazy from glmstats.cli.file_fits import fit_file
lazy from glmstats.cli.models import Fitted


def fits_of(data: str, formulas: tuple[str, ...], given: dict[str, Any]) -> list[Fitted]:
    """A fit for each formula. The options that it takes are removed from ``given``."""
    scheduler = given.pop("scheduler")
    stream = given.pop("stream")
    with scheduled(scheduler):
        model = options.take_model(given)
        return fit_file(data, formulas, options.take_reading(given), model, stream or scheduler is not None)


@contextmanager
def scheduled(scheduler: str | None) -> Iterator[None]:
    """Run Dask's work on one of its own schedulers, or on the cluster at an address."""
    if scheduler is None:
        yield
        return
    try:
        import dask

        is_local = scheduler in ("threads", "processes", "synchronous")
        if not is_local and ":" not in scheduler:
            raise InputError(
                f"--scheduler must be threads, processes, synchronous or an address such as "
                f"tcp://host:8786, not {scheduler!r}."
            )
        context = (
            dask.config.set(scheduler=scheduler)
            if is_local
            else import_module("distributed").Client(scheduler, timeout=15)
        )
    except ImportError:
        raise InputError("--scheduler needs Dask. Install glmstats[dask].") from None
    except (OSError, ValueError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(
            f"Cannot reach a Dask scheduler at {scheduler}. Check the address, and that it is running."
        ) from None
    with context:
        yield
