"""The commands that judge and repair probabilities."""

from typing import Any

import click

import glmstats as gs
from glmstats.cli import guards, options, output
from glmstats.core.errors import InputError
from glmstats.core.storage import check_target
lazy from glmstats.cli.loading import frame_for_models, named_frame
lazy from glmstats.core.documents.saving import check_path, write
lazy from glmstats.files.raw_table import ReadOptions
lazy from glmstats.prediction.scoring import of_arrays
lazy from glmstats.reporting.contents import of_predictions

_prevalence = click.option(
    "--prevalence", type=float, help="The real share of events, if the rows were sampled by outcome."
)


@click.command()
@click.argument("data")
@click.option("--outcome", metavar="COLUMN", help="The outcomes.")
@click.option("--probability", metavar="COLUMN", help="The probabilities that some model gave them.")
@click.option(
    "--features", metavar="A,B,...", help="The predictors, to find groups of rows in which they are wrong."
)
@click.option("--model", metavar="FILE", help="Or a saved model, to audit on DATA.")
@click.option("--event", help="The class of the outcome that the probabilities are of.")
@click.option("--freq-weights", metavar="COLUMN", help="How many times each row is repeated.")
@click.option(
    "--var-weights", metavar="COLUMN", help="Numbers of trials; with robust errors, sampling weights."
)
@click.option(
    "--cov-type", help="Robust errors, such as HC0, which declare --var-weights to be sampling weights."
)
@click.option("--groups", metavar="COLUMN", help="The clusters, if the rows are not independent.")
@options.unseen_option
@options.tolerance_option
@_prevalence
@click.option("-o", "--output", "path", metavar="FILE", help="Also write a .html, .md or .docx report.")
@options.json_option
@options.reading_options
def audit(data: str, model: str | None, path: str | None, as_json: bool, unseen: str, **given: Any) -> None:
    """Judge whether probabilities are true ones, on rows that played no part in making them.

    To audit a formula on its own rows, use fit --show audit, or report.
    """
    reading = options.take_reading(given)
    settings = {name: given.pop(name) for name in ("tolerance", "prevalence")}
    if (model is not None and any(given.values())) or (
        model is None and not (given["outcome"] and given["probability"])
    ):
        raise InputError("Name the two columns with --outcome and --probability, or else give only --model.")
    _check_unseen(unseen, has_model=model is not None)
    if path is None:
        guards.check_not_input(None, data, model)
    else:
        check_path(path)
        guards.check_report_not_input(path, data, model)
    result, notes = (
        _of_columns(data, reading, path, given, settings)
        if model is None
        else _of_model(data, reading, path, model, settings | {"unseen": unseen})
    )
    output.show({"": result}, as_json)
    output.tell(*notes)
    if path is not None:
        output.tell(f"Wrote {path}")


def _check_unseen(unseen: str, *, has_model: bool) -> None:
    if unseen != "error" and not has_model:
        raise InputError("--unseen is for the rows that a saved model predicts. Leave it out here.")


def _of_model(
    data: str, reading: ReadOptions, path: str | None, model: str, settings: dict[str, Any]
) -> tuple[Any, list[str]]:
    frame, notes = frame_for_models(data, [loaded := gs.load(model)], reading)
    result = gs.audit(loaded, frame, **settings)
    if path is not None:
        gs.report(loaded, path, data=frame, **settings)
    return result, notes


def _of_columns(
    data: str, reading: ReadOptions, path: str | None, given: dict[str, Any], settings: dict[str, Any]
) -> tuple[Any, list[str]]:
    features = list(options.split(given["features"]) or ())
    by_row = {option: given[option] for option in ("freq_weights", "var_weights", "groups") if given[option]}
    if given["outcome"] in (given["probability"], *features):
        raise InputError(
            f"{given['outcome']!r} is the outcome, so it cannot also be the probability or a feature."
        )
    frame, notes = named_frame(
        data, [given["outcome"], given["probability"], *features, *by_row.values()], reading, given["groups"]
    )
    y = frame[given["outcome"]]
    p = frame[given["probability"]]
    rows: Any = {option: frame[name] for option, name in by_row.items()}
    rows |= {"event": given["event"], "cov_type": given["cov_type"]}
    result = gs.audit_predictions(y, p, frame[features] if features else None, **rows, **settings)
    if path is not None:
        scored = of_arrays(y, p, settings["prevalence"], rows)
        write(of_predictions(scored, result, None), check_path(path))
    return result, notes


@click.command()
@click.argument("model")
@click.argument("data", required=False)
@click.option(
    "-o", "--output", "path", required=True, metavar="FILE", help="Where to save the repaired model."
)
@click.option(
    "--method",
    type=click.Choice(["prevalence", "intercept", "slope", "isotonic"]),
    help="slope by default, or prevalence without DATA.",
)
@click.option("--outcome", metavar="COLUMN", help="With no MODEL, the outcomes in DATA.")
@click.option("--probability", metavar="COLUMN", help="And the probabilities that some model gave them.")
@click.option("--event", help="The class of the outcome that those are of.")
@_prevalence
@options.unseen_option
@options.reading_options
def recalibrate(
    model: str,
    data: str | None,
    outcome: str | None,
    probability: str | None,
    event: str | None,
    path: str,
    method: str | None,
    prevalence: float | None,
    unseen: Any,
    **given: Any,
) -> None:
    """Repair a saved model, on the rows of DATA or for a known prevalence.

    To repair any model's probabilities, give DATA alone, with --outcome and --probability.
    """
    check_target(path)
    guards.check_not_input(path, model, data)
    reading = options.take_reading(given)
    _check_unseen(unseen, has_model=data is not None)
    if outcome or probability or event:
        if data is not None or not (outcome and probability):
            raise InputError(
                "Give DATA alone with both --outcome and --probability, or else a MODEL with neither."
            )
        frame, notes = named_frame(model, [outcome, probability], reading, None)
        repaired = gs.recalibrate(
            frame[outcome], frame[probability], method=method, prevalence=prevalence, event=event
        )
    elif data is not None:
        loaded = gs.load(model)
        rows, notes = frame_for_models(data, [loaded], reading)
        repaired = gs.recalibrate(loaded, rows, method=method, prevalence=prevalence, unseen=unseen)
    elif prevalence is not None:
        notes = []
        repaired = gs.recalibrate(gs.load(model), method=method, prevalence=prevalence)
    else:
        raise InputError("Give DATA with the outcome to repair the model on, or the real --prevalence.")
    repaired.save(path)
    output.tell(*notes, repaired.notes[0])
    click.echo(f"Wrote {path}")
