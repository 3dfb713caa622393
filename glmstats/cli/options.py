"""Groups of options that several commands share, and their values as the library takes them."""

from collections.abc import Callable, Sequence
from typing import Any

import click
from click.core import ParameterSource

from glmstats.core.errors import InputError
lazy from glmstats.files.raw_table import ReadOptions, separator_character


def _group[Command: Callable[..., Any]](*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


reading_options = _group(
    click.option("--names", metavar="A,B,...", help="Column names, for a file with no header."),
    click.option("--encoding", help="The text's encoding, such as utf-8, cp1252 or gbk."),
    click.option("--separator", "--sep", metavar="CHAR", help="The character between cells, or 'tab'."),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
    click.option(
        "--missing",
        multiple=True,
        metavar="A,B,...",
        help="The cells that mean missing, beside empty ones, or one column's as in income=98,99; "
        "or drop, impute or indicator, for a fit.",
    ),
    click.option(
        "--codes",
        multiple=True,
        metavar="A,B,...",
        help="The labelled columns to keep as their numbers, or . for all; "
        "or exhaustive or random, for ecoc's kind of code.",
    ),
    click.option("--sheet", help="The sheet of a workbook."),
)
against_option = click.option(
    "--against", multiple=True, metavar="NAME=VALUE", help="Another value for the reference row of the parts."
)
probability_option = click.option(
    "--probability",
    metavar="COLUMN|CLASS=COLUMN,...",
    help="The probabilities that some model gave: one column, or a list with one for each class. A column "
    "named CLASS or probability_CLASS needs no CLASS=.",
)
scored_file_options = _group(
    click.option("--outcome", metavar="COLUMN", help="The outcomes."),
    probability_option,
    click.option(
        "--features", metavar="A,B,...", help="The predictors, to find and mend where those are wrong."
    ),
    click.option("--event", help="The class of the outcome that the probabilities are of."),
    click.option("--freq-weights", metavar="COLUMN", help="How many times each row is repeated."),
    click.option(
        "--var-weights", metavar="COLUMN", help="Numbers of trials; with robust errors, sampling weights."
    ),
    click.option(
        "--cov-type", help="Robust errors, such as HC0, which declare --var-weights to be sampling weights."
    ),
    click.option("--groups", metavar="COLUMN", help="The clusters, if the rows are not independent."),
)
_SURVEY = (
    click.option("--survey-weights", metavar="COLUMN", help="A survey's sampling weights."),
    click.option("--strata", metavar="COLUMN", help="Its strata."),
    click.option("--psu", metavar="COLUMN", help="Its primary sampling units."),
    click.option("--fpc", metavar="COLUMN", help="The units in the population of each stratum."),
)
#: The words of --missing that say what to do, and are no cells.
_HANDLINGS = ("drop", "impute", "indicator")
#: The words of --codes that are for ecoc, and are no columns.
_CODE_KINDS = ("exhaustive", "random")
_MODEL = (
    click.option(
        "--family",
        default="binomial",
        help="binomial (the default), gaussian, poisson, gamma, inverse_gaussian, negative_binomial, "
        "tweedie, quasibinomial or quasipoisson; or for many classes multinomial, ordinal, ovo, ovr or ecoc.",
    ),
    click.option(
        "--link", help="identity, log, logit, probit, cloglog, cauchit, inverse, sqrt or inverse_squared."
    ),
    click.option("--power", type=float, help="The Tweedie family's variance power."),
    click.option("--theta", type=float, help="Fix the negative binomial's theta."),
    click.option("--event", help="The class of a binary outcome to model."),
    click.option(
        "--var-weights",
        metavar="COLUMN",
        help="Precisions or numbers of trials; with robust errors, sampling weights.",
    ),
    click.option("--freq-weights", metavar="COLUMN", help="How many times each row is repeated."),
    click.option("--offset", metavar="COLUMN", help="Added to the linear predictor."),
    click.option("--exposure", metavar="COLUMN", help="Its logarithm is added to the linear predictor."),
    click.option(
        "--cov-type", help="Robust errors: HC0, HC1, HC2 or HC3; or with --groups, CR2 (the default) or CR1."
    ),
    click.option(
        "--groups",
        multiple=True,
        metavar="COLUMN",
        help="The clusters, for errors and folds. Twice for two ways.",
    ),
    *_SURVEY,
    click.option(
        "--subset", metavar="COLUMN", help="Use the rows where it is true. The others stay in a survey."
    ),
    click.option("--imputations", "m", type=int, help="With --missing impute: how many; 20 by default."),
    click.option("--using", metavar="A,B,...", help="With --missing impute: other columns to impute from."),
    click.option("--method", help="ml (the default), or firth for finite estimates under separation."),
    click.option("--alpha", type=float, help="The strength of a penalty."),
    click.option("--l1-ratio", type=float, help="The lasso's share of it: 1 by default, 0 for ridge."),
    click.option("--cv", "folds", type=int, metavar="FOLDS", help="Choose the strength by cross-validation."),
    click.option(
        "--score", help="With --cv: deviance (the default), auc, brier, recall, f1, mse and others."
    ),
    click.option("--rule", type=click.Choice(["best", "1se"]), help="With --cv: which strength to choose."),
    click.option(
        "--refine",
        flag_value=True,
        default=None,
        help="Add the curves and pairs that earn a place, and shrink.",
    ),
    click.option(
        "--monotone",
        multiple=True,
        metavar="NAME=1|-1",
        help="With --refine: predictions never fall (1) or never rise (-1) along this number.",
    ),
    click.option(
        "--sampling", type=click.Choice(["undersample", "oversample"]), help="Rebalance the classes."
    ),
    click.option("--ratio", type=float, help="With --sampling: common rows for each rare one; 1 by default."),
    click.option(
        "--uncorrected",
        "correct",
        flag_value=False,
        default=None,
        help="With --sampling: do not correct the base rate.",
    ),
    click.option(
        "--prevalence", type=float, help="The real share of events, if the rows were sampled by outcome."
    ),
    click.option("--solver", help="auto (the default), irls, newton, gd, sgd or minibatch."),
    click.option("--learning-rate", type=float, help="A fixed step, for textbook gradient descent."),
    click.option("--batch-size", type=int, help="The rows behind each step of a descent."),
    click.option("--loss-change", type=float, help="Stop a descent when the mean loss changes by less."),
    click.option("--gradient-norm", type=float, help="Stop a descent when the gradient is shorter."),
    click.option("--max-iter", type=int, help="The most iterations of a descent."),
    click.option(
        "--no-standardize",
        "standardize",
        flag_value=False,
        default=None,
        help="Descend on the columns as they are.",
    ),
    click.option("--reference", help="The class that a multinomial model compares with."),
    click.option("--order", metavar="A,B,...", help="An ordinal outcome's classes, from the lowest up."),
    click.option(
        "--ties", type=click.Choice(["probability", "accuracy"]), help="With ovr: what settles a tie."
    ),
    click.option("--ternary", flag_value=True, default=None, help="With ecoc: let a fit leave classes out."),
    click.option("--length", type=int, help="With a random code: the number of fits."),
    click.option(
        "--decoding", help="With ecoc: loss (the default), hamming, euclidean, manhattan or minkowski."
    ),
    click.option("--minkowski-p", "p", type=float, help="The order of the Minkowski distance."),
    click.option("--seed", type=int, default=0, help="For sampling, imputations, folds, batches and codes."),
)
stream_option = click.option(
    "--stream", is_flag=True, help="Read DATA in chunks. Files over 1 GB always are."
)
model_options = _group(
    *_MODEL,
    stream_option,
    click.option(
        "--scheduler",
        metavar="NAME|ADDRESS",
        help="Stream on Dask's threads, processes or synchronous scheduler, or on a cluster.",
    ),
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
tolerance_option = click.option(
    "--tolerance", type=float, default=1.25, help="The factor by which the odds may be off; 1.25 by default."
)
level_option = click.option(
    "--level", type=float, default=0.95, help="The confidence level, 0.95 by default."
)
unseen_option = click.option(
    "--unseen",
    type=click.Choice(["error", "missing", "average"]),
    default="error",
    help="For a level that the model has not seen: stop, make no prediction, or average over the levels.",
)
label_option = click.option(
    "--label",
    "labels",
    multiple=True,
    metavar="NAME=WORDS",
    help="What to call a column, or a level such as race[2].",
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
    label_option,
)


def typed_for_fitting(ctx: click.Context) -> list[str]:
    """The options on this command line that only say how to fit a model."""
    names = {each.name for each in click.command()(model_options(lambda: None)).params}
    typed = [
        each.opts[0]
        for each in ctx.command.params
        if each.name in names and ctx.get_parameter_source(str(each.name)) is ParameterSource.COMMANDLINE
    ]
    typed += [f"--missing {each}" for each in ctx.params["missing"] if each in _HANDLINGS]
    return typed + [f"--codes {each}" for each in ctx.params["codes"] if each in _CODE_KINDS]


def take_reading(given: dict[str, Any]) -> ReadOptions:
    cells = [each for each in given.pop("missing") if each not in _HANDLINGS]
    coded = [name for each in given.pop("codes") if each not in _CODE_KINDS for name in split(each) or ()]
    return ReadOptions(
        encoding=given.pop("encoding"),
        separator=separator_character(given.pop("separator")),
        decimal=given.pop("decimal"),
        names=split(given.pop("names")),
        sheet=given.pop("sheet"),
        missing=_missing_cells(cells),
        codes=True if "." in coded else tuple(coded),
    )


def _missing_cells(items: Sequence[str]) -> tuple[str, ...] | dict[str, tuple[str, ...]] | None:
    """The values of --missing: all for every column, or each as COLUMN=A,B."""
    if not any("=" in item for item in items):
        return split(",".join(items)) if items else None
    by_column: dict[str, tuple[str, ...]] = {}
    for item in items:
        name, equals, cells = item.partition("=")
        if not equals or "=" in cells:
            raise InputError(
                f"--missing {item} must name one column, since codes are given by column. Repeat the option "
                "for each, as in --missing income=98,99 --missing age=999."
            )
        by_column[name.strip()] = by_column.get(name.strip(), ()) + (split(cells) or ())
    return by_column


def take_model(given: dict[str, Any]) -> dict[str, Any]:
    names = [each.name for each in click.command()(_group(*_MODEL)(lambda: None)).params]
    handling = next((each for each in given["missing"] if each in _HANDLINGS), None)
    code_kind = next((each for each in given["codes"] if each in _CODE_KINDS), None)
    model = {str(name): given.pop(str(name)) for name in names}
    return model | {
        "groups": list(model["groups"]) or None,
        "monotone": _directions(model["monotone"]) or None,
        "missing": handling,
        "codes": code_kind,
    }


def _directions(items: Sequence[str]) -> dict[str, int]:
    """The values of --monotone, which may be repeated or hold a list."""
    directions = {}
    for item in (each for listed in items for each in split(listed) or ()):
        name, _, sign = map(str.strip, item.rpartition("="))
        if not name or sign not in ("1", "+1", "-1") or name in directions:
            raise InputError(f"--monotone takes NAME=1 or NAME=-1, once for each number, not {item!r}.")
        directions[name] = int(sign)
    return directions


def take_effects(given: dict[str, Any]) -> dict[str, Any]:
    units = given.pop("per")
    is_for_all = len(units) == 1 and "=" not in units[0]
    per = (
        value(units[0]) if is_for_all else {name: value(unit) for name, unit in pairs(units, "--per").items()}
    )
    at = {name: split(values) for name, values in pairs(given.pop("at"), "--at").items()}
    return {
        "per": per or None,
        "at": at,
        "labels": pairs(given.pop("labels"), "--label"),
        **{option: given.pop(option) for option in ("level", "interval", "crude")},
    }


def reference_row(items: Sequence[str]) -> dict[str, float | str]:
    """The values of --against."""
    return {name: value(typed) for name, typed in pairs(items, "--against").items()}


def split(items: str | None) -> tuple[str, ...] | None:
    return None if items is None else tuple(item.strip() for item in items.split(","))


def value(typed: str) -> float | str:
    """A number if it is one, and otherwise the text."""
    try:
        return float(typed)
    except ValueError:
        return typed


def pairs(items: Sequence[str], option: str) -> dict[str, str]:
    by_name = {}
    for item in items:
        name, equals, assigned = item.partition("=")
        if not equals:
            raise InputError(f"{option} takes NAME=VALUE, such as age=10, not {item!r}.")
        by_name[name.strip()] = assigned.strip()
    return by_name
