"""The first sections of a report: the answer, the warnings, and the rows."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from glmstats import text
from glmstats.interpretation.effect_tables import measure_of
from glmstats.models.classes.code_model import CodeFit
from glmstats.models.fit import Fitted
from glmstats.models.strength import strongest_first
from glmstats.probability.verdicts import Audit
from glmstats.reporting.document import Block, Bullets, Paragraph, limits
from glmstats.reporting.subject import Subject
from glmstats.tables import Cells

_MAIN_EFFECTS, _MOST_FINDINGS = 5, 12
#: How the notes begin that call for action. The others only inform.
_FAULTS = ("Separation", "Boundary", "Aliased", "Overdispersion", "Stopped", "The odds may not", "With only")
_TONES = {"supported": "good", "refuted": "warning", "inconclusive": "open"}


def verdict(found: Audit) -> Paragraph:
    outlook = f" {found.outlook}" * (found.verdict == "inconclusive" and bool(found.outlook))
    subject = (
        "the binary fits' outputs"
        if found.by_class and " vs " in next(iter(found.by_class))
        else "the outputs"
    )
    lead = (
        "" if found.verdict != "inconclusive" or not found.findings else f"{found.findings[0].description} "
    )
    return Paragraph(
        f"{lead}{found.headline} {found.size}{outlook}",
        _TONES[found.verdict],
        f"Are {subject} true probabilities?",
    )


def findings(found: Audit) -> Iterator[Block]:
    for finding in found.findings[:_MOST_FINDINGS]:
        yield Paragraph(
            str(finding), "open" if found.verdict == "supported" else "warning", f"{finding.title}."
        )
    if len(found.findings) > _MOST_FINDINGS:
        yield Paragraph(f"audit lists {len(found.findings) - _MOST_FINDINGS} more findings.", "note")


def _scope(subject: Subject) -> str:
    model = subject.model
    size = text.counted(model.nobs, "observation")
    if subject.glm is not None and subject.is_binomial:
        totals = subject.glm.totals
        size = (
            f"{text.counted(round(totals.weight, 6), 'observation')}, of which "
            f"{text.count(round(totals.events, 6))} ({text.chance(totals.events / totals.weight)}) are events"
        )
    dropped = model.rows.given - model.rows.used if isinstance(model, Fitted) else 0
    left_out = f" {text.counted(dropped, 'row')} could not be used." * (dropped > 0)
    accuracy = (
        f" It gives {text.chance(model.accuracy)} of those their own class."
        if isinstance(model, CodeFit)
        else ""
    )
    return f"The model gives {model.modelled}. It was fitted to {size}.{left_out}{accuracy}"


def _main_effects(subject: Subject) -> Iterator[Block]:
    if subject.fit is None or (table := subject.effects) is None:
        return
    measure = measure_of(subject.fit)
    table = table[
        (table["comparison"] != "reference")
        & (table["estimate"] != measure.is_ratio)
        & table["estimate"].notna()
    ]
    if table.empty:
        return
    has_errors = subject.fit.covariance is not None
    if has_errors:
        order = np.argsort(-table["statistic"].abs().fillna(0).to_numpy(), kind="stable")
    else:
        ranks = {name: rank for rank, name in enumerate(strongest_first(subject.fit, subject.fit.design))}
        with np.errstate(all="ignore"):
            sizes = np.abs(np.log(table["estimate"]) if measure.is_ratio else table["estimate"])
        order = np.lexsort((-sizes, [ranks.get(name, 0) for name in table["variable"]]))
    shown, rows = text.ratio if measure.is_ratio else text.number, []
    for _, row in table.iloc[order[:_MAIN_EFFECTS]].iterrows():
        name = f"{row['class']}: " if "class" in row else ""
        name += f"{row['variable']}, {row['comparison']}" + f", at {row['at']}" * bool(row["at"])
        rows.append([name, shown(row["estimate"]), limits(row, shown)][: 2 + has_errors])
    header = [
        "The clearest effects" if has_errors else "The largest effects",
        measure.name,
        f"{text.percent(subject.level)} limits",
    ]
    yield Cells(header[: 2 + has_errors], rows, [False, True, True][: 2 + has_errors])


def answer(subject: Subject) -> Iterator[Block]:
    if subject.audit is not None:
        yield verdict(subject.audit)
        if subject.audit.verdict == "supported":
            yield Paragraph(subject.audit.outlook, "note")
    yield Paragraph(_scope(subject))
    yield from _main_effects(subject)
    if subject.check is not None and subject.check.agrees:
        yield Paragraph(subject.check.verdict, "note")


def warnings(subject: Subject) -> Iterator[Block]:
    if subject.check is not None and subject.check.agrees is False and subject.model.status != "stopped":
        yield Paragraph(
            f"{subject.check.verdict} See the cross-check before you use these figures.", "warning"
        )
    for note in subject.model.notes:
        yield Paragraph(note, "warning" if note.startswith(_FAULTS) else "open")
    if subject.audit is not None:
        yield from findings(subject.audit)


def rows(subject: Subject) -> Iterator[Block]:
    if not isinstance(fit := subject.model, Fitted):
        return
    account = fit.rows
    counts = {"Given": account.given, "Dropped for a missing value": account.missing}
    counts |= {"Left out for no weight, trials or exposure": account.weightless} if account.weightless else {}
    yield Cells(
        ["", ""],
        [[label, f"{count:,}"] for label, count in (counts | {"Used": account.used}).items()],
        [False, True],
    )
    if notes := fit.input_notes:
        yield Bullets(notes)
