"""The report that compares several models."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import pandas as pd

from glmstats.core import text
from glmstats.core.documents.model import Block, Bullets, Cells, Document, Paragraph
from glmstats.core.errors import InputError
from glmstats.core.spelling import either
from glmstats.core.tables import Layout, Table
from glmstats.inference.compare import by_likelihood
from glmstats.inference.compare_held_out import on_held_out
from glmstats.inference.interpretation.effects import effects
from glmstats.inference.interpretation.settings import Units
from glmstats.models.capabilities import as_fit
from glmstats.reporting import fit_sections, probability_sections
from glmstats.reporting.blocks import FOOTER, sections_of, table_blocks
from glmstats.reporting.methods import methods
from glmstats.reporting.subject import Subject
from glmstats.reporting.tables.table import table as side_by_side


def _standings(subjects: Mapping[str, Subject]) -> Iterator[Block]:
    rows = [[name, each.model.description, each.model.formula] for name, each in subjects.items()]
    fits = [fit for each in subjects.values() if (fit := each.fit_for(effects)) is not None]
    table = None
    reason = "Not every model has its rows and a likelihood."
    try:
        table = by_likelihood(dict(zip(subjects, fits, strict=True))) if len(fits) == len(subjects) else None
    except InputError as error:
        reason = str(error)
    if table is not None and table["aic"].notna().all():
        best = list(subjects)[int(table["aic"].argmin())]
        aics = sorted(table["aic"])
        close = " That is too little to tell them apart." if aics[1] - aics[0] < 2 else ""
        yield Paragraph(
            f"{best} has the lowest AIC, by {text.number(aics[1] - aics[0])}.{close}",
            "open",
            "Which fits best?",
        )
    yield Cells(["", "kind", "formula"], rows, [False] * 3)
    if table is None:
        yield Paragraph(f"There is no comparison by likelihood. {reason}", "note")
    else:
        yield from table_blocks(
            Table.of(
                table.drop(columns=["formula", "family"]).set_axis(list(subjects)),
                "By likelihood; each test is against the model above",
                layout=Layout(digits=4),
            )
        )


def _probabilities(subjects: Mapping[str, Subject]) -> Iterator[Block]:
    rows = {}
    judged = {}
    first = next(iter(subjects.values()))
    if first.data is not None:
        try:
            paired = on_held_out(
                {name: each.model for name, each in subjects.items()}, first.data, first.held_out
            )
        except InputError as error:
            yield Paragraph(f"There are no paired tests. {error}", "note")
        else:
            layout = Layout.of(paired)._replace(unprinted=("formula",))
            yield from table_blocks(Table.of(paired, paired.title, paired.footnotes, layout=layout))
    for name, each in subjects.items():
        if each.audit is not None:
            rows[name] = {
                "diagnosis": each.audit.diagnosis,
                "points_off": each.audit.points.estimate,
                "finding": ", ".join(dict.fromkeys(finding.title.lower() for finding in each.audit.findings)),
            }
            if (scored := each.external or each.apparent) is not None:
                judged[name] = scored
                ranked = scored.ranked
                rows[name] |= {"AUC": ranked.auc, "Brier_score": ranked.brier, "log_loss": ranked.log_loss}
    if rows:
        is_held_out = all(each.audit.is_held_out for each in subjects.values() if each.audit is not None)
        note = (
            "These are the rows fitted, which flatter the larger models. Judge them on held-out rows "
            f"({either(python='data', shell='--external')})."
        )
        yield from table_blocks(
            Table.of(
                pd.DataFrame(rows.values(), list(rows)),
                "Are the outputs true probabilities?",
                [] if is_held_out else [note],
            )
        )
    yield from probability_sections.diagrams(judged.items(), next(iter(subjects.values())), by_name=True)


def _effects(
    subjects: Mapping[str, Subject], *, per: Units, at: Mapping[str, object] | None
) -> Iterator[Block]:
    fits = {name: fit for name, each in subjects.items() if (fit := each.for_effects) is not None}
    first = next(iter(subjects.values()))
    if fits:
        labels = {name: label for each in subjects.values() for name, label in each.labels.words.items()}
        shown = side_by_side(
            fits,
            variables=first.focus,
            per=per,
            at=at,
            crude=first.crude,
            labels=labels,
            interval=first.interval,
            level=first.level,
        )
        yield from table_blocks(shown)


def _cautions(subjects: Mapping[str, Subject]) -> Iterator[Block]:
    for name, each in subjects.items():
        notes: Sequence[object] = (
            *each.notes,
            *(
                [finding.description for finding in each.audit.findings]
                if each.audit and each.focus is None
                else ()
            ),
            *(fit.input_notes if (fit := as_fit(each.model)) else ()),
        )
        if notes:
            yield from (Paragraph(name, "caption"), Bullets(list(map(str, notes))))


def of_several(
    subjects: Mapping[str, Subject], title: str | None, *, per: Units, at: Mapping[str, object] | None
) -> Document:
    first = next(iter(subjects.values()))
    checks = Bullets(
        [f"{name}: {each.check.verdict}" for name, each in subjects.items() if each.check is not None]
    )
    blocks: dict[str, Iterable[Block]] = {
        "Effects": _effects(subjects, per=per, at=at),
        "Warnings and notes": _cautions(subjects),
    }
    detail: dict[str, Iterable[Block]] = {
        "Methods": (
            block
            for name, each in subjects.items()
            for block in (Paragraph(name, "caption"), *methods(each, is_compared=True))
        ),
        "Cross-check and versions": [checks, fit_sections.versions(first.seed)],
    }
    if first.focus is None:
        blocks = {
            "The answer": _standings(subjects),
            **blocks,
            "Calibration and discrimination": _probabilities(subjects),
        }
    outcome = first.labels.variable(first.model.terms.outcome.label)
    return Document(
        title or f"{len(subjects)} models for {outcome}",
        "",
        sections_of(blocks) + sections_of(detail, is_detail=True),
        FOOTER,
    )
