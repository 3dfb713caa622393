"""The sections of a report on probabilities, and on the decisions made from them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from glmstats import plot, text
from glmstats.models.classes.code_model import CodeModel
from glmstats.models.classes.model import Classifier
from glmstats.plot.canvas import as_typed
from glmstats.probability.auditing import by_class
from glmstats.probability.decisions import benefit_table, threshold_table
from glmstats.probability.evidence import Calibration, evidence
from glmstats.probability.scored import Scored
from glmstats.probability.verdicts import BLIND_SPOTS, Audit
from glmstats.reporting.document import Block, Gallery, Paragraph, picture, table_blocks
from glmstats.reporting.subject import PASSES_IN_A_FIT, Subject
from glmstats.tables import Table
from glmstats.validation.optimism import validate

_SQUARE = (3.25, 3.15)
_MOST_DIAGRAMS = 6
#: A refit that must choose its penalty again costs about this many plain ones.
_TUNING_COST = 100


def audit_details(found: Audit, known: tuple[str, ...] = ()) -> Iterator[Block]:
    yield Paragraph(f"{found.headline} {found.size} {found.basis}")
    if found.by_class:
        yield from table_blocks(found.class_table())
    yield from (Paragraph(note, "note") for note in (*found.notes, BLIND_SPOTS) if note not in known)


def _validation(subject: Subject) -> Table | None:
    """As much of ``validate`` as takes a few seconds."""
    if (fit := subject.glm) is None or not fit.holds_all_rows or fit.iterations > 200:
        return None
    cost = PASSES_IN_A_FIT * (_TUNING_COST if fit.plan.tuning else 1 + 10 * (fit.status != "converged"))
    if fit.plan.tuning is None and subject.affords(250 * cost):
        return validate(fit, seed=subject.seed)
    return validate(fit, resamples=None, folds=5, seed=subject.seed) if subject.affords(6 * cost) else None


def _column(found: Calibration) -> dict[str, float]:
    lines = {"slope": found.slope, "intercept": found.intercept}
    return {
        "auc": found.auc.estimate,
        "brier": found.brier.score,
        **{name: each.estimate if each else np.nan for name, each in lines.items()},
    }


def evidence_blocks(found: Calibration) -> Iterator[Block]:
    rows = "held-out rows" if found.is_held_out else "rows fitted"
    draws = (
        ("reliability", "Observed share of events against the stated probability", plot.reliability),
        ("roc", "ROC curve", plot.roc),
        ("precision-recall", "Precision against recall", plot.precision_recall),
    )
    yield Gallery(
        [
            picture(name, f"{words}, in the {rows}", _SQUARE, partial(draw, found))
            for name, words, draw in draws
        ]
    )
    yield from (
        Paragraph(f"In the {rows}, with {text.percent(found.level)} limits", "caption"),
        found.measure_cells(),
    )
    yield from table_blocks(found.scores)


def calibration(subject: Subject) -> Iterator[Block]:
    if subject.audit is None:
        return
    yield from audit_details(subject.audit, subject.model.notes)
    if isinstance(model := subject.model, Classifier):
        if not isinstance(model, CodeModel):
            yield from diagrams(by_class(model, subject.data, {}), subject)
        return
    scored = {"apparent": subject.apparent, "external": subject.external}
    found = {
        name: evidence(each, subject.level, subject.seed) for name, each in scored.items() if each is not None
    }
    frame, validated = (
        pd.DataFrame({name: _column(each) for name, each in found.items()}),
        _validation(subject),
    )
    if validated is not None:
        frame = frame.join(
            validated[[name for name in ("corrected", "cross_validated") if name in validated]]
        )
    frame = frame[
        [name for name in ("apparent", "corrected", "cross_validated", "external") if name in frame]
    ].dropna(how="all")
    frame = frame.rename(
        index={
            "auc": "AUC",
            "brier": "Brier score",
            "slope": "Calibration slope",
            "intercept": "Calibration intercept",
        }
    )
    notes = [
        "Apparent figures are from the rows fitted, and flatter the model." * ("apparent" in frame),
        "Corrected ones take off the optimism of 200 bootstrap resamples." * ("corrected" in frame),
        "External ones are from the held-out rows." * ("external" in frame),
        "validate gives corrected figures, which take too long for this report."
        * (subject.glm is not None and validated is None and subject.glm.holds_all_rows),
    ]
    yield from table_blocks(
        Table.of(
            frame,
            "Performance",
            [" ".join(filter(None, notes)), *(validated.notes if validated is not None else ())],
        )
    )
    yield from evidence_blocks(list(found.values())[-1])


def diagrams(
    named: Iterable[tuple[str, Scored]], subject: Subject, *, by_name: bool = False
) -> Iterator[Block]:
    """Reliability diagrams side by side, titled by their outcomes or else ``by_name``."""

    def draw(name: str, found: Calibration, ax: Axes) -> None:
        plot.reliability(found, ax)
        ax.set_title(
            text.printable(name if by_name else found.outcome), loc="left", fontsize="medium", **as_typed()
        )

    pictures = []
    for number, (name, scored) in enumerate(islice(named, _MOST_DIAGRAMS), 1):
        drawing = partial(draw, name, evidence(scored, subject.level, subject.seed))
        pictures.append(picture(f"reliability-{number}", f"Reliability for {name}", _SQUARE, drawing))
    if pictures:
        yield Gallery(pictures)


def decision_blocks(scored: Scored, known: tuple[str, ...] = ()) -> Iterator[Block]:
    yield from table_blocks(threshold_table(scored), known=known)
    benefit = benefit_table(scored)
    yield Gallery(
        [
            picture(
                "decision-curve",
                "Net benefit by threshold, beside acting on everyone and on no one",
                (5.2, 3.3),
                partial(plot.decision_curve, benefit),
            )
        ]
    )
    yield Paragraph(
        f"The model is worth acting on at the thresholds where its line is highest. {benefit.notes[0]}",
        "note",
    )


def decisions(subject: Subject) -> Iterator[Block]:
    if (scored := subject.external or subject.apparent) is not None:
        yield from decision_blocks(scored, subject.model.notes)
