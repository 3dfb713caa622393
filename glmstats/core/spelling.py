"""Names an option in a message as its reader would type it: in Python, or at the command line."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_AT_COMMAND_LINE = ContextVar("at_command_line", default=False)


@contextmanager
def command_line() -> Iterator[None]:
    """Within this, messages name the command line's options."""
    token = _AT_COMMAND_LINE.set(True)
    try:
        yield
    finally:
        _AT_COMMAND_LINE.reset(token)


def either(*, python: str, shell: str) -> str:
    """The words for the reader's surface, where the two have nothing in common."""
    return shell if _AT_COMMAND_LINE.get() else python


def option(name: str, value: object = None) -> str:
    """An option, perhaps with a value.

    >>> option("cov_type", "HC1"), option("var_weights")
    ('cov_type="HC1"', 'var_weights')
    >>> with command_line():
    ...     option("cov_type", "HC1")
    '--cov-type HC1'
    """
    flag = "--" + name.replace("_", "-")
    if value is None:
        return either(python=name, shell=flag)
    literal = f'"{value}"' if isinstance(value, str) else str(value)
    return either(python=f"{name}={literal}", shell=f"{flag} {value}")
