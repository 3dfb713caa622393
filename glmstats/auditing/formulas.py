"""A formula to try for a defect of form: the model's own, with what the refined model added there."""

from math import ceil

from glmstats.auditing.findings import Finding
from glmstats.auditing.reference import Reference
from glmstats.design.formula.expressions import written
from glmstats.design.formula.parsing import Term, is_shrunk, term_label, term_variables
from glmstats.design.formula.rules import is_rule
from glmstats.models.capabilities import ALL_ROWS, ERRORS, NOT_POOLED, ONE_MEAN, TESTS, has
from glmstats.models.fit import Fit
from glmstats.models.model import Model
from glmstats.prediction.refining.selection import is_pair, is_ranked_curve

#: A formula of more terms is too long to show.
_MOST_TERMS = 40
#: The codes of the findings that no gentle curve follows.
_ROUGH = ("grid", "group")


def formula_for(finding: Finding, model: Model, reference: Reference) -> str | None:
    """None if the refined model has no term in these predictors, or if the model is itself refined."""
    terms = model.terms.structure.terms
    if not has(model, TESTS) or len(terms) > _MOST_TERMS or (refined := reference.fit) is None:
        return None
    can_shrink = has(model, ALL_ROWS, ERRORS, ONE_MEAN, NOT_POOLED) and model.method == "ml"
    curves = {}
    added = []
    for term in refined.terms.structure.terms:
        variables = term_variables(term)
        if not set(variables) <= set(finding.terms) & set(model.terms.predictors):
            continue
        if is_ranked_curve(term):
            curves[variables[0]] = _curve(term, refined, model, can_shrink, is_rough=finding.code in _ROUGH)
        elif is_rule(term):
            added.append(term[0].source)
        elif is_pair(term):
            margins = [_as_written(name, model) for name in variables]
            added.append(f"ti({', '.join(margins)})" if can_shrink else ":".join(margins))
    if not (curves or added):
        return None
    kept = [] if model.terms.structure.has_intercept or not has(model, ONE_MEAN) else ["0"]
    indicators = () if model.terms.filling is None else model.terms.filling.terms
    for term in terms:
        if len(term) == 1 and len(term[0].variables) == 1 and term[0].variables[0] in curves:
            kept.append(curves[term[0].variables[0]])
        elif term and term not in indicators:
            kept.append(term_label(term) if is_shrunk(term) else ":".join(each.spelled for each in term))
    return model.terms.formula_with(dict.fromkeys([*kept, *curves.values(), *added]))


def _as_written(name: str, model: Model) -> str:
    """A predictor as the formula has it, so that a number used as a factor stays one."""
    uses = (each.expression for each in model.terms.structure.factors)
    return next((use.spelled for use in uses if use.bare == name and not use.term), written(name))


def _curve(term: Term, refined: Fit, model: Model, can_shrink: bool, *, is_rough: bool) -> str:
    """A curve with more room than the predictor has now, and if it is rough with room for the refined one."""
    (name,) = term[0].variables
    factors = model.terms.structure.factors
    present = max(len(each.fields) for each in factors if name in each.expression.variables)
    knots = len(set(refined.terms.encoder.state[term[0].source]["knots"]))
    df = max(ceil(refined.edf[term_label(term)]) if is_rough else 4, present + 2)
    if not can_shrink:
        return f"cr({written(name)}, df={min(df + 1, knots)})"
    return f"s({written(name)})" if df < 10 else f"s({written(name)}, k={min(2 * df, knots)})"
