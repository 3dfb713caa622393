"""From the linear predictor to the mean, averaged over the effects that are not known exactly."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from glmstats.core.errors import InputError
from glmstats.design.formula.expressions import Name
from glmstats.design.groupings import Groups
from glmstats.engine.families.averaged import normal_atoms
from glmstats.engine.families.base import Family
from glmstats.engine.families.links import LOGIT
from glmstats.engine.families.registry import for_calibration
from glmstats.engine.mixed.integral import Atoms
from glmstats.models.kinds.additive import Additive
from glmstats.models.kinds.random_intercepts import RandomIntercept
from glmstats.models.parts import Parts
from glmstats.prediction.sql.columns import NEW, TableColumns
from glmstats.prediction.sql.functions import COMPLEMENTS, MEANS, call
from glmstats.prediction.sql.predictor import lookup
from glmstats.prediction.sql.query import INFINITE, LARGEST, Query, case, literal, number, total

#: The characters of each weight, in the text that lists those of a group.
_WIDTH = 18
#: A smaller weight counts for nothing, and could underflow.
_LEAST_WEIGHT = 1e-60


class Effect(NamedTuple):
    """In the rows where it applies, the values that an effect takes, each with its probability."""

    applies: str
    atoms: list[tuple[str, str]]


@dataclass(frozen=True, kw_only=True)
class Mean:
    query: Query
    family: Family
    eta: str
    #: The first that applies to a row is averaged over.
    effects: list[Effect]

    def value(self) -> str:
        return self._average(MEANS[self.family.link.name])

    def on_calibration_scale(self) -> str:
        link, scale = self.family.link, for_calibration(self.family).link
        if link == scale and not self.effects:
            return self.eta
        mean = self.value()
        if scale != LOGIT:
            return mean if scale.name == "identity" else call(self.query, "log", mean)
        rest = self._average(COMPLEMENTS.get(link.name, f"1 - {MEANS[link.name]}"))
        ends = [(f"{mean} <= 0", f"-{INFINITE}"), (f"{rest} <= 0", INFINITE)]
        return self.query.step(case(ends, f"LN({mean}) - LN({rest})"))

    def _average(self, function: str) -> str:
        """Impossible means are left out, as in ``Averaged``."""
        low, high = map(number, self.family.valid_range)
        branches = [(f"ABS({self.eta}) > {LARGEST}", function.format(self.eta))] if self.effects else []
        for applies, atoms in self.effects:
            values, weights = [], []
            for shift, weight in atoms:
                shifted = f"({self.eta} + {shift})"
                value = f"{weight} * ({function.format(shifted)})"
                is_possible = f"{shifted} > {low} AND {shifted} < {high}"
                values.append(value if self.family.is_unbounded else case([(is_possible, value)], 0))
                weights.append(weight if self.family.is_unbounded else case([(is_possible, weight)], 0))
            mass = "" if self.family.is_unbounded else f" / NULLIF({total(weights)}, 0)"
            branches.append((applies, total(values) + mass))
        return self.query.step(case(branches, function.format(self.eta)))


def effects_of(model: Parts, intercepts: tuple[RandomIntercept, ...], columns: TableColumns) -> list[Effect]:
    """Those of a row's groups, and of its new levels of shrunk factors."""
    step = columns.query.step
    factors = {factor.expression.term: factor for factor in model.terms.structure.factors}
    means, variances, effects = [], [], []
    largest = 0.0
    for term in model.likelihood.shrunk_terms if isinstance(model.likelihood, Additive) else ():
        if term.level_variance:
            factor = factors[term.label]
            code = columns.code(factor.expression.node, factor.levels or ())
            variances.append(case([(NEW, number(term.level_variance))], 0, of=code))
            largest += term.level_variance
    of_new_levels = total(variances)
    for intercept in intercepts:
        code = _group(intercept.groups, columns)
        posterior = intercept.posterior
        means.append(lookup(code, posterior.means))
        variances.append(lookup(code, posterior.variances, intercept.sd**2))
        largest += max(intercept.sd**2, posterior.variances.max())
        if posterior.atoms is not None:
            atoms = _exact_atoms(columns.query, posterior.atoms, code)
            effects = [Effect(f"{code} <> {NEW} AND {of_new_levels} = 0", atoms)]
    if largest == 0:
        return []
    family = model.likelihood.glm_family
    assert family is not None
    if family.link.unitless and not family.is_unbounded:
        raise InputError(
            f"sql cannot average over groups or new levels under the {family.link.name} link of a "
            f"{family.name} model, whose mean has a limit. Refit with the family's default link."
        )
    centre, spread = step(total(means)), step(f"SQRT({total(variances)})")
    atoms = [
        (f"{centre} + {spread} * {number(float(shift) / largest**0.5)}", number(float(weight)))
        for shift, weight in normal_atoms(family.link, 0.0, float(largest))
    ]
    return [*effects, Effect("1 = 1" if intercepts else f"{spread} > 0", atoms)]


def _group(groups: Groups, columns: TableColumns) -> str:
    """Each row's group, or ``NEW``."""
    codes = [
        columns.code(Name(name), levels) for name, levels in zip(groups.variables, groups.levels, strict=True)
    ]
    if len(codes) == 1:
        return codes[0]
    strides = np.cumprod([1, *(len(levels) + 1 for levels in groups.levels[:-1])])
    cell = total(f"{stride} * {code}" for stride, code in zip(strides, codes, strict=True))
    known = zip(groups.cells @ strides, range(len(groups)), strict=True)
    return columns.query.step(case(known, NEW, of=columns.query.step(cell)))


def _exact_atoms(query: Query, atoms: Atoms, code: str) -> list[tuple[str, str]]:
    """A group's weights are one text, so that the group is looked up once and not for every node."""
    mode, spread = query.step(lookup(code, atoms.modes)), query.step(lookup(code, atoms.spreads))
    shares = np.where(atoms.weights < _LEAST_WEIGHT, 0, atoms.weights) / atoms.weights.sum(axis=1)[:, None]
    texts = [literal("".join(f"{share:.{_WIDTH - 6}e}" for share in row)) for row in shares]
    weights = query.step(case(enumerate(texts), of=code), "TEXT")
    return [
        (
            f"{mode} + {spread} * {number(node)}",
            f"CAST(SUBSTRING({weights}, {at * _WIDTH + 1}, {_WIDTH}) AS DOUBLE)",
        )
        for at, node in enumerate(atoms.nodes)
    ]
