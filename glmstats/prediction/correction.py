"""The repair that reads features: ``refine``, started from the stated log-odds after their slope repair.

The slope repair is the prior's centre, so it is what remains where the features add nothing.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from glmstats.core import notes
from glmstats.core.arrays import Vector, floats, mean, read_only
from glmstats.core.errors import InputError
from glmstats.core.notes import Note
from glmstats.design.columns import Categories
from glmstats.design.encoder import Encoder
from glmstats.design.formula.evaluation import Evaluator
from glmstats.design.formula.expressions import Expression, written
from glmstats.engine.families.links import LOGIT
from glmstats.models.fit import Fit
from glmstats.models.kinds.glm import Glm
from glmstats.models.parts import Parts
from glmstats.models.plan import Plan
from glmstats.models.rows.outcome import Outcome
from glmstats.models.rows.outside_outputs import MOST_FEATURES
from glmstats.models.rows.reading import unused_name
from glmstats.models.rows.sample import Sample
from glmstats.models.rows.terms import Terms
from glmstats.models.variance.registry import find_variance
from glmstats.prediction.calibration_line import calibration_line
from glmstats.prediction.refining.refine import chosen_terms
from glmstats.prediction.refining.selection import Refinement
from glmstats.prediction.scored import Scored

#: Log-odds beyond this count no further in the line, though a curve may still tell them apart.
_FURTHEST = 9


class Corrected(NamedTuple):
    """A refined ``fit`` whose offset is ``intercept + slope * line``, and any log exposure."""

    fit: Fit
    line: Expression
    intercept: float
    slope: float

    def as_parts(self, scored: Scored) -> Parts:
        """The model with that offset taken into its coefficients, at the real prevalence."""
        fit = self.fit
        values = fit.coefs.finite.copy()
        values[0] += self.intercept - scored.sampling_offset
        values[fit.terms.structure.columns[self.line,]] += self.slope
        coefs = replace(fit.coefs, beta=read_only(fit.coefs.basis.reduce(values)), covariance=None)
        return Parts(
            **fit.as_arguments(coefs=coefs, is_recalibrated=True, kept_findings=(), kept_distributions={})
        )

    def notes(self, scored: Scored) -> list[Note]:
        features = scored.features
        made = notes.recalibrated_by_refining(
            observations=round(scored.size), features=features.size, **chosen_terms(self.fit)
        )
        return [made, notes.unused_features(names=features.unused)] if features.unused else [made]


def plan_for(sample: Sample) -> Plan:
    """A plain fit whose errors allow for any clusters."""
    return Plan() if sample.clusters is None else Plan(variance=find_variance("CR1", has_groups=True))


def corrected(scored: Scored, *, searched: tuple[str, ...] | None = None, with_errors: bool) -> Corrected:
    """The correction of some held-out rows. Only the features ``searched`` may get curves and pairs."""
    features = scored.features
    if features.size + len(features.unused) > MOST_FEATURES:
        raise InputError(f"A repair reads at most {MOST_FEATURES:,} features. Give those that matter most.")
    sample, stated, line = _with_stated(scored)
    evaluator = Evaluator(sample.columns, {}, learning=True)
    main_effects = [
        (Expression.parse(f"C({written(name)})") if _is_factor(name, scored) else Expression.column(name),)
        for name in features.names
    ]
    encoder, design = Encoder.learn(((), (line,), *main_effects), evaluator, np.inf)
    outcome = scored.read_as or Outcome("y")
    outcome = replace(outcome, label=unused_name(outcome.label, (stated, *features.names)))
    terms = Terms(
        formula=f"{written(outcome.label)} ~ 1",
        outcome=outcome,
        encoder=encoder,
        offsets=(),
        row_options={},
        filling=features.filling,
        stated=stated,
    )
    values = evaluator.numbers(line.node, line.label)
    intercept, slope = _centre(scored, values)
    offset = intercept + slope * values + (0 if scored.log_exposure is None else scored.log_exposure)
    refinement = Refinement(terms, Glm(scored.family), None if searched is None else (stated, *searched))
    sample = replace(sample, design=design, offset=offset)
    return Corrected(
        refinement.run(sample, plan_for(sample), with_errors=with_errors), line, intercept, slope
    )


def _is_factor(name: str, scored: Scored) -> bool:
    return name in scored.features.coded or isinstance(scored.sample.columns[name], Categories)


def _with_stated(scored: Scored) -> tuple[Sample, str, Expression]:
    """The rows with a column of what was stated, its name, and its expression on the scale of the link."""
    sample = scored.sample
    eta = scored.rate_eta
    known = eta[np.isfinite(eta)]
    low, high = (known.min() - 1, known.max() + 1) if len(known) else (-_FURTHEST, _FURTHEST)
    if (name := scored.features.stated) is None:
        name = source = unused_name("stated", sample.columns)
        sample = replace(sample, columns=sample.columns.adding({name: (np.clip(eta, low, high), "float")}))
    else:
        source = f"log_odds({written(name)})"
    if scored.family.link == LOGIT:
        centre = np.median(known) if len(known) else 0
        low, high = max(low, min(centre, 0) - _FURTHEST), min(high, max(centre, 0) + _FURTHEST)
    return sample, name, Expression.parse(f"clip({source}, {np.floor(low):.0f}, {np.ceil(high):.0f})")


def _centre(scored: Scored, values: Vector) -> tuple[float, float]:
    """The slope repair; or the mean outcome alone, where the outputs give it no slope."""
    family = scored.family
    line = calibration_line(
        scored.y, scored.weights, values, with_slope=True, family=family, log_exposure=scored.log_exposure
    )
    if np.isfinite(line.intercept):
        return line.intercept, line.slope
    rate = mean(scored.y, scored.weights) / mean(scored.exposure, scored.weights)
    slope = float(line.slope > 0)  # outputs that separate the outcomes keep their own
    return float(family.link.predictor(floats([rate]))[0]) - slope * mean(values, scored.weights), slope
