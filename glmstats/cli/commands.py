"""The commands. Each imports the library only once it runs, so that help is instant."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, cast

import click
lazy import matplotlib

import glmstats as gs
from glmstats.cli import audit_and_recalibrate, guards, options, table_and_describe, using, validate_and_drift
from glmstats.cli.output import show, standard_output, tell
from glmstats.core.errors import ConvergenceError, InputError, check_choice
from glmstats.core.spelling import command_line
from glmstats.core.storage import check_target, replacing
from glmstats.core.text import joined
lazy from glmstats.cli.fitting import fits_of
lazy from glmstats.cli.loading import frame_for_models, frames_to_score, load_model
lazy from glmstats.cli.results import RESULTS, ResultOptions, fit_as_data
lazy from glmstats.cli.scoring import scorer_of
lazy from glmstats.core.documents.saving import check_path
lazy from glmstats.files.write import check_writable_format, write_chunks
lazy from glmstats.inference.interpretation.effects import EffectOptions

_PLOTS = (
    *("forest", "effect", "boundary", "binned-residuals", "qq", "influence", "reliability", "roc"),
    *("precision-recall", "decision-curve", "loss", "path", "cv-curve", "random-effects", "actual-expected"),
)


@contextmanager
def _clean_exit(ctx: click.Context) -> Iterator[None]:
    """Turns the library's errors into a message and an exit code."""
    try:
        with command_line(), standard_output():
            yield
    except (InputError, ConvergenceError, MemoryError) as error:
        reason = "Out of memory. Use fewer rows or terms." if isinstance(error, MemoryError) else str(error)
        click.echo(f"Error: {reason}", err=True)
        ctx.exit(2 if isinstance(error, InputError) else 1)


class _Commands(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _clean_exit(ctx):  # this prints the help and the version
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        for stream in (sys.stdout, sys.stderr):
            if hasattr(stream, "reconfigure"):  # a label that the terminal cannot show must not stop the run
                stream.reconfigure(errors="backslashreplace")
        with _clean_exit(ctx):
            return super().invoke(ctx)


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(gs.__version__, prog_name="glmstats")
def main() -> None:
    """Fit, check and explain generalized linear models.

    DATA is a CSV, TSV, xlsx, Parquet, Stata, SPSS or SAS file, perhaps gzipped; a folder of Parquet files;
    or - for standard input. A FORMULA looks like "low ~ age + C(race) * smoke".
    Bad input exits with 2, and a fit that does not converge with 1.
    """


main.add_command(audit_and_recalibrate.audit)
main.add_command(audit_and_recalibrate.recalibrate)
main.add_command(validate_and_drift.validate)
main.add_command(validate_and_drift.drift)
main.add_command(table_and_describe.table)
main.add_command(table_and_describe.describe)
main.add_command(table_and_describe.scorecard)
main.add_command(table_and_describe.subgroups)
main.add_command(using.sql)


@main.command()
@click.argument("data")
@click.argument("formulas", metavar="[FORMULA]...", nargs=-1)
@click.option("--model", metavar="FILE", help="In place of a formula: a saved model, to judge on DATA.")
@click.option(
    "-o", "--output", default="report.html", help="A .html, .md or .docx file; report.html by default."
)
@click.option("--title", help="The report's heading.")
@click.option("--focus", metavar="NAME", help="Report on this one exposure.")
@click.option("--external", metavar="FILE", help="Held-out rows, to judge the model on.")
@options.unseen_option
@options.tolerance_option
@options.model_options
@options.effect_options
@options.reading_options
def report(
    data: str,
    formulas: tuple[str, ...],
    model: str | None,
    output: str,
    title: str | None,
    external: str | None,
    tolerance: float,
    **given: Any,
) -> None:
    """Write a cross-checked report. Several formulas give a comparison.

    With --model, nothing is fitted, and the rows of DATA are taken as held out.
    """
    if bool(formulas) == (model is not None):
        raise InputError("Give either a FORMULA to fit to DATA, or a saved --model to judge on it.")
    check_path(output)
    guards.check_report_not_input(output, data, external, model)
    settings = options.take_effects(given) | {
        "seed": given["seed"],
        "focus": given.pop("focus"),
        "unseen": given.pop("unseen"),
    }
    reading = options.take_reading(dict(given))
    settings |= {"title": title, "tolerance": tolerance}
    if model is None:
        results = fits_of(data, formulas, given)
        fits = [each.fit for each in results]
        held_out, notes = (None, []) if external is None else frame_for_models(external, fits, reading)
        reported = [each.whole for each in results] if len(results) > 1 else results[0].whole
        gs.report(reported, output, data=held_out, **settings)
        tell(*dict.fromkeys(note for each in fits for note in (*each.notes, *each.input_notes)), *notes)
    else:
        _check_nothing_to_fit(external)
        loaded = load_model(model)
        held_out, notes = frame_for_models(data, [loaded], reading)
        gs.report(loaded, output, data=held_out, prevalence=given["prevalence"], **settings)
        tell(*loaded.notes, *notes)
    click.echo(f"Wrote {output}")


def _check_nothing_to_fit(external: str | None) -> None:
    """The seed and the prevalence bear on held-out rows too. Crude effects and profiles need refits."""
    if external is not None:
        raise InputError("With --model, DATA holds the held-out rows. Leave out --external.")
    ctx = click.get_current_context()
    refused = [flag for flag in options.typed_for_fitting(ctx) if flag not in ("--seed", "--prevalence")]
    refused += [f"--{name}" for name in ("crude", "focus") if ctx.params[name]]
    if ctx.params["interval"] == "profile":
        refused.append("--interval profile")
    if refused:
        raise InputError(
            f"A saved model is not fitted again. Leave out {joined(refused)}, or give a formula in "
            "place of --model."
        )


@main.command()
@click.argument("data")
@click.argument("formula")
@click.option("--save", metavar="FILE", help="Save the model as JSON, for predict.")
@options.json_option
@click.option(
    "--show",
    "shown",
    multiple=True,
    metavar="A,B,...",
    help="More results: effects, interpret, profile, anova, importance, margins, goodness, vif, influence, "
    "residuals, dfbetas, random-effects, crosscheck, audit, calibration, actual-expected, validate, "
    "thresholds or decision-curve.",
)
@options.tolerance_option
@click.option("--recall", type=float, help="Show the cut-off that flags this share of the events.")
@click.option(
    "--cost-ratio", type=float, help="Show the cut-off for a missed event that costs this many false alarms."
)
@click.option(
    "--risks", multiple=True, metavar="NAME", help="Adjusted risks, differences and ratios for a predictor."
)
@click.option(
    "--by", multiple=True, metavar="NAME", help="Show marginal effects within this predictor's groups."
)
@click.option(
    "--test", "hypotheses", multiple=True, metavar="EQUATION", help="One of a joint Wald test, such as a=b."
)
@options.model_options
@options.effect_options
@options.reading_options
def fit(
    data: str,
    formula: str,
    save: str | None,
    as_json: bool,
    shown: tuple[str, ...],
    risks: tuple[str, ...],
    hypotheses: tuple[str, ...],
    **given: Any,
) -> None:
    """Fit a model and print it."""
    effects = options.take_effects(given)
    wanted = [name.strip() for names in shown for name in names.split(",")]
    for name in wanted:
        check_choice("--show", name, RESULTS)
    has_effect_options = effects["per"] or effects["at"] or effects["crude"] or effects["interval"] != "wald"
    if has_effect_options and not wanted and not risks:
        wanted = ["effects"]
    settings = ResultOptions(
        effects=cast("EffectOptions", effects),
        tolerance=given.pop("tolerance"),
        recall=given.pop("recall"),
        cost_ratio=given.pop("cost_ratio"),
        seed=given["seed"],
        by=given.pop("by"),
    )
    if settings.by:
        wanted.append("margins")
    if settings.recall is not None or settings.cost_ratio is not None:
        wanted.append("thresholds")
    if save:
        check_target(save)
    guards.check_not_input(save, data)
    (result,) = fits_of(data, (formula,), given)
    fitted = result.fit
    results = (
        fit_as_data(result, settings.level) if as_json else {"summary": result.whole.summary(settings.level)}
    )
    results |= {name: RESULTS[name](fitted, settings) for name in wanted}
    for name in risks:
        results[f"risks by {name}"] = gs.adjusted_risks(
            fitted, name, effects["at"].get(name), level=effects["level"]
        )
    if hypotheses:
        results["wald_test"] = gs.wald_test(fitted, *hypotheses)
    if save:
        fitted.save(save)
    show(results, as_json)


@main.command()
@click.argument("model")
@click.argument("data")
@click.option(
    "-o", "--output", default="-", help="A .csv, .tsv or .parquet file; standard output by default."
)
@click.option(
    "--column", help="The new column's name; prediction by default, or repaired if a repair reads that."
)
@options.probability_option
@click.option(
    "--which", type=click.Choice(["mean", "linear"]), default="mean", help="The scale to predict on."
)
@click.option("--interval", type=click.Choice(["confidence", "prediction"]), help="Add columns of limits.")
@options.level_option
@click.option("--offset", metavar="COLUMN|NUMBER", help="Use this in place of the model's offset column.")
@click.option(
    "--exposure", metavar="COLUMN|NUMBER", help="Use this in place of its exposure column; 1 gives rates."
)
@click.option(
    "--var-weights", metavar="COLUMN|NUMBER", help="Likewise the weights, for a prediction interval."
)
@click.option(
    "--reasons", type=click.IntRange(0), default=0, help="Add so many of the parts that raise it most."
)
@options.against_option
@options.unseen_option
@options.stream_option
@options.reading_options
def predict(
    model: str,
    data: str,
    output: str,
    column: str | None,
    probability: str | None,
    stream: bool,
    **given: Any,
) -> None:
    """Score a file with a saved model or repair. Every row is kept, in order.

    A repair reads the columns that it was made from, unless --probability names others.
    """
    check_writable_format(output)
    guards.check_not_input(output, data, model)
    loaded = gs.load(model)
    reading = options.take_reading(given)
    typed = {name: given.pop(name) for name in ("offset", "exposure", "var_weights")}
    if given["interval"] != "prediction":
        del typed["var_weights"]
    sources: dict[str, Any] = {name: text and options.value(text) for name, text in typed.items()}
    explaining = {"reasons": given.pop("reasons"), "against": options.reference_row(given.pop("against"))}
    scorer = scorer_of(loaded, column, probability, sources | given, explaining)
    frames = frames_to_score(data, scorer.models, scorer.needed, reading, stream)
    with nullcontext(sys.stdout.buffer) if output == "-" else replacing(output) as target:
        write_chunks((scorer.score(parser, frame) for parser, frame in frames), output, target)
        target.flush()
    tell(*scorer.notes())


@main.command()
@click.argument("data")
@click.argument("formulas", nargs=-1, required=True)
@click.option("--external", metavar="FILE", help="Held-out rows, to compare them on instead.")
@options.unseen_option
@options.json_option
@options.model_options
@options.reading_options
def compare(
    data: str, formulas: tuple[str, ...], external: str | None, unseen: Any, as_json: bool, **given: Any
) -> None:
    """Compare models by likelihood ratio, AIC and BIC; or on held-out rows."""
    guards.check_not_input(None, data, external)
    reading = options.take_reading(dict(given))
    fits = [each.fit for each in fits_of(data, formulas, given)]
    held_out, notes = (None, []) if external is None else frame_for_models(external, fits, reading)
    show(
        {
            "compare": gs.compare(*fits)
            if held_out is None
            else gs.compare(*fits, data=held_out, unseen=unseen)
        },
        as_json,
    )
    tell(*fits[-1].input_notes, *notes)


@main.command()
@click.argument("data")
@click.argument("formula")
@click.option("--set", "first", multiple=True, metavar="NAME=VALUE", help="A value of the first setting.")
@click.option(
    "--against", "second", multiple=True, metavar="NAME=VALUE", help="A value of the second setting."
)
@click.option(
    "--weight", multiple=True, metavar="COEFFICIENT=NUMBER", help="Or a term of a linear combination."
)
@click.option(
    "--scale", type=click.Choice(["link", "mean"]), default="link", help="The scale of the difference."
)
@options.level_option
@options.json_option
@options.model_options
@options.reading_options
def contrast(
    data: str,
    formula: str,
    first: tuple[str, ...],
    second: tuple[str, ...],
    weight: tuple[str, ...],
    as_json: bool,
    **given: Any,
) -> None:
    """Contrast two settings of the predictors, or combine coefficients."""
    if bool(weight) == bool(first) or bool(first) != bool(second):
        raise InputError("Give two settings with --set and --against, or a linear combination with --weight.")
    guards.check_not_input(None, data)
    fitted = fits_of(data, (formula,), given)[0].fit
    if weight:  # a coefficient's name can itself hold an equals sign
        table = gs.contrast(
            fitted,
            {item.rpartition("=")[0]: options.value(item.rpartition("=")[2]) for item in weight},
            **given,
        )
    else:
        table = gs.contrast(
            fitted, options.pairs(first, "--set"), options.pairs(second, "--against"), **given
        )
    show({"contrast": table}, as_json)
    tell(*fitted.input_notes)


@main.command()
@click.argument("kind", type=click.Choice(_PLOTS))
@click.argument("data")
@click.argument("formula")
@click.option("-o", "--output", required=True, help="A .png, .svg or .pdf file.")
@click.option("--variable", metavar="NAME", help="The predictor, for a plot along one.")
@click.option("--against", metavar="VALUE", help="Draw an effect curve as ratios against this value.")
@options.model_options
@options.effect_options
@options.reading_options
def plot(kind: str, data: str, formula: str, output: str, variable: str | None, **given: Any) -> None:
    """Draw one plot."""
    form = check_target(output).suffix.lower().lstrip(".")
    check_choice("The output's ending", form, ("png", "svg", "pdf"))
    if kind == "effect" and variable is None:
        raise InputError("An effect curve needs its predictor. Name it with --variable.")
    guards.check_not_input(output, data)
    effects = options.take_effects(given)
    reference = given.pop("against")
    (result,) = fits_of(data, (formula,), given)
    fitted = result.fit
    held = {name: values[0] for name, values in effects["at"].items()}
    curve = {
        "variable": variable,
        "at": held,
        "level": effects["level"],
        "labels": effects["labels"],
        "reference": reference,
    }
    extra: dict[str, Any] = {
        "forest": effects,
        "effect": curve,
        "binned-residuals": {"by": variable},
        "actual-expected": {"by": variable, "level": effects["level"]},
        "reliability": {"level": effects["level"]},
        "random-effects": {"level": effects["level"]},
    }.get(kind, {})
    with matplotlib.rc_context({"svg.fonttype": "none"}), replacing(output) as stream:
        matplotlib.use("agg")
        getattr(gs.plot, kind.replace("-", "_"))(result.whole, **extra).savefig(stream, format=form, dpi=150)
    tell(*fitted.notes, *fitted.input_notes)
    click.echo(f"Wrote {output}")
