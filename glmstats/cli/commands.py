"""The commands. Each imports the library only once it runs, so that help is instant."""

from __future__ import annotations

import json
import sys
from typing import TYPE_CHECKING, Any

import click

import glmstats as gs
from glmstats.cli import options
from glmstats.errors import ConvergenceError, InputError, check_choice
from glmstats.storage import check_target, replacing

if TYPE_CHECKING:
    from glmstats.models.fit import Fit

_PLOTS = ("forest", "effect", "boundary", "binned-residuals", "qq", "influence")


class _Commands(click.Group):
    """Turns the library's errors into a message and an exit code."""

    def invoke(self, ctx: click.Context) -> Any:
        for stream in (sys.stdout, sys.stderr):
            if hasattr(stream, "reconfigure"):  # a label that the terminal cannot show must not stop the run
                stream.reconfigure(errors="backslashreplace")
        try:
            return super().invoke(ctx)
        except (InputError, ConvergenceError, MemoryError) as error:
            reason = (
                "Out of memory. Use fewer rows or terms." if isinstance(error, MemoryError) else str(error)
            )
            click.echo(f"Error: {_in_options(reason)}", err=True)
            ctx.exit(2 if isinstance(error, InputError) else 1)


def _in_options(message: str) -> str:
    """A message's remedy as the command line spells it."""
    spellings = {
        'method="firth"': "--method firth",
        "as in event=": "as in --event ",
        "cov_type='cluster' and groups": "--cov-type cluster and --groups",
        "cov_type='cluster'": "--groups",
        "as var_weights": "with --var-weights",
        "such as power=": "such as --power ",
        "choose another family": "choose another --family",
    }
    for library, command in spellings.items():
        message = message.replace(library, command)
    return message


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(gs.__version__, prog_name="glmstats")
def main() -> None:
    """Fit, check and explain generalized linear models.

    DATA is a CSV, TSV, xlsx or Parquet file, or - for standard input. A FORMULA looks like
    "low ~ age + C(race) * smoke". Bad input exits with 2, and a fit that does not converge with 1.
    """


def _fits(data: str, formulas: tuple[str, ...], given: dict[str, Any]) -> list[Fit]:
    from glmstats.cli.loading import fit_file

    return fit_file(data, formulas, options.take_reading(given), options.take_model(given))


def _tell(*notes: str) -> None:
    from glmstats.text import paragraph

    for note in notes:
        click.echo(paragraph(_in_options(note)), err=True)


def _show(results: dict[str, Any], as_json: bool) -> None:
    from glmstats.cli.results import plain_data

    if as_json:
        click.echo(json.dumps(plain_data(results), indent=2, allow_nan=False))
    else:
        click.echo(_in_options("\n\n".join(map(str, results.values()))))


_json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


@main.command()
@click.argument("data")
@click.argument("formula")
@click.option("-o", "--output", default="report.html", help="A .html or .md file; report.html by default.")
@click.option("--title", help="The report's heading.")
@options.model_options
@options.effect_options
@options.reading_options
def report(data: str, formula: str, output: str, title: str | None, **given: Any) -> None:
    """Write a cross-checked report."""
    from glmstats.reporting.writing import check_report_path

    check_report_path(output)
    options.check_not_input(output, data)
    effects = options.take_effects(given)
    (fitted,) = _fits(data, (formula,), given)
    gs.report(fitted, output, title=title, **effects)
    _tell(*fitted.notes, *fitted.input_notes)
    click.echo(f"Wrote {output}")


@main.command()
@click.argument("data")
@click.argument("formula")
@click.option("--save", metavar="FILE", help="Save the model as JSON, for predict.")
@_json_option
@click.option(
    "--show",
    multiple=True,
    metavar="A,B,...",
    help="More results: effects, interpret, profile, anova, importance, margins, goodness, vif, influence, "
    "residuals, dfbetas or crosscheck.",
)
@click.option(
    "--risks", multiple=True, metavar="NAME", help="Adjusted risks, differences and ratios for a predictor."
)
@options.model_options
@options.effect_options
@options.reading_options
def fit(
    data: str,
    formula: str,
    save: str | None,
    as_json: bool,
    show: tuple[str, ...],
    risks: tuple[str, ...],
    **given: Any,
) -> None:
    """Fit a model and print it."""
    from glmstats.cli.results import RESULTS, fit_as_data

    effects = options.take_effects(given)
    wanted = [name.strip() for names in show for name in names.split(",")]
    for name in wanted:
        check_choice("--show", name, RESULTS)
    if (
        not wanted
        and not risks
        and (effects["per"] or effects["at"] or effects["crude"] or effects["interval"] != "wald")
    ):
        wanted = ["effects"]
    if save:
        check_target(save)
        options.check_not_input(save, data)
    (fitted,) = _fits(data, (formula,), given)
    results = (
        fit_as_data(fitted, effects["level"]) if as_json else {"summary": fitted.summary(effects["level"])}
    )
    results |= {name: RESULTS[name](fitted, effects) for name in wanted}
    for name in risks:
        results[f"risks by {name}"] = gs.adjusted_risks(
            fitted, name, effects["at"].get(name), level=effects["level"]
        )
    if save:
        fitted.save(save)
    _show(results, as_json)


@main.command()
@click.argument("model")
@click.argument("data")
@click.option(
    "-o", "--output", default="-", help="A .csv, .tsv or .parquet file; standard output by default."
)
@click.option("--column", default="prediction", help="The new column's name; prediction by default.")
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
@options.reading_options
def predict(model: str, data: str, output: str, column: str, **given: Any) -> None:
    """Score a file with a saved model. Every row is kept, in order."""
    from glmstats.cli.loading import frame_to_score
    from glmstats.cli.scoring import check_output, write_scored

    options.check_not_input(output, data, model)
    loaded, reading = gs.load(model), options.take_reading(given)
    typed = {name: given.pop(name) for name in ("offset", "exposure", "var_weights")}
    if given["interval"] != "prediction":
        del typed["var_weights"]
    sources: dict[str, Any] = {name: text and options.value(text) for name, text in typed.items()}
    typer, frame = frame_to_score(data, loaded, reading, sources)
    found = loaded.predict(frame, **sources, **given)
    added = (
        {column: found.to_numpy()}
        if found.ndim == 1
        else {
            column + f"_{name}" * (name != "estimate"): found[name].to_numpy()
            for name in found
            if not name.endswith("std_error")
        }
    )
    check_output(typer.sheet, list(added), output)
    if output == "-":
        write_scored(typer.sheet, added, typer.decimal, output, sys.stdout.buffer)
    else:
        with replacing(output) as stream:
            write_scored(typer.sheet, added, typer.decimal, output, stream)
    blank = int((added[column] != added[column]).sum())
    undone = (
        f"{blank:,} of {len(frame):,} rows have no prediction: a value is missing, or the fitted data "
        f"do not determine it."
    )
    scale = f", on the {loaded.family.link.name} scale" * (given["which"] == "linear")
    _tell(f"The column {column!r} is {loaded.modelled}{scale}.")
    _tell(*typer.notes, *loaded.notes, *([undone] * (blank > 0)))


@main.command()
@click.argument("data")
@click.argument("formulas", nargs=-1, required=True)
@_json_option
@options.model_options
@options.reading_options
def compare(data: str, formulas: tuple[str, ...], as_json: bool, **given: Any) -> None:
    """Compare models by likelihood ratio, AIC and BIC."""
    fits = _fits(data, formulas, given)
    _show({"compare": gs.compare(*fits)}, as_json)
    _tell(*fits[-1].input_notes)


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
@_json_option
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
    (fitted,) = _fits(data, (formula,), given)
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
    _show({"contrast": table}, as_json)
    _tell(*fitted.input_notes)


@main.command()
@click.argument("kind", type=click.Choice(_PLOTS))
@click.argument("data")
@click.argument("formula")
@click.option("-o", "--output", required=True, help="A .png, .svg or .pdf file.")
@click.option("--variable", metavar="NAME", help="The predictor, for an effect curve or binned residuals.")
@options.model_options
@options.effect_options
@options.reading_options
def plot(kind: str, data: str, formula: str, output: str, variable: str | None, **given: Any) -> None:
    """Draw one plot."""
    import matplotlib

    form = check_target(output).suffix.lower().lstrip(".")
    check_choice("The output's ending", form, ("png", "svg", "pdf"))
    if kind == "effect" and variable is None:
        raise InputError("An effect curve needs its predictor. Name it with --variable.")
    options.check_not_input(output, data)
    effects = options.take_effects(given)
    (fitted,) = _fits(data, (formula,), given)
    held = {name: values[0] for name, values in effects["at"].items()}
    curve = {"variable": variable, "at": held, "level": effects["level"]}
    extra: dict[str, Any] = {"forest": effects, "effect": curve, "binned-residuals": {"by": variable}}.get(
        kind, {}
    )
    with matplotlib.rc_context({"svg.fonttype": "none"}), replacing(output) as stream:
        matplotlib.use("agg")
        getattr(gs.plot, kind.replace("-", "_"))(fitted, **extra).savefig(stream, format=form, dpi=150)
    _tell(*fitted.notes, *fitted.input_notes)
    click.echo(f"Wrote {output}")
