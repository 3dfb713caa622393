"""The user's instructions for reading a file."""

from dataclasses import dataclass

from glmstats.errors import InputError, check_choice
from glmstats.spelling import either, option

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


def keyword(name: str) -> str:
    """An option that awaits its value: ``encoding=`` in Python, and ``--encoding`` in a shell."""
    return either(python=f"{name}=", shell=option(name))


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """The options of ``read``. None leaves a matter to be worked out from the file."""

    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    names: tuple[str, ...] | None = None
    sheet: str | None = None
    missing: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        if self.decimal is not None:
            check_choice(option("decimal"), self.decimal, (".", ","))


def separator_character(given: str | None) -> str | None:
    """The separator that the user gave, as a character or by its name."""
    if given is None:
        return None
    separator = _SEPARATOR_NAMES.get(given, given)
    if len(separator) != 1 or not separator.isascii() or separator in '"\r\n':
        raise InputError(
            f"{option('separator')} must be one plain character, 'tab' or 'space', not {given!r}."
        )
    return separator
