"""The commands that check a saved model on new rows."""

from typing import Any

import click

import glmstats as gs
from glmstats.cli import guards, options, output
lazy from glmstats.cli.loading import frame_for_models, load_model


@click.command()
@click.argument("model")
@click.argument("data")
@click.option(
    "--by", multiple=True, metavar="COLUMN", help="Also give actual against expected by this column."
)
@options.unseen_option
@options.level_option
@options.json_option
@options.reading_options
def validate(model: str, data: str, by: tuple[str, ...], as_json: bool, **given: Any) -> None:
    """A saved model's calibration, and actual against expected, on rows with the outcome."""
    guards.check_not_input(None, data, model)
    loaded = load_model(model)
    frame, notes = frame_for_models(data, [loaded], options.take_reading(given), by)
    results = {
        "calibration": gs.calibration(loaded, frame, **given),
        "actual_expected": gs.actual_expected(loaded, frame, **given),
    }
    results |= {
        f"actual_expected by {name}": gs.actual_expected(loaded, frame, by=name, **given) for name in by
    }
    output.show(results, as_json)
    output.tell(*notes)


@click.command()
@click.argument("model")
@click.argument("data")
@options.json_option
@options.reading_options
def drift(model: str, data: str, as_json: bool, **given: Any) -> None:
    """Whether a file's rows still resemble those that a saved model was fitted to."""
    guards.check_not_input(None, data, model)
    loaded = load_model(model)
    frame, notes = frame_for_models(data, [loaded], options.take_reading(given), has_outcome=False)
    output.show({"": gs.drift(loaded, frame)}, as_json)
    output.tell(*notes)
