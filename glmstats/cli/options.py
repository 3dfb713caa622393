"""Groups of options that several commands share, and their values as the library takes them."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from glmstats.errors import InputError

if TYPE_CHECKING:
    from glmstats.cli.sheets import Reading

_Command = TypeVar("_Command", bound=Callable[..., Any])


def _group(*options: Callable[[Any], Any]) -> Callable[[_Command], _Command]:
    def decorate(command: _Command) -> _Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


reading_options = _group(
    click.option("--names", metavar="A,B,...", help="Column names, for a file with no header."),
    click.option("--encoding", help="The text's encoding, such as utf-8, cp1252 or gbk."),
    click.option("--separator", "--sep", metavar="CHAR", help="The character between cells, or 'tab'."),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
    click.option("--missing", metavar="A,B,...", help="The cells that mean missing, beside empty ones."),
    click.option("--sheet", help="The sheet of a workbook."),
)
_MODEL = (
    *("family", "link", "power", "theta", "event", "method", "solver", "cov_type"),
    *("var_weights", "freq_weights", "offset", "exposure", "groups"),
)
model_options = _group(
    click.option(
        "--family",
        default="binomial",
        help="binomial (the default), gaussian, poisson, gamma, inverse_gaussian, negative_binomial, "
        "tweedie, quasibinomial or quasipoisson.",
    ),
    click.option(
        "--link", help="identity, log, logit, probit, cloglog, cauchit, inverse, sqrt or inverse_squared."
    ),
    click.option("--power", type=float, help="The Tweedie family's variance power."),
    click.option("--theta", type=float, help="Fix the negative binomial's theta."),
    click.option("--event", help="The class of a binary outcome to model."),
    click.option("--var-weights", metavar="COLUMN", help="Precision weights, or numbers of trials."),
    click.option("--freq-weights", metavar="COLUMN", help="How many times each row is repeated."),
    click.option("--offset", metavar="COLUMN", help="Added to the linear predictor."),
    click.option("--exposure", metavar="COLUMN", help="Its logarithm is added to the linear predictor."),
    click.option("--cov-type", help="Robust errors: HC0, HC1, HC2, HC3 or cluster."),
    click.option("--groups", metavar="COLUMN", help="The clusters, for cluster errors."),
    click.option(
        "--method", default="ml", help="ml (the default), or firth for finite estimates under separation."
    ),
    click.option("--solver", default="auto", help="auto (the default), irls or newton."),
)
level_option = click.option(
    "--level", type=float, default=0.95, help="The confidence level, 0.95 by default."
)
effect_options = _group(
    level_option,
    click.option(
        "--interval", type=click.Choice(["wald", "profile"]), default="wald", help="The kind of limits."
    ),
    click.option("--crude", is_flag=True, help="Show crude effects beside the adjusted ones."),
    click.option(
        "--per", multiple=True, metavar="[NAME=]UNIT", help="A unit: a number, sd or iqr, as in age=10."
    ),
    click.option(
        "--at", multiple=True, metavar="NAME=A,B,...", help="Stated values for a curve or an interaction."
    ),
)


def take_reading(given: dict[str, Any]) -> Reading:
    from glmstats.cli.sheets import Reading

    names, missing, separator = (given.pop(option) for option in ("names", "missing", "separator"))
    separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(separator, separator)
    if separator is not None and (len(separator) != 1 or not separator.isascii() or separator in '"\r\n'):
        raise InputError(f"--separator must be one plain character, 'tab' or 'space', not {separator!r}.")
    return Reading(
        given.pop("encoding"),
        separator,
        given.pop("decimal"),
        _split(names),
        given.pop("sheet"),
        _split(missing),
    )


def take_model(given: dict[str, Any]) -> dict[str, Any]:
    return {option: given.pop(option) for option in _MODEL}


def take_effects(given: dict[str, Any]) -> dict[str, Any]:
    units = given.pop("per")
    is_for_all = len(units) == 1 and "=" not in units[0]
    per = (
        value(units[0]) if is_for_all else {name: value(unit) for name, unit in pairs(units, "--per").items()}
    )
    at = {name: _split(values) for name, values in pairs(given.pop("at"), "--at").items()}
    return {
        "per": per or None,
        "at": at,
        **{option: given.pop(option) for option in ("level", "interval", "crude")},
    }


def _split(items: str | None) -> tuple[str, ...] | None:
    return None if items is None else tuple(item.strip() for item in items.split(","))


def value(typed: str) -> float | str:
    """A number if it is one, and otherwise the text."""
    try:
        return float(typed)
    except ValueError:
        return typed


def pairs(items: Sequence[str], option: str) -> dict[str, str]:
    found = {}
    for item in items:
        name, equals, assigned = item.partition("=")
        if not equals:
            raise InputError(f"{option} takes NAME=VALUE, such as age=10, not {item!r}.")
        found[name.strip()] = assigned.strip()
    return found


def check_not_input(output: str, *inputs: str) -> None:
    """Refuse to write over a file that is being read, under any of its names."""
    target = Path(output).expanduser()
    if output == "-" or not target.is_file():
        return
    for source in inputs:
        try:
            read = os.fstat(sys.stdin.fileno()) if source == "-" else Path(source).stat()
        except (OSError, ValueError):
            continue
        if os.path.samestat(read, target.stat()):
            raise InputError(
                f"The output {output} is also the input, and would replace it. Choose another name."
            )
