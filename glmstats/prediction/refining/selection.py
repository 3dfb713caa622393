"""Chooses a refined model's terms: those that raise the marginal likelihood, for as long as they do."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from math import comb, log

import numpy as np

from glmstats.core import notes
from glmstats.core.arrays import Indices, Vector, deviation, evenly_spaced, floats, mean
from glmstats.core.errors import ConvergenceError, InputError
from glmstats.core.progress import with_progress
from glmstats.design.columns import Categories
from glmstats.design.encoder import Encoder, Structure
from glmstats.design.formula.evaluation import Evaluator
from glmstats.design.formula.expressions import Expression
from glmstats.design.formula.levels import as_numbers
from glmstats.design.formula.parsing import Term, is_shrunk, term_label, term_variables
from glmstats.design.formula.rules import is_rule
from glmstats.design.matrix import Design
from glmstats.design.splines.basis import State
from glmstats.engine.penalised.losses import Scaling
from glmstats.engine.shrinkage import SETTLED, Blocks, Hyperprior
from glmstats.engine.threads import serial_blas
from glmstats.models.choose_likelihood import is_constant_within, shrunk_likelihood
from glmstats.models.combinations import Feature, are_built, features_of
from glmstats.models.estimation import estimate
from glmstats.models.fit import Fit
from glmstats.models.kinds.additive import SmoothingPenalties
from glmstats.models.kinds.base import Likelihood
from glmstats.models.kinds.glm import Glm
from glmstats.models.plan import Plan
from glmstats.models.rows.sample import Sample
from glmstats.models.rows.terms import Terms
from glmstats.prediction.refining import constants
from glmstats.prediction.refining.candidates import CandidateTerms
from glmstats.prediction.refining.monotone import constrained
from glmstats.prediction.refining.rules import best_rule, named_groups
from glmstats.prediction.refining.screening import Screen, gain_in_fit

#: The block that all slopes share. Every other block is a term's.
_SLOPES: Term = ()
_CLUSTERS = "_clusters_"


@dataclass(frozen=True)
class Refinement:
    """The procedure, which can be run again on other rows. ``plain`` has the terms that it starts from."""

    plain: Terms
    glm: Glm
    #: The predictors that may get curves and pairs, if not all.
    searched: tuple[str, ...] | None = None
    #: By number: 1 if predictions must never fall along it, or -1 if they must never rise.
    monotone: Mapping[str, int] = field(default_factory=dict)

    @property
    def is_constrained(self) -> bool:
        return bool(self.monotone)

    def refit(self, terms: Terms, sample: Sample, likelihood: Likelihood, plan: Plan) -> Fit:
        return self.run(sample, plan, with_errors=False)

    @serial_blas()
    def run(self, sample: Sample, plan: Plan, *, with_errors: bool, label: str | None = None) -> Fit:
        predictors = CandidateTerms(
            self.plain.structure,
            sample.columns,
            are_built({*features_of(self.plain, plan), Feature.RANDOM_INTERCEPTS}),
            self.searched,
            self.monotone,
        )
        whole = _Fitter(self.plain, predictors, sample, plan, self.glm)
        fitter = whole.for_choosing()
        fit = first = fitter.fit(predictors.starting_terms)
        rounds = range(constants.ROUNDS)
        for number in rounds if label is None else with_progress(rounds, label):
            added = _additions(fitter, fit, with_pairs=number > 0)
            if added:
                fit = fitter.fit(_with_terms(fit.terms.structure.terms, added), fit)
                fit = _pruned(fitter, fit)
            elif number > 0:
                break
        fit = _with_rules(fitter, fit, first)
        fit = whole.fit(fit.terms.structure.terms, fit, settled=SETTLED, with_errors=with_errors)
        return constrained(fit, self.monotone)

    @serial_blas()
    def unshrunk(self, fit: Fit) -> Fit:
        """The form that was chosen, with penalties on only the bends of its curves and on its pairs."""
        sample = fit.sample
        plan = replace(fit.plan, tuning=None)
        predictors = CandidateTerms(self.plain.structure, sample.columns, False, self.searched, self.monotone)
        fitter = _EffectsFitter(self.plain, predictors, sample, plan, self.glm)
        fitter.state |= fit.terms.encoder.state
        chosen = [term for term in fit.terms.structure.terms if _is_bent(term) or is_rule(term)]
        terms = [
            term if _is_bent(term) else predictors.as_fixed(term)
            for term in _with_terms(predictors.starting_terms, chosen)
        ]
        with np.errstate(all="ignore"):
            try:
                effects = constrained(fitter.fit(terms, settled=SETTLED, with_errors=True), self.monotone)
            except ConvergenceError, InputError:  # complete separation leaves no rows for the curves
                design = self.plain.encoder.encode(sample.columns)
                effects = estimate(self.plain, sample.on(design), self.glm, plan)
        return replace(effects, kept_findings=(notes.unshrunk(),), remarks=fit.remarks)


def is_ranked_curve(term: Term) -> bool:
    return len(term) == 1 and term[0].calls("ranked_curve")


def _is_coded(factor: Expression, contrast: str) -> bool:
    return factor.coding is not None and factor.coding.contrast == contrast


def is_pair(term: Term) -> bool:
    return len(term) == 2 and all(each.calls("ranked_margin") or _is_coded(each, "centred") for each in term)


def _is_bent(term: Term) -> bool:
    return is_ranked_curve(term) or is_pair(term)


class _Fitter:
    """Fits any terms to one set of rows."""

    def __init__(
        self, plain: Terms, predictors: CandidateTerms, sample: Sample, plan: Plan, glm: Glm
    ) -> None:
        self.plain = plain
        self.predictors = predictors
        self.sample = sample
        self.plan = plan
        self.glm = glm
        self.groupings = (*plain.groupings, *predictors.groupings)
        self.state: dict[str, State] = dict(plain.encoder.state)
        self._evaluators: dict[int, Evaluator] = {}
        link = glm.family.link
        #: A large effect on the linear predictor.
        self.unit = 1.0
        if not link.unitless:
            slope = link.slope(link.predictor(floats([mean(sample.y, sample.weights)])))[0]
            self.unit = deviation(sample.y, sample.weights, ddof=0) / abs(float(slope)) or 1.0

    def for_choosing(self) -> _Fitter:
        """The same on no more rows than a choice needs, and with any groups' effects and theta held fixed."""
        rarer = min((self.sample.y != 0).mean(), (self.sample.y != 1).mean())
        is_half_enough = rarer * constants.MOST_ROWS / 2 >= constants.ENOUGH_EVENTS
        sample = self.sample.at_most(constants.MOST_ROWS // (2 if is_half_enough else 1))
        fitter = _Fitter(self.plain, self.predictors, sample, self.plan, self.glm)
        if sample is self.sample:
            fitter.state = self.state
        if sample.clusters is not None:
            fitter._hold_clusters()
        if fitter.groupings or fitter.glm.estimates_theta:
            fitter._hold(fitter.fit(self.predictors.starting_terms))
        return fitter

    def _hold(self, fit: Fit) -> None:
        if (intercepts := fit.optimum.solution.intercepts) is not None:
            effects = intercepts.by_row
            offset = self.sample.offset
            self.sample = replace(self.sample, offset=effects if offset is None else offset + effects)
        self.glm = Glm(fit.family)
        self.groupings = ()

    def _hold_clusters(self) -> None:
        """What a cluster's rows share by chance must not pass for a curve, so clusters get intercepts."""
        sample = self.sample
        assert sample.clusters is not None
        if is_constant_within(sample.clusters, sample.y):  # each cluster then counts as one row
            repeats = sample.or_ones(sample.frequencies)
            sizes = np.bincount(sample.clusters, repeats)[sample.clusters]
            self.sample = replace(sample, frequencies=repeats / sizes)
            return
        clusters = Categories(sample.clusters, tuple(range(sample.clusters.max() + 1)))
        with_clusters = replace(sample, columns=sample.columns.replacing({_CLUSTERS: clusters}))
        fitter = _Fitter(self.plain, self.predictors, with_clusters, Plan(), self.glm)
        fitter.groupings = ((_CLUSTERS,),)
        with suppress(ConvergenceError, InputError):
            self._hold(fitter.fit(self.predictors.starting_terms))

    def _evaluator(self, sample: Sample) -> Evaluator:
        """One for each set of rows, since it keeps the predictors' ranks and bins."""
        if (key := id(sample.columns)) not in self._evaluators:
            self._evaluators[key] = Evaluator(
                sample.columns,
                self.state,
                learning=True,
                frequencies=sample.population_weights,
                is_partial=True,
            )
        return self._evaluators[key]

    def screen(self, fit: Fit) -> Screen:
        return Screen(fit, self._evaluator(fit.optimum.sample), self.unit)

    def fit(
        self,
        terms: Sequence[Term],
        start: Fit | None = None,
        *,
        settled: float = constants.ROUGHLY_SETTLED,
        with_errors: bool = False,
    ) -> Fit:
        encoder, design = Encoder.learn(tuple(terms), self._evaluator(self.sample), np.inf)
        structure = encoder.structure
        used = {expression.source for expression in structure.by_expression}
        state = {
            call: each
            for call, each in self.state.items()
            if call in self.plain.encoder.state or call in used
        }
        model_terms = replace(
            self.plain,
            formula=self._formula(structure),
            encoder=Encoder(structure, state, self.predictors.ranges),
            groupings=self.groupings,
        )
        penalties = replace(self._penalties(structure, design, start), settled=settled)
        likelihood = shrunk_likelihood(self.glm, model_terms, penalties, is_refined=True)
        return estimate(model_terms, self.sample.on(design), likelihood, self.plan, with_errors=with_errors)

    def _formula(self, structure: Structure) -> str:
        terms = (
            term_label(term) if is_shrunk(term) else ":".join(each.spelled for each in term)
            for term in filter(None, structure.terms)
        )
        return replace(self.plain, groupings=self.groupings).formula_with(terms)

    def _penalised(self, structure: Structure) -> list[tuple[Term, Indices]]:
        return _penalty_blocks(structure)

    def _penalties(self, structure: Structure, design: Design, start: Fit | None) -> SmoothingPenalties:
        """A block's weights make its strength the precision of its part of the linear predictor."""
        rows = evenly_spaced(design.size, constants.ROWS_FOR_SPREADS)
        weights = self.sample.population_weights
        variances = (
            Scaling.of_rows(design.rows(rows), None if weights is None else weights[rows], False).spread ** 2
        )
        owners = self._penalised(structure)
        names = list(dict.fromkeys(owner for owner, _ in owners))
        blocks = Blocks(np.full(design.width, -1), np.ones(design.width))
        for owner, columns in owners:
            blocks.block_of[columns] = names.index(owner)
            blocks.weights[columns] = variances[columns].sum() or 1.0
        sizes = self.unit * floats(
            [constants.SLOPE_SIZE if name == _SLOPES else constants.TERM_SIZE for name in names]
        )
        prior = Hyperprior(-2 * np.log(sizes), constants.PRIOR_WEIGHT)
        penalties = SmoothingPenalties(structure=structure, blocks=blocks, prior=prior)
        if start is None or (shrunk := start.optimum.solution.shrunk) is None:
            return penalties
        before = start.terms.structure
        strengths = dict(
            zip(dict.fromkeys(owner for owner, _ in _penalty_blocks(before)), shrunk.strengths, strict=True)
        )
        first = [
            strengths.get(name, shrunk.dispersion / size**2) for name, size in zip(names, sizes, strict=True)
        ]
        return replace(
            penalties, start=_carried_over(start, structure, design, self.sample), strengths=floats(first)
        )


class _EffectsFitter(_Fitter):
    """Leaves slopes and levels unshrunk, because shrinking a confounder undoes the adjustment for it."""

    def _penalised(self, structure: Structure) -> list[tuple[Term, Indices]]:
        return [(term, columns) for term, columns in _penalty_blocks(structure) if _is_bent(term)]


def _penalty_blocks(structure: Structure) -> list[tuple[Term, Indices]]:
    """Each penalised part of a term, as its block and its columns."""
    owners = []
    for term in filter(None, structure.terms):
        columns = structure.columns[term]
        if is_ranked_curve(term):
            owners += [(_SLOPES, columns[:1]), (term, columns[1:])]
        else:
            is_slope = len(term) == 1 and len(columns) <= 2 and not is_rule(term)
            owners.append((_SLOPES if is_slope else term, columns))
    return owners


def _carried_over(fit: Fit, structure: Structure, design: Design, sample: Sample) -> Vector:
    """A fit's coefficients as a start for other terms. The intercept keeps the mean predictor."""
    before = fit.terms.structure
    values = fit.coefs.finite
    start = np.zeros(design.width)
    for term, columns in structure.columns.items():
        if term in before.columns and len(before.columns[term]) == len(columns):
            start[columns] = values[before.columns[term]]
        elif is_ranked_curve(term) and (line := (Expression.column(term[0].variables[0]),)) in before.columns:
            spread = deviation(
                as_numbers(sample.columns[line[0].label], line[0].label, ()),
                sample.population_weights,
                ddof=0,
            )
            start[columns[0]] = values[before.columns[line][0]] * spread
    some = evenly_spaced(design.size, constants.ROWS_FOR_START)
    start[0] += (
        fit.sample.design.rows(evenly_spaced(fit.sample.design.size, constants.ROWS_FOR_START))
        .times(values)
        .mean()
        - design.rows(some).times(start).mean()
    )
    return start


def _with_terms(terms: Sequence[Term], added: Sequence[Term]) -> list[Term]:
    """A curve takes the place of its line."""
    curves: dict[Term, Term] = {
        (Expression.column(term[0].variables[0]),): term for term in added if is_ranked_curve(term)
    }
    return sorted(dict.fromkeys([*(curves.get(term, term) for term in terms), *added]), key=len)


def _pair_threshold(predictors: CandidateTerms) -> float:
    """The more pairs there are, the more the best of them gains by chance."""
    return constants.PAIR_GAIN + log(max(comb(len(predictors.pairable), 2), 1)) / 2


def _additions(fitter: _Fitter, fit: Fit, *, with_pairs: bool) -> list[Term]:
    predictors = fitter.predictors
    present = fit.terms.structure.columns
    screen = fitter.screen(fit)
    curves = screen.promising_curves([term for term in predictors.curves if term not in present])
    added = [
        term for term, gain in zip(curves, screen.gains(curves), strict=True) if gain > constants.CURVE_GAIN
    ]
    room = min(constants.MOST_PAIRS - sum(map(is_pair, present)), constants.PAIRS_IN_A_ROUND)
    names = predictors.pairable
    if not with_pairs or len(names) < 2 or room <= 0:
        return added
    margins = [(predictors.margin(name, constants.SCREENED_WAVES),) for name in names]
    taken = {frozenset(term_variables(term)) for term in present if is_pair(term)}
    promising = [
        (names[first], names[second])
        for first, second in screen.promising_pairs(margins, constants.PAIRS_TESTED + len(taken))
        if frozenset([names[first], names[second]]) not in taken
    ]

    def tested(pairs: list[tuple[str, str]], choices: Sequence[int]) -> dict[Term, float]:
        terms = dict.fromkeys(
            predictors.pair(*pair, waves)
            for waves in choices
            for pair in pairs
            if predictors.width(pair, waves) <= constants.MOST_PAIR_COLUMNS
        )
        return dict(zip(terms, screen.gains(list(terms)), strict=True))

    gains = tested(promising, constants.PAIR_WAVES)
    gaining = {term_variables(term) for term, gain in gains.items() if gain > 0}
    gains |= tested([pair for pair in promising if pair in gaining], [constants.MOST_PAIR_WAVES])
    best: dict[str, Term] = {}
    for term in sorted(gains, key=lambda term: -gains[term]):
        if gains[term] > _pair_threshold(predictors):
            best.setdefault(term_label(term), term)
    return [*added, *list(best.values())[:room]]


def _with_rules(fitter: _Fitter, fit: Fit, first: Fit) -> Fit:
    """With the rules of the groups that curves and pairs have not mended.

    The ``first`` fit is searched too, since pairs take up part of a rule, and so hide it.
    """
    groups = [] if fit is first else named_groups(first, fitter.predictors)
    for _ in range(constants.MOST_RULES):
        groups += named_groups(fit, fitter.predictors)
        if not groups or (rule := best_rule(groups, fitter.screen(fit))) is None:
            break
        fit = _pruned(fitter, fitter.fit(_with_terms(fit.terms.structure.terms, [rule]), fit))
    return fit


def _pruned(fitter: _Fitter, fit: Fit) -> Fit:
    """Without the curves and pairs that others have made needless. They go singly, the weakest first."""
    shrunk = fit.optimum.solution.shrunk
    assert shrunk is not None
    structure = fit.terms.structure
    pair_threshold = _pair_threshold(fitter.predictors)
    chosen = {
        term: (columns, constants.CURVE_GAIN if is_ranked_curve(term) else pair_threshold)
        for term, columns in _penalty_blocks(structure)
        if _is_bent(term)
    }
    dropped = []
    while chosen:
        spare = {
            term: gain_in_fit(shrunk, columns) - threshold for term, (columns, threshold) in chosen.items()
        }
        if spare[weakest := min(spare, key=spare.__getitem__)] >= -constants.KEEP_MARGIN:
            break
        shrunk = shrunk.given_zero(chosen.pop(weakest)[0])
        dropped.append(weakest)
    if not dropped:
        return fit
    lines = set(fitter.predictors.starting_terms)
    terms = []
    for term in structure.terms:
        if term not in dropped:
            terms.append(term)
        elif is_ranked_curve(term) and (line := (Expression.column(term[0].variables[0]),)) in lines:
            terms.append(line)
    return fitter.fit(terms, fit)
