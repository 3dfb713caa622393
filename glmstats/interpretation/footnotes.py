"""What must be said beside some predictors' effects, in a table, in sentences or in a report."""

from collections.abc import Iterator, Sequence

from glmstats import notes, text
from glmstats.design.formula import term_label
from glmstats.design.groups import group_codes
from glmstats.design.shrunk_terms import grouping_label
from glmstats.interpretation.comparisons import Comparison, Predictor
from glmstats.interpretation.labels import Labels
from glmstats.likelihoods.ordinal import not_proportional
from glmstats.models.fit import Fit
from glmstats.models.matching import is_constant_within


def on_design(fit: Fit, shown: Sequence[Predictor], labels: Labels) -> Iterator[str]:
    """Which rows the effects compare, where the rows are in matched sets or have random intercepts."""
    if fit.terms.sets:
        yield "The odds ratios compare rows within a matched set."
    if not fit.terms.groupings:
        return
    columns = fit.sample.columns
    within = list(shown)
    for grouping in fit.terms.groupings:
        groups = group_codes(grouping, columns)
        between = [
            predictor
            for predictor in within
            if all(is_constant_within(groups, columns[name]) for name in predictor.variables)
        ]
        within = [predictor for predictor in within if predictor not in between]
        if between:
            verb, whose = ("is", "its") if len(between) == 1 else ("are", "each")
            yield (
                f"Within a group of {grouping_label(grouping)}, {_names(between, labels)} {verb} constant, "
                f"so {whose} effect compares different groups with equal random intercepts."
            )
    if within:
        same = " and ".join(map(grouping_label, fit.terms.groupings))
        which = "Each effect" if len(within) == len(shown) else f"For {_names(within, labels)}, the effect"
        yield f"{which} is within a group: it compares rows that have the same {same}."


def _names(predictors: Sequence[Predictor], labels: Labels) -> str:
    return text.joined([labels.variable(predictor.name) for predictor in predictors])


def on_gaps(comparisons: Sequence[Comparison], labels: Labels) -> Iterator[str]:
    for comparison in comparisons:
        if comparison.is_reference:
            continue
        for name in comparison.filled:
            yield (
                f"Rows with {labels.variable(name)} missing are compared with those at "
                f"{comparison.sides[1]}, which is where the gaps were filled."
            )


def on_proportional_odds(fit: Fit, shown: Sequence[Predictor]) -> Iterator[str]:
    """Each term's own test can fail where that of all terms, which the fit notes, does not."""
    if fit.optimum.assumption_tests is None:
        return
    if any(note.code == notes.odds_not_proportional.code for note in fit.findings):
        return
    terms = {term_label(term) for predictor in shown for term in predictor.terms}
    for term, p_value in not_proportional(fit.optimum).items():
        if term in terms:
            yield (
                f"The odds may not be proportional for {term} ({text.p_phrase(p_value)} by its own score "
                "test), so each of its odds ratios is an average over the cuts of the outcome."
            )
