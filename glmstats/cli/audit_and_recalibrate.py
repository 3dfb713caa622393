"""The commands that judge and repair probabilities."""

from typing import Any, cast

import click

import glmstats as gs
from glmstats.cli import guards, options, output
from glmstats.core.errors import InputError
from glmstats.core.spelling import option
from glmstats.core.storage import check_target
lazy from glmstats.auditing.result import Audit
lazy from glmstats.cli.loading import frame_for_models, load_model
lazy from glmstats.cli.scored_file import ScoredFile
lazy from glmstats.core.documents.saving import check_path, write
lazy from glmstats.prediction.scoring import of_arrays
lazy from glmstats.reporting.contents import of_predictions

_prevalence = click.option(
    "--prevalence", type=float, help="The real share of events, if the rows were sampled by outcome."
)


@click.command()
@click.argument("data")
@options.scored_file_options
@click.option("--model", metavar="FILE", help="Or a saved model, to audit on DATA.")
@options.unseen_option
@options.tolerance_option
@_prevalence
@click.option("-o", "--output", "path", metavar="FILE", help="Also write a .html, .md or .docx report.")
@click.option("--save-repair", metavar="FILE", help="Save the repair that the advice names, for predict.")
@options.json_option
@options.reading_options
def audit(
    data: str,
    model: str | None,
    path: str | None,
    save_repair: str | None,
    as_json: bool,
    unseen: Any,
    **given: Any,
) -> None:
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
    _check_outputs(path, save_repair, data, model)
    scored = None
    if model is None:
        scored = ScoredFile.read(data, reading, given)
        notes = scored.notes
        result = _of_columns(scored, path, settings)
    else:
        frame, notes = frame_for_models(data, [loaded := load_model(model)], reading)
        result = gs.audit(loaded, frame, unseen=unseen, **settings)
        if path is not None:
            gs.report(loaded, path, data=frame, unseen=unseen, **settings)
    output.show({"": result}, as_json)
    output.tell(*notes)
    if path is not None:
        output.tell(f"Wrote {path}")
    if save_repair is None:
        return
    if result.repair is None:
        output.tell(f"The advice names no repair that these rows can make, so {save_repair} was not written.")
    else:
        (result.repair if scored is None else scored.for_saving(result.repair)).save(save_repair)
        output.tell(f"Wrote {save_repair}")


def _check_outputs(report: str | None, repair: str | None, *inputs: str | None) -> None:
    guards.check_not_input(repair, *inputs)
    if report is not None:
        check_path(report)
        guards.check_report_not_input(report, *inputs)
    if repair is not None:
        target = check_target(repair)
        if report is not None and target.resolve() == check_target(report).resolve():
            raise InputError(f"The report and the repair are both {repair}. Choose another name for one.")


def _check_unseen(unseen: str, *, has_model: bool) -> None:
    if unseen != "error" and not has_model:
        raise InputError("--unseen is for the rows that a saved model predicts. Leave it out here.")


def _of_columns(scored: ScoredFile, path: str | None, settings: dict[str, Any]) -> Audit:
    if path is not None and scored.columns:
        raise InputError("A report is for the probabilities of one event. For many classes, leave out -o.")
    result = gs.audit_predictions(scored.y, scored.p, scored.features, **scored.options, **settings)
    if path is not None:
        rows = of_arrays(scored.y, scored.p, settings["prevalence"], cast("Any", scored.options))
        write(of_predictions(rows, result, None), check_path(path))
    return result


@click.command()
@click.argument("model")
@click.argument("data", required=False)
@click.option(
    "-o", "--output", "path", required=True, metavar="FILE", help="Where to save the repaired model."
)
@click.option(
    "--method",
    type=click.Choice(["prevalence", "intercept", "slope", "isotonic", "refine"]),
    help="slope by default; refine with --features; prevalence without DATA.",
)
@options.scored_file_options
@_prevalence
@options.unseen_option
@options.reading_options
def recalibrate(
    model: str,
    data: str | None,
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
    settings: dict[str, Any] = {"method": method, "prevalence": prevalence}
    if named := [name for name, value in given.items() if value]:
        if data is not None:
            raise InputError(
                f"{option(named[0])} is for DATA alone, with --outcome and --probability. A MODEL is "
                "repaired on its own columns, and --method refine reads its predictors."
            )
        if not (given["outcome"] and given["probability"]):
            raise InputError(
                "Give DATA alone with both --outcome and --probability, or else a MODEL with neither."
            )
        scored = ScoredFile.read(model, reading, given)
        notes = scored.notes
        repaired = scored.for_saving(
            gs.recalibrate(scored.y, scored.p, scored.features, **settings, **scored.options)
        )
    elif data is not None:
        rows, notes = frame_for_models(data, [loaded := load_model(model)], reading)
        repaired = gs.recalibrate(loaded, rows, unseen=unseen, **settings)
    elif prevalence is not None:
        notes = []
        repaired = gs.recalibrate(load_model(model), **settings)
    else:
        raise InputError("Give DATA with the outcome to repair the model on, or the real --prevalence.")
    repaired.save(path)
    output.tell(*notes, *repaired.notes)
    click.echo(f"Wrote {path}")
