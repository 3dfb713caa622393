"""Formulas that might mend a defect. One is offered only if it does better on held-out folds."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from glmstats.auditing import constants
from glmstats.core.errors import ConvergenceError, InputError
from glmstats.design.columns import Categories
from glmstats.design.encoder import Encoder
from glmstats.design.formula.evaluation import Evaluator
from glmstats.design.formula.expressions import written
from glmstats.design.formula.parsing import Term, is_shrunk, parse_formula, term_label
from glmstats.design.splines.basis import MOST_COLUMNS
from glmstats.engine.families.registry import find_family
from glmstats.engine.threads import serial_blas
from glmstats.models.capabilities import ALL_ROWS, ERRORS, NOT_POOLED, ONE_MEAN, TESTS, has
from glmstats.models.estimation import estimate
from glmstats.models.fit import Fit
from glmstats.models.kinds.glm import Glm
from glmstats.models.model import Model
from glmstats.models.plan import Plan
from glmstats.models.rows.sample import Sample
from glmstats.prediction.held_out_losses import held_out_losses
from glmstats.prediction.scored import Scored


@dataclass(frozen=True, eq=False)
class Suggestion:
    """For a defect of the ``kind`` "curve", "product" or "higher" in some of a model's predictors."""

    model: Model
    scored: Scored
    kind: str
    names: tuple[str, ...]

    @serial_blas()
    def __call__(self) -> str | None:
        structure = self.model.terms.structure
        if (
            not has(self.model, TESTS)  # only refine reproduces its formula
            or not set(self.names) <= set(self.model.terms.predictors)
            or len(structure.terms) > constants.MOST_TERMS_SHOWN
            or len(structure.names) > constants.MOST_REFERENCE_COLUMNS
        ):
            return None
        self.scored.sample.check_unchanged()
        sample = self.scored.sample.at_most(constants.MOST_TRIAL_ROWS)
        for formula in self._curves() if self.kind == "curve" else self._products():
            with suppress(ConvergenceError, InputError), np.errstate(all="ignore"):
                losses = held_out_losses(self._fit(self._formula({}), sample), self._fit(formula, sample), 0)
                known = losses[np.isfinite(losses["before"])]
                if known["after"].sum(skipna=False) < known["before"].sum() - constants.LEAST_TRIAL_GAIN:
                    return formula
        return None

    @property
    def _indicators(self) -> tuple[Term, ...]:
        """The terms for missing values, which a formula does not spell."""
        return () if (filling := self.model.terms.filling) is None else filling.terms

    def _fit(self, text: str, sample: Sample) -> Fit:
        formula = parse_formula(text, ())
        evaluator = Evaluator(
            sample.columns, {}, learning=True, frequencies=sample.frequencies, is_partial=True
        )
        encoder, design = Encoder.learn((*formula.terms, *self._indicators), evaluator, np.inf)
        glm = Glm(self.model.likelihood.glm_family or find_family("binomial"))
        terms = replace(self.model.terms, formula=text, encoder=encoder)
        return estimate(terms, sample.on(design), glm, Plan(), with_errors=False)

    def _formula(self, changed: Mapping[str, str], added: str | None = None) -> str:
        """The model's formula with the main effects of some predictors ``changed``, and a term ``added``."""
        model = self.model
        terms = [] if model.terms.structure.has_intercept or not has(model, ONE_MEAN) else ["0"]
        for term in model.terms.structure.terms:
            if not term or term in self._indicators:
                continue
            variables = term[0].variables if len(term) == 1 else ()
            if len(variables) == 1 and variables[0] in changed:
                terms.append(changed[variables[0]])
            else:
                terms.append(term_label(term) if is_shrunk(term) else ":".join(each.spelled for each in term))
        return model.terms.formula_with(dict.fromkeys(filter(None, [*terms, *changed.values(), added])))

    @property
    def _can_shrink(self) -> bool:
        """Whether the options of the model allow smooths."""
        return has(self.model, ALL_ROWS, ERRORS, ONE_MEAN, NOT_POOLED) and self.model.method == "ml"

    def _as_term(self, name: str) -> str:
        """A predictor as the formula has it, so that a number used as a factor stays one."""
        factors = self.model.terms.structure.factors
        bare = (
            each.expression for each in factors if each.expression.bare == name and not each.expression.term
        )
        return next((each.spelled for each in bare), written(name))

    def _bent(self, name: str, flexibility: int = 1) -> str:
        """A curve with more freedom than a number has now. A factor stays as it is."""
        if (term := self._as_term(name)) != written(name) or isinstance(
            self.scored.sample.columns[name], Categories
        ):
            return term
        factors = self.model.terms.structure.factors
        width = max(len(each.fields) for each in factors if name in each.expression.variables)
        df = min(flexibility * max(2 * width, constants.SUGGESTED_DF), MOST_COLUMNS)
        if not self._can_shrink:
            return f"ns({term}, {df})"
        return f"s({term})" if df < 10 else f"s({term}, k={df})"

    def _curves(self) -> Iterator[str]:
        for flexibility in (1, constants.SUGGESTED_DF_GROWTH):
            yield self._formula({name: self._bent(name, flexibility) for name in self.names})

    def _products(self) -> Iterator[str]:
        terms = [self._as_term(name) for name in self.names]
        plain = self._formula({}, (":" if len(terms) == 2 else " * ").join(terms))
        if self.kind == "product":
            yield plain
        if self._can_shrink and len(terms) == 2:
            yield self._formula({name: self._bent(name) for name in self.names}, f"ti({', '.join(terms)})")
        if self.kind != "product":
            yield plain
