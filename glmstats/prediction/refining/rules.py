"""The rules that a refined model may add: those of the groups that the audit's strict search names."""

from collections.abc import Sequence
from math import log

import numpy as np

from glmstats.design.formula.levels import categories_of
from glmstats.design.formula.parsing import Term
from glmstats.design.formula.rules import rule_term
from glmstats.models.fit import Fit
from glmstats.prediction.binomial_counts import BinomialCounts
from glmstats.prediction.refining.candidates import CandidateTerms
from glmstats.prediction.refining.screening import Screen
from glmstats.prediction.worst_group import MOST_SEARCHED, TOLERANCE, Misfit, groups_off


def named_groups(fit: Fit, predictors: CandidateTerms) -> list[Misfit]:
    """The groups, defined by predictors, in which a binomial fit is surely off."""
    if not fit.family.is_binomial:
        return []
    sample = fit.optimum.sample
    solution = fit.optimum.solution
    assert solution.shrunk is not None
    trials = sample.or_ones(sample.weights) / solution.shrunk.dispersion
    features = {
        name: categories_of(sample.columns, name) if name in predictors.factors else sample.columns[name]
        for name in predictors.free[:MOST_SEARCHED]
    }
    groups = groups_off(
        BinomialCounts(trials * sample.y, trials * (1 - sample.y)),
        fit.family.link.logits(solution.eta),
        features,
        sizes=sample.or_ones(sample.sizes),
        clusters=sample.clusters,
        sampling_offset=0.0,
        log_tolerance=float(np.log(TOLERANCE)),
    )
    return [group for group in groups if group.conditions]


def best_rule(groups: Sequence[Misfit], screen: Screen) -> Term | None:
    """The rule that would add most to a fit, if it gains more than the best of so many would by chance."""
    gains = screen.gains([rule_term(group.conditions) for group in groups])
    gain, group = max(zip(gains, groups, strict=True), key=lambda pair: pair[0] - log(pair[1].tried))
    if gain <= 0:  # curves and pairs have mended it
        return None
    # The search finds the rows that are most surely off, which may be only the core of the group.
    conditions = group.conditions
    for place, condition in enumerate(group.conditions):
        if condition.name in group.cuts:
            moved = [
                (*conditions[:place], condition._replace(value=cut), *conditions[place + 1 :])
                for cut in group.cuts[condition.name]
            ]
            gains = screen.gains(list(map(rule_term, moved)))
            gain = max(gains)
            conditions = moved[gains.index(gain)]
    return rule_term(conditions) if gain > log(group.tried) else None
