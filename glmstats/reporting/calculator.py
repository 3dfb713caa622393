"""The section in which a reader works out a prediction: a form in HTML, and elsewhere the scorecard."""

import json
from collections.abc import Iterator, Sequence
from math import ceil, floor, log10

import numpy as np

from glmstats.core import text
from glmstats.core.arrays import floats
from glmstats.core.documents.model import Block, Calculator, Control, Paragraph
from glmstats.core.errors import InputError
from glmstats.design.formula.evaluation import UndefinedError
from glmstats.design.formula.levels import MISSING
from glmstats.engine.families.links import IDENTITY, LOG, LOGIT
from glmstats.inference.explaining.decomposition import Decomposition
from glmstats.inference.explaining.grids import Grid, TooIntricateError, grids, where_defined
from glmstats.inference.explaining.predictors import Predictor
from glmstats.inference.explaining.scorecard import heading, largest_remainder, scorecard
from glmstats.inference.interpretation.labels import Labels
from glmstats.models.capabilities import applies
from glmstats.models.model import Model
from glmstats.reporting.blocks import table_blocks
from glmstats.reporting.subject import Subject

#: A small page holds no more predictors than this, and no more characters of tables and levels.
_MOST_PREDICTORS = 40
_MOST_CHARACTERS = 300_000
#: A printed scorecard is cut after so many rows.
_MOST_ROWS = 200
_TOO_LARGE = "this model needs larger tables than a small page can hold"


def calculator(subject: Subject) -> Iterator[Block]:
    model = subject.model if subject.prevalence is None else subject.for_risks
    if model is None or not applies(scorecard, model):
        return
    if len(model.terms.predictors) > _MOST_PREDICTORS:
        yield _left_out(f"this model has over {_MOST_PREDICTORS} predictors")
        return
    try:
        decomposition = where_defined(Decomposition.of(model))
    except InputError:
        yield _left_out("this model does not hold the typical values of its predictors")
        return
    if any(len(part.predictors) > 2 and not part.rule for part in decomposition.parts):
        yield _left_out("this model has a term of three or more predictors")
    elif decomposition.predictors:
        try:
            yield _form(decomposition, subject.labels)
        except TooIntricateError:
            yield _left_out(_TOO_LARGE)
        except UndefinedError:
            yield _left_out("the formula is undefined for some values within the predictors' ranges")


def _left_out(reason: str) -> Paragraph:
    return Paragraph(f"There is no calculator, because {reason}.", "note")


def _form(decomposition: Decomposition, labels: Labels) -> Calculator:
    model = decomposition.model
    tables = grids(decomposition)
    controls = [_control(each, labels) for each in decomposition.predictors.values()]
    script_input = _for_script(decomposition, tables)
    options = sum(len(f"<option>{level}</option>") for each in controls for level in each.levels)
    if len(script_input) + options > _MOST_CHARACTERS:
        raise TooIntricateError
    modelled = labels.modelled(model).removeprefix("the ")
    with np.errstate(all="ignore"):
        start = float(model.family.link.mean(floats([decomposition.base]))[0])
    return Calculator(
        quantity=modelled[0].upper() + modelled[1:] + _for_one_unit(model),
        start=text.chance(start) if model.family.is_binomial else text.number(start, 4),
        controls=controls,
        joint_parts=[heading(part, labels) for part in decomposition.parts[len(controls) :]],
        tables=script_input,
        notes=list(_notes(decomposition, tables)),
        on_paper=lambda: _on_paper(model, labels),
    )


def _on_paper(model: Model, labels: Labels) -> Iterator[Block]:
    try:
        yield from table_blocks(scorecard(model, labels=labels.words), _MOST_ROWS)
    except InputError:
        yield Paragraph(
            "This model has no scorecard at round values. The HTML report has a calculator.", "note"
        )


def _for_one_unit(model: Model) -> str:
    if not model.terms.has_offset:
        return ""
    return ", for one unit of exposure" if model.family.link == LOG else ", with an offset of 0"


def _control(predictor: Predictor, labels: Labels) -> Control:
    name = predictor.name
    if not predictor.is_number:
        levels = list(dict.fromkeys(predictor.listed))
        shown = [labels.level(name, level) for level in levels]
        return Control(name, labels.variable(name), str(levels.index(predictor.reference)), levels=shown)
    low, high = predictor.ends

    def scale(value: float) -> float:
        """Keeps three digits of a value, and of the range."""
        return 10.0 ** max(2 - floor(log10(min(abs(value) or np.inf, high - low or 1))), 0)

    least = text.rounded(ceil(round(low * scale(low), 6)) / scale(low), 15)
    most = text.rounded(floor(round(high * scale(high), 6)) / scale(high), 15)
    median = float(predictor.reference)
    start = np.clip(round(median * 10 * scale(median)) / (10 * scale(median)), low, high)
    span = "0 or 1" if predictor.is_whole and (low, high) == (0, 1) else f"{least} to {most}"
    hint = f"{span}, or empty" if predictor.has_gaps else span
    return Control(name, labels.variable(name), f"{start:.15g}", hint=hint)


def _for_script(decomposition: Decomposition, tables: Sequence[Grid]) -> str:
    """As JSON. Predictors and levels go by their places, so it holds none of the user's text."""
    predictors = decomposition.predictors
    places = {name: place for place, name in enumerate(predictors)}
    parts = [
        {
            "axes": [
                {
                    "control": places[name],
                    "size": len(axis),
                    "points": [each for each in axis if each != MISSING]
                    if predictors[name].is_number
                    else [],
                }
                for name, axis in zip(grid.part.predictors, grid.axes, strict=True)
            ],
            "values": [_short(value) for value in grid.values.ravel().tolist()],
        }
        for grid in tables
    ]
    family = decomposition.model.family
    sizes = np.abs(np.concatenate([grid.values.ravel() for grid in tables[: len(predictors)]]))
    content = {
        "link": family.link.name,
        "isProbability": family.is_binomial,
        "isRatio": family.link in (LOG, LOGIT),
        "fullBar": 2 if family.link.unitless else sizes[np.isfinite(sizes)].max(initial=0),
        "base": _short(decomposition.base, 17),
        "parts": parts,
    }
    return json.dumps(content, separators=(",", ":"))


def _short(value: float, digits: int = 7) -> float | str:
    """JSON has no infinity or NaN, so those are text that JavaScript reads as numbers."""
    return float(f"{value:.{digits}g}") if np.isfinite(value) else json.dumps(value)


def _notes(decomposition: Decomposition, tables: Sequence[Grid]) -> Iterator[str]:
    model = decomposition.model
    link = model.family.link
    change = {
        LOGIT: "multiplies the odds",
        LOG: "multiplies the prediction",
        IDENTITY: "adds to the prediction",
    }.get(link, f"adds to the {link.name.replace('_', ' ')} of the prediction")
    yield (
        "Each number starts at its median, and each factor at its commonest level. A bar shows how much a "
        f"change from there {change}."
    )
    if left := largest_remainder(decomposition, [grid.table for grid in tables]):
        yield (
            "The result is approximate: it adds up the parts, and this model leaves a remainder. In trials "
            f"that was up to {text.number(left, 2)} on the {link.name} scale, so use predict for exact "
            "figures."
        )
