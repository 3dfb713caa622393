"""The commands that print or save tables for a paper."""

from typing import Any

import click

import glmstats as gs
from glmstats.cli import guards, options
from glmstats.cli.output import tell
from glmstats.core.errors import InputError
lazy from glmstats.cli.fitting import fits_of
lazy from glmstats.cli.loading import load_model
lazy from glmstats.core.documents.saving import TABLE_FORMATS, check_path
lazy from glmstats.core.tables import Table

_output_option = click.option(
    "-o", "--output", help="A .docx, .xlsx, .tex, .md, .html or .csv file. By default the table is printed."
)
_variable_option = click.option(
    "--variable", "variables", multiple=True, metavar="NAME", help="One to show; by default all."
)
_digits_option = click.option("--digits", type=int, help="The number of decimals.")


def _check_output(output: str | None, data: str) -> None:
    if output is not None:
        check_path(output, TABLE_FORMATS)
    guards.check_not_input(output, data)


def _hand_over(result: Table, output: str | None) -> None:
    click.echo(result if output is None else f"Wrote {result.save(output)}")


@click.command()
@click.argument("model")
@_output_option
@_digits_option
@click.option("--at", multiple=True, metavar="NAME=A,B,...", help="The values at which to list a predictor.")
@options.against_option
@click.option("--double", type=float, default=20, help="The points that double the odds.")
@options.label_option
def scorecard(model: str, output: str | None, digits: int | None, double: float, **given: Any) -> None:
    """A saved model as a table of points, or with the log link as a rating table."""
    _check_output(output, model)
    at = options.pairs(given["at"], "--at")
    card = gs.scorecard(
        load_model(model),
        at={name: list(map(options.value, options.split(values) or ())) for name, values in at.items()},
        against=options.reference_row(given["against"]),
        double=double,
        labels=options.pairs(given["labels"], "--label"),
    )
    click.echo(card.summary(digits) if output is None else f"Wrote {card.save(output, digits=digits)}")


@click.command()
@click.argument("data")
@click.argument("formulas", metavar="FORMULA...", nargs=-1, required=True)
@_output_option
@_variable_option
@_digits_option
@click.option("--trend", is_flag=True, help="Test for a trend across ordered levels.")
@click.option(
    "--style",
    type=click.Choice(["effects", "coefficients"]),
    default="effects",
    help="Effects with limits, or coefficients over errors.",
)
@options.model_options
@options.effect_options
@options.reading_options
def table(
    data: str, formulas: tuple[str, ...], output: str | None, variables: tuple[str, ...], **given: Any
) -> None:
    """One model, or several side by side, for a paper."""
    _check_output(output, data)
    settings = options.take_effects(given) | {name: given.pop(name) for name in ("digits", "trend", "style")}
    fits = [each.fit for each in fits_of(data, formulas, given)]
    settings["at"] = settings["at"] or None
    _hand_over(gs.table(fits if len(fits) > 1 else fits[0], variables=variables or None, **settings), output)
    tell(*fits[-1].input_notes)


@click.command()
@click.argument("data")
@_output_option
@click.option("--by", metavar="NAME", help="The column of groups.")
@_variable_option
@click.option("--median", multiple=True, metavar="NAME", help="Give this one's median and quartiles.")
@click.option("--survey-weights", metavar="COLUMN", help="A survey's sampling weights.")
@_digits_option
@options.label_option
@options.reading_options
def describe(
    data: str, output: str | None, variables: tuple[str, ...], survey_weights: str | None, **given: Any
) -> None:
    """Table 1: the rows, overall and by group."""
    _check_output(output, data)
    frame = gs.read(data, **vars(options.take_reading(given)))
    given["labels"] = options.pairs(given["labels"], "--label")
    survey = None if survey_weights is None else gs.Survey(survey_weights)
    _hand_over(gs.describe(frame, variables=variables or None, survey=survey, **given), output)
    tell(*frame.attrs["notes"])


@click.command()
@click.argument("data")
@click.argument("formula")
@click.option("--variable", required=True, metavar="NAME", help="The exposure.")
@click.option(
    "--by",
    multiple=True,
    required=True,
    metavar="NAME",
    help="A predictor that makes subgroups, or an expression of one.",
)
@_output_option
@options.model_options
@options.effect_options
@options.reading_options
def subgroups(
    data: str, formula: str, variable: str, by: tuple[str, ...], output: str | None, **given: Any
) -> None:
    """One exposure's effect within subgroups."""
    _check_output(output, data)
    effects = options.take_effects(given)
    if effects.pop("at") or effects.pop("crude") or effects.pop("interval") != "wald":
        raise InputError("Subgroups take no --at, --crude or --interval. Leave those out.")
    fit = fits_of(data, (formula,), given)[0].fit
    _hand_over(gs.subgroups(fit, variable, by, **effects), output)
    tell(*fit.input_notes)
