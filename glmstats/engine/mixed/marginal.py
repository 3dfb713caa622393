"""Maximises the marginal likelihood over coefficients, deviations and any shape parameter together."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from glmstats.core.arrays import Indices, Matrix, Vector, floats
from glmstats.core.errors import ConvergenceError
from glmstats.design.parts import Coded
from glmstats.engine.additive import UnpenalisedFit
from glmstats.engine.cholesky import Cholesky, plus_diagonal
from glmstats.engine.driver import Intercepts, Solution, on_all_rows
from glmstats.engine.families.discrete import NegativeBinomial
from glmstats.engine.mixed.doubt import Doubt, Walk
from glmstats.engine.mixed.integral import Atoms, OutcomeDistribution, Posterior
from glmstats.engine.mixed.laplace import Laplace
from glmstats.engine.mixed.objective import Marginal, SampleLikelihood, first_parameters
from glmstats.engine.mixed.quadrature import Quadrature
from glmstats.engine.mixed.working import Components, WorkingModel
from glmstats.engine.newton import Point, Stopping, minimise, with_ridge
from glmstats.engine.problem import Problem
from glmstats.engine.shrinkage import Blocks, Hyperprior, Shrunk, shrink

#: The numbers of nodes that are tried in turn, until one changes the log-likelihood by less than these
#: amounts, in all and for each group. Each step cuts the error many times over.
_NODES = (5, 9, 17, 33, 65, 129)
_NODES_AGREE = 0.01
_NODES_AGREE_EACH = 2e-5
#: A search ends when a step would move the parameters by less than the root of this, in standard errors.
_SETTLED = 1e-7
_ROUGHLY_SETTLED = 1e-2
_MOST_STEPS = 100
_FEW_STEPS = 10
#: A deviation within the root of this many standard errors of 0 is 0.
_VANISHED = 1e-5
#: With more coefficients than this, Laplace's Hessian for them is that of the penalised fit, as in lme4's RX.
_MOST_EXACT_ROWS = 60
#: Without a likelihood, the dispersion is brought to Pearson's in this many rounds.
_PEARSON_ROUNDS = 3
#: Quadrature finds the information between groups as a difference, whose rounding grows as the square of a
#: group's own information. Beyond this much it would show, and Laplace's approximation takes over.
_MOST_FOR_QUADRATURE = 3e6
#: The same holds for Laplace's once all the information, times the groups' variance, is this large. With
#: several factors it holds at a hundredth of this.
_MOST_PRECISION = 1e15
#: A deviation of this many standard errors is known closely: the doubt would add under 1% to a group's error.
_KNOWN_CLOSELY = 10
#: Along a profile, a step that gains less than this is taken unchecked; and there are at most so many.
_PROFILE_SETTLED = 0.2
_MOST_PROFILE_STEPS = 10


@dataclass(frozen=True, kw_only=True)
class MixedSolution:
    solution: Solution
    shape: OutcomeDistribution
    sds: Vector
    posteriors: list[Posterior]
    doubts: list[Doubt]
    llf: float
    #: The covariance of the working coefficients, the deviations and any shape parameter.
    covariance: Matrix
    #: What Satterthwaite's degrees of freedom need. Outside the linear model, only few groups have them.
    components: Components | None
    method: str


class _Search:
    """The parameters and the penalties, as they are improved."""

    def __init__(
        self, marginal: Marginal, parameters: Vector, blocks: Blocks, prior: Hyperprior | None
    ) -> None:
        self.marginal = marginal
        self.parameters = parameters
        self.coefficients = len(blocks.block_of)
        self.blocks = blocks.followed_by(len(parameters) - len(blocks.block_of))
        self.prior = prior
        self.strengths: Vector | None = None
        self.ridge = np.zeros(len(parameters))
        #: The root of each parameter's information, as last seen.
        self.sizes = np.ones(len(parameters))
        self.history: list[float] = []
        self.last: tuple[Vector, Point] | None = None

    def objective(self, parameters: Vector, with_hessian: bool) -> Point:
        if self.last is None or self.last[0] is not parameters:
            self.last = parameters, self.marginal.definite(parameters, True, coefficients=self.coefficients)
        return self.last[1]

    def value(self) -> float:
        """The objective, afresh, since its integral may have changed."""
        self.last = None
        return self.objective(self.parameters, True).value + float(self.ridge @ self.parameters**2) / 2

    def profile(self, place: int, value: float, start: Vector) -> tuple[float, Vector]:
        """The least objective with one parameter held at a value, and the parameters there."""
        others = np.delete(np.arange(len(start)), place)
        penalised = with_ridge(self.objective, np.zeros(len(self.ridge)), self.ridge)

        def held(free: Vector, with_hessian: bool) -> Point:
            point = penalised(np.insert(free, place, value), with_hessian)
            hessian = None if point.hessian is None else point.hessian[np.ix_(others, others)]
            return Point(point.value, point.gradient[others], hessian)

        stopping = Stopping(self.sizes[others], move=np.inf, gain=_PROFILE_SETTLED)
        result = minimise(held, start[others], stopping, _MOST_PROFILE_STEPS)
        return result.value, np.insert(result.beta, place, value)

    def improve(self, settled: float, *, is_approximate: bool, most_steps: int = _MOST_STEPS) -> bool:
        """Says whether the search converged."""
        start = self.objective(self.parameters, True)
        if start.hessian is None:
            return False
        self.sizes = np.sqrt(np.abs(start.hessian.diagonal()))
        stopping = Stopping(self.sizes, move=np.inf, gain=settled)
        if self.blocks.count:
            shrunk = shrink(
                self.objective,
                self.parameters,
                self.blocks,
                stopping,
                lambda *_: 1.0,
                strengths=self.strengths,
                prior=self.prior,
                settled=max(settled, _ROUGHLY_SETTLED / 100),
            )
            self.parameters = shrunk.beta
            self.strengths = shrunk.strengths
            self.ridge = shrunk.ridge
            self.history += shrunk.history[bool(self.history) : -1]
        penalised = with_ridge(self.objective, np.zeros(len(self.ridge)), self.ridge)
        result = minimise(penalised, self.parameters, stopping, most_steps, learn=is_approximate)
        self.history += [2 * value for value in result.history[bool(self.history) :]]
        self.parameters = result.beta
        self.least = result.value
        return result.converged


def _by_quadrature(search: _Search, quadrature: Quadrature, groups: int) -> bool:
    """Search with more and more nodes, until they make no difference."""
    search.improve(_ROUGHLY_SETTLED, is_approximate=False)
    for quadrature.nodes in _NODES[1:]:
        if abs(search.value() - search.least) < _NODES_AGREE + _NODES_AGREE_EACH * groups:
            if search.improve(_SETTLED, is_approximate=False):
                return True
        else:
            search.improve(_ROUGHLY_SETTLED, is_approximate=False)
    return search.improve(_ROUGHLY_SETTLED, is_approximate=False)


def _in_few_steps(search: _Search, laplace: Laplace) -> bool:
    """Search with the deviations' true curvature. That is quickest, unless the groups say very little."""
    laplace.has_true_rows = True
    search.value()
    has_converged = search.improve(_SETTLED, is_approximate=False, most_steps=_FEW_STEPS)
    laplace.has_true_rows = False
    if has_converged and search.last is not None:
        search.parameters = search.last[0]  # the negligible last step would need a new factor
    return has_converged


def solve_mixed(
    problem: Problem,
    blocks: Blocks,
    factors: Sequence[Coded],
    rows: Callable[[Indices | None], SampleLikelihood],
    *,
    estimates_theta: bool,
    is_restricted: bool,
    prior: Hyperprior | None = None,
) -> MixedSolution:
    """``rows`` describes those at some positions. ``is_restricted`` asks for REML, in the linear model."""
    with np.errstate(all="ignore"):
        if estimates_theta and isinstance(problem.family, NegativeBinomial):
            problem = replace(problem, family=replace(problem.family, theta=2.0))
        unpenalised = UnpenalisedFit.of(problem, blocks)
        separated = unpenalised.plain.separated
        kept = None if separated is None else np.flatnonzero(~separated)
        fit = _MixedFit(
            unpenalised, factors if kept is None else [each.rows(kept) for each in factors], rows(kept)
        )
        fit.search_for_optimum(estimates_theta, is_restricted, prior)
        return fit.result()


class _MixedFit:
    def __init__(self, unpenalised: UnpenalisedFit, factors: Sequence[Coded], rows: SampleLikelihood) -> None:
        self.unpenalised = unpenalised
        self.problem = unpenalised.problem
        self.factors = factors
        self.rows = rows
        #: The factors, from the largest down.
        self.order = np.argsort([-factor.slots for factor in factors], kind="stable")
        self.width = len(unpenalised.beta)
        self.integral: Quadrature | Laplace
        self.sd_places = self.width + np.arange(len(factors))

    def search_for_optimum(
        self, estimates_theta: bool, is_restricted: bool, prior: Hyperprior | None
    ) -> None:
        problem = self.problem
        ordered = [self.factors[place] for place in self.order.tolist()]
        #: For quadrature, the groups that have rows once any separated ones are set aside.
        self.present, codes = np.unique(ordered[0].codes, return_inverse=True)
        eta = problem.predictor(self.unpenalised.beta)
        others = first_parameters(problem, eta, ordered, self.rows.nobs, estimates_theta)

        def converges_by(integral: Quadrature | Laplace) -> bool:
            self.integral = integral
            self.marginal = Marginal(integral, problem, eta, self.rows, estimates_theta)
            start = np.append(self.unpenalised.beta, others)
            self.search = _Search(self.marginal, start, self.unpenalised.blocks, prior)
            has_converged = self._converge()
            for _ in range(0 if problem.family.has_likelihood else _PEARSON_ROUNDS):
                self._aim_at_pearson()
                has_converged = self._converge()
            return has_converged

        information = self._most_information(eta)
        by_quadrature = len(ordered) == 1 and not problem.family.is_least_squares
        by_quadrature &= problem.family.estimates_scale or information <= _MOST_FOR_QUADRATURE
        has_converged = by_quadrature and converges_by(Quadrature(problem, codes, _NODES[0]))
        if not by_quadrature or (
            information > _MOST_FOR_QUADRATURE * self.marginal.shape(self.search.parameters).dispersion
        ):
            restricted = np.flatnonzero(self.unpenalised.blocks.block_of < 0) if is_restricted else None
            has_converged = converges_by(Laplace(problem, ordered, restricted))
        self._check_precision(eta)
        if not has_converged:
            raise ConvergenceError(
                "The model with random intercepts did not converge. Its groups may leave no variation within "
                "them. Try the log or the default link, fewer grouping factors, or cluster errors."
            )

    def _check_precision(self, eta: Vector) -> None:
        parameters = self.search.parameters
        information = (
            self.problem.score_and_information(eta)[1].sum() / self.marginal.shape(parameters).dispersion
        )
        most = _MOST_PRECISION if len(self.factors) == 1 else _MOST_PRECISION / 100
        if information * (parameters[self.sd_places] ** 2).max() > most:
            raise ConvergenceError(
                "The rows fix each group's effect so exactly that rounding would spoil the errors of the "
                "random intercepts. Make the groups an ordinary factor; or, for huge counts that vary more "
                "than Poisson counts do, use the gamma family with the log link."
            )

    def _most_information(self, eta: Vector) -> float:
        """The most that a group has at unit dispersion; on a share of eta, if that has units."""
        score, information = self.problem.score_and_information(eta)
        # Counts that lie far above the plain fit will have more information than they have now.
        by_row = information + np.abs(score) if self.problem.family.link.unitless else information * eta**2
        return max(float(factor.transposed_times(by_row).max()) for factor in self.factors)

    def _converge(self) -> bool:
        if isinstance(self.integral, Quadrature):
            self.integral.nodes = _NODES[0]
            self.search.value()
            return _by_quadrature(self.search, self.integral, len(self.present))
        # Penalties' strengths and profiles depend on the Hessian, so they have the rough one at every size.
        if (
            self.integral.is_costly
            and not self.search.blocks.count
            and _in_few_steps(self.search, self.integral)
        ):
            return True
        self.search.value()
        return self.search.improve(_SETTLED, is_approximate=True)

    def _effects(self, parameters: Vector) -> tuple[list[Posterior], Vector, float]:
        """The posteriors in the factors' order; their means' sum in each row; and their effective number."""
        shape = self.marginal.shape(parameters)
        by_size = self.integral.posteriors(parameters[: self.width + len(self.factors)], shape)
        sds = parameters[self.sd_places]
        if isinstance(self.integral, Quadrature):
            by_size = [_with_absent_groups(by_size[0], self.present, self.factors[0].slots, float(sds[0]))]
        edf = sum(
            float((1 - each.variances / sd**2).sum()) for each, sd in zip(by_size, sds, strict=True) if sd
        )
        posteriors = [by_size[place] for place in np.argsort(self.order)]
        effects = sum(factor.times(each.means) for factor, each in zip(self.factors, posteriors, strict=True))
        return posteriors, floats(effects), edf

    def _aim_at_pearson(self) -> None:
        """Count the rows so that the dispersion which the deviance gives comes out as Pearson's."""
        parameters = self.search.parameters
        _, effects, edf = self._effects(parameters)
        pearson = self.problem.pearson_chi2(self.problem.predictor(parameters[: self.width]) + effects)
        spare = max(self.rows.nobs - edf - int((self.unpenalised.blocks.block_of < 0).sum()), 1)
        self.marginal.dispersion_df *= self.marginal.shape(parameters).dispersion / (pearson / spare)

    def _hessian(self, parameters: Vector) -> Matrix:
        assert self.search.last is not None
        hessian = self.search.last[1].hessian
        assert hessian is not None
        if isinstance(self.integral, Laplace):
            is_linear = self.problem.family.is_least_squares
            exact_from = self.width if is_linear or self.width > _MOST_EXACT_ROWS else 0
            head = slice(self.sd_places[-1] + 1)  # all but a shape parameter
            hessian = hessian.copy()
            hessian[head, head] = self.integral.hessian(
                parameters[head], self.marginal.shape(parameters), exact_from
            )
            if is_linear:  # the coefficients' estimates are then independent of the variances'
                hessian[: self.width, self.width :] = hessian[self.width :, : self.width] = 0
        return plus_diagonal(hessian, self.search.ridge)

    def result(self) -> MixedSolution:
        parameters = self.search.parameters.copy()
        hessian = self._hessian(parameters)
        may_vanish = np.arange(self.width, self.sd_places[-1] + 1 + self.marginal.estimates_theta)
        vanished = may_vanish[
            parameters[may_vanish] ** 2 * np.abs(hessian.diagonal()[may_vanish]) < _VANISHED
        ]
        parameters[vanished] = 0
        covariance = _inverse_without(hessian, vanished)
        shape = self.marginal.shape(parameters)
        posteriors, effects, group_edf = self._effects(parameters)
        head = slice(self.width)
        ridge = self.search.ridge[head]
        shrunk = Shrunk(
            beta=parameters[head],
            strengths=shape.dispersion
            * (np.zeros(0) if self.search.strengths is None else self.search.strengths),
            ridge=shape.dispersion * ridge,
            inverse=covariance[head, head] / shape.dispersion,
            dispersion=shape.dispersion,
            history=tuple(self.search.history),
        )
        unpenalised = replace(self.unpenalised, problem=replace(self.problem, family=shape.family))
        solution = unpenalised.solution(shrunk, self.problem.predictor(shrunk.beta) + effects)
        signs = np.where(parameters < 0, -1.0, 1.0)
        signs[head] = signs[self.sd_places[-1] + 1 :] = 1
        own_order = np.arange(len(parameters))
        own_order[self.sd_places] = self.sd_places[np.argsort(self.order)]
        covariance *= np.outer(signs, signs)
        parameters[self.sd_places] = np.abs(parameters[self.sd_places])
        working = WorkingModel(
            unpenalised.problem,
            [self.factors[place] for place in self.order.tolist()],
            beta=shrunk.beta,
            effects=effects,
            ridge=ridge,
            dispersion=shape.dispersion,
        )
        components = self._components(parameters, covariance, working)
        doubts = self._doubts(parameters, covariance, [posteriors[place] for place in self.order], working)
        return MixedSolution(
            solution=replace(
                solution,
                intercepts=Intercepts(on_all_rows(effects, solution.separated, fill=0.0), group_edf),
                is_shape_on_edge=shape.family.parameters.get("theta") == np.inf,
            ),
            shape=shape,
            sds=parameters[own_order][self.sd_places],
            posteriors=posteriors,
            doubts=[doubts[place] for place in np.argsort(self.order)],
            llf=self.marginal.llf(self.search.least - float(ridge @ shrunk.beta**2) / 2, shape),
            covariance=covariance[np.ix_(own_order, own_order)],
            components=components,
            method=self._method(),
        )

    def _components(self, parameters: Vector, joint: Matrix, working: WorkingModel) -> Components | None:
        """The linear model's are lmerTest's, from the observed information."""
        sds = parameters[self.sd_places]
        if not (isinstance(self.integral, Laplace) and self.problem.family.is_least_squares):
            return working.components(sds)
        covariance = joint[: self.width, : self.width]
        moves = working.solve(sds).responses @ covariance
        shares = [moves[span].T @ moves[span] for span in working.spans]
        by_sd = [share * (2 / sd if sd else 0) for share, sd in zip(shares, sds, strict=True)]
        slopes = floats([*by_sd, covariance - sum(shares)])
        return Components(covariance, slopes, joint[self.width :, self.width :])

    def _doubts(
        self, parameters: Vector, joint: Matrix, posteriors: Sequence[Posterior], working: WorkingModel
    ) -> list[Doubt]:
        """For the factors from the largest down, as are ``posteriors``."""
        solved = working.solve(parameters[self.sd_places])
        is_restricted = isinstance(self.integral, Laplace) and self.integral.restricted is not None
        doubts = []
        for factor, (place, posterior) in enumerate(zip(self.sd_places, posteriors, strict=True)):
            sd = float(parameters[place])
            doubt = None
            if sd <= _KNOWN_CLOSELY * joint[place, place] ** 0.5:
                walk = Walk(working, factor, parameters, posterior, solved)
                doubt = walk.doubt(partial(self.search.profile, int(place)), is_restricted=is_restricted)
            variances = posterior.variances + solved.added_variances[working.spans[factor]]
            doubts.append(doubt or Doubt.none(sd, posterior.means, variances))
        return doubts

    def _method(self) -> str:
        if isinstance(self.integral, Quadrature):
            return f"adaptive quadrature on {self.integral.nodes} nodes"
        if not self.problem.family.is_least_squares:
            return "Laplace's approximation"
        return "the exact likelihood" if self.integral.restricted is None else "REML"


def _inverse_without(hessian: Matrix, fixed: Indices) -> Matrix:
    """The covariance, with zeros for the parameters that are fixed."""
    free = np.delete(np.arange(len(hessian)), fixed)
    factor = Cholesky.damped(hessian[np.ix_(free, free)])
    if factor is None:
        raise ConvergenceError(
            "The model with random intercepts has no standard errors. Use fewer grouping factors."
        )
    covariance = np.zeros_like(hessian)
    covariance[np.ix_(free, free)] = factor.inverse()
    return covariance


def _with_absent_groups(posterior: Posterior, present: Indices, groups: int, sd: float) -> Posterior:
    """A group whose rows are all separated has told nothing of its effect, so it keeps the prior."""
    if len(present) == groups or posterior.atoms is None:
        return posterior

    def filled(values: Matrix, prior: Vector | float) -> Matrix:
        result = np.full((groups, *values.shape[1:]), prior)
        result[present] = values
        return result

    modes, spreads, nodes, weights = posterior.atoms
    prior_weights = np.polynomial.hermite_e.hermegauss(len(nodes))[1] / np.sqrt(2 * np.pi)
    atoms = Atoms(filled(modes, 0.0), filled(spreads, sd), nodes, filled(weights, prior_weights))
    return Posterior(filled(posterior.means, 0.0), filled(posterior.variances, sd**2), atoms)
