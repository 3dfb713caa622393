"""What the commands print: results, and notes on standard error."""

import errno
import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import click

from glmstats.core.errors import InputError
lazy from glmstats.cli.results import plain_data
lazy from glmstats.core.text import paragraph


def tell(*notes: str) -> None:
    for note in notes:
        click.echo(paragraph(note), err=True)


def show(results: dict[str, Any], as_json: bool) -> None:
    """Print results by name. One that has no name is the whole of the JSON."""
    if as_json:
        click.echo(json.dumps(plain_data(results.get("", results)), indent=2, allow_nan=False))
    else:
        click.echo("\n\n".join(map(str, results.values())))


#: How a write to a full, closed or over-long stream fails.
_WRITE_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EPIPE, errno.EBADF, errno.EIO)


@contextmanager
def standard_output() -> Iterator[None]:
    """Within this, a standard output that is full or closed is an ``InputError``.

    Files report their own errors by name, so a failed write that gets this far is standard output's.
    """
    if sys.stdout is None:  # it was closed from the start; writing to this fails in the usual way
        sys.stdout = os.fdopen(os.open(os.devnull, os.O_RDONLY), "w")
    try:
        yield
        sys.stdout.flush()
    except OSError as error:
        if error.errno not in _WRITE_ERRORS:
            raise
        with suppress(OSError):
            sys.stdout.close()  # or else Python would try again as it exits
        raise InputError(f"Cannot write to standard output: {error.strerror}. Send it elsewhere.") from None
