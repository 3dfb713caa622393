"""A model together with the rows that it was fitted to."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from glmstats.core import notes
from glmstats.core.arguments import naming_wrong_kinds
from glmstats.core.arrays import Indices, Vector, mean, read_only
from glmstats.core.documents.model import Cells
from glmstats.core.errors import InputError
from glmstats.core.intervals import tests_table
from glmstats.core.notes import Note
from glmstats.core.tables import Display, Table
from glmstats.engine.families.links import LOG
from glmstats.engine.families.registry import Measure
from glmstats.models import findings, summaries
from glmstats.models.combinations import Feature, are_built, features_of
from glmstats.models.drift_baseline import of_fitted_rows
from glmstats.models.kinds.base import Optimum
from glmstats.models.kinds.overdispersion import Overdispersion
from glmstats.models.model import Model
from glmstats.models.outputs import outputs, settled_predictor
from glmstats.models.plan import Plan
from glmstats.models.rows.histograms import Distribution
from glmstats.models.rows.new_rows import NewRows
from glmstats.models.rows.sample import RowAccount, Sample


class Stream(NamedTuple):
    """The Dask frame that a fit came from, and how many times it was read."""

    frame: Any
    reads: int


@dataclass(eq=False)
class CostlyFinding:
    """A finding that takes more fits to make, and so waits until it is read. Copies of a fit share it."""

    make: Callable[[], Note]
    note: Note | None = None

    def __call__(self) -> Note:
        self.note = self.note or self.make()
        return self.note


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit(Model):
    """A fitted model of any kind. It is immutable, and uses statsmodels' names.

    Statistics that are not needed for the coefficients are computed when first asked for.
    """

    plan: Plan
    #: The rows used; or, of streamed data, a random sample of them.
    sample: Sample
    #: The rows that the estimates rest on, with their solution. Only sampling makes those other rows.
    optimum: Optimum
    stream: Stream | None = None
    #: For a model that is put together from binary fits, those.
    components: tuple[Fit, ...] = ()
    #: For a pooled fit, the fit of each completed table. ``sample`` and ``optimum`` are those of the first.
    imputations: tuple[Fit, ...] = ()
    #: Facts about the input that the reader must know, such as how its file was decoded.
    remarks: tuple[Note, ...] = ()
    costly_finding: CostlyFinding | None = None

    _PUBLIC: ClassVar[dict[str, tuple[str, ...]]] = {
        **Model._PUBLIC,
        "any": (*Model._PUBLIC["any"], "rows", "input_notes"),
        "outputs": ("fittedvalues",),
        "likelihood": (
            *Model._PUBLIC["likelihood"],
            *(
                "df_model",
                "deviance",
                "null_deviance",
                "llf",
                "llnull",
                "aic",
                "bic",
                "iterations",
                "history",
            ),
        ),
        "glm": (*Model._PUBLIC["glm"], "pearson_chi2", "overdispersion"),
        "ordinal": (*Model._PUBLIC["ordinal"], "proportional_odds"),
        "multiclass": (*Model._PUBLIC["multiclass"], "fits", "accuracy"),
        "streamed": ("reads",),
        "pooled": ("imputations",),
    }

    def _traits(self) -> set[str]:
        own = {
            "streamed": self.stream is not None,
            "pooled": bool(self.imputations),
            "outputs": self.likelihood.has_outputs,
        }
        return super()._traits() | {trait for trait, applies in own.items() if applies}

    # The rows

    @property
    def rows(self) -> RowAccount:
        """How many rows were given, used and dropped, and why."""
        return self.sample.account

    @property
    def reads(self) -> int:
        """How many times a Dask frame was read."""
        self._only_for("streamed", "reads")
        assert self.stream is not None
        return self.stream.reads

    @cached_property
    def population(self) -> Sample:
        """The rows used, as they stand for the population. Averages and scores are taken over these."""
        return self.sample if self.plan.sampling is None else self.plan.sampling.population(self.sample)

    @property
    def population_weights(self) -> Vector | None:
        return self.population.population_weights

    @property
    def completions(self) -> tuple[Fit, ...]:
        """A fit for each version of the rows: its imputations, or else itself."""
        return self.imputations or (self,)

    @cached_property
    def as_estimated(self) -> Fit:
        """This fit on the rows that its estimates rest on; or that of its first imputation."""
        if self.imputations:
            return replace(self.imputations[0].as_estimated, kept_findings=self.sample_findings)
        if self.plan.sampling is None:
            return self
        return replace(self, sample=self.optimum.sample, plan=replace(self.plan, sampling=None))

    @cached_property
    def unshrunk(self) -> Fit:
        return self if self.plan.tuning is None else self.plan.tuning.unshrunk(self)

    @cached_property
    def eta(self) -> Vector:
        """A generalized linear model's predictor in the rows used."""
        if self.plan.sampling is None and not self.imputations:
            return self.optimum.solution.eta
        self.sample.check_unchanged()
        with np.errstate(all="ignore"):
            return read_only(settled_predictor(self, self.sample.design, self.sample.offset))

    @property
    def population_eta(self) -> Vector:
        """The same without any random intercepts. The likelihood's ``mean_link`` averages over those."""
        intercepts = self.optimum.solution.intercepts
        return self.eta if intercepts is None else self.eta - intercepts.by_row

    @cached_property
    def population_order(self) -> Indices:
        """The rows by rising ``population_eta``."""
        return np.argsort(self.population_eta)

    @cached_property
    def level_shares(self) -> Mapping[str, Sequence[float]]:
        encoder = self.terms.encoder
        weights = self.population_weights
        counts = {
            factor.name: np.bincount(encoder.codes(factor, self.sample.columns), weights, len(factor.levels))
            for factor in encoder.structure.factors
            if factor.levels is not None and not factor.admits_new_levels
        }
        return {name: (each / each.sum()).tolist() for name, each in counts.items()}

    @cached_property
    def distributions(self) -> Mapping[str, Distribution]:
        is_as_solved = self.status == "converged" and self.as_estimated is self
        has_means = self.likelihood.glm_family is not None and self.likelihood.has_outputs
        has_eta = is_as_solved and has_means and self.sample.offset is None
        return of_fitted_rows(self, self.population, self.population_eta if has_eta else None)

    @property
    def means(self) -> Vector:
        with np.errstate(all="ignore"):
            return self.family.link.mean(self.eta)

    @property
    def fittedvalues(self) -> pd.Series | pd.DataFrame:
        """The predictions for the rows used. Those of a Dask frame are lazy."""
        has_means = self.likelihood.glm_family is not None and self.likelihood.has_outputs
        if has_means and self.stream is None and not self.random_intercepts:
            return pd.Series(self.means, self.sample.index)
        return self.predict()

    def _default_data(self) -> Any:
        return None if self.stream is None else self.stream.frame

    def _own_rows(self, given: dict[str, Any]) -> NewRows:
        if any(values is not None for values in given.values()):
            raise InputError("To predict with another offset, exposure or weight, pass the data as well.")
        sample = self.sample
        sample.check_unchanged()
        return NewRows(
            index=sample.index,
            complete=None,
            columns=sample.columns,
            design=sample.design,
            offset=sample.offset,
            weights=sample.variance_weights,
        )

    # The likelihood

    def _total(self, name: str) -> float:
        self._only_for("likelihood", name)
        return float(
            sum(getattr(each.optimum.totals, name) for each in self.completions) / len(self.completions)
        )

    @property
    def deviance(self) -> float:
        return self._total("deviance")

    @property
    def null_deviance(self) -> float:
        """The deviance with only the offset, and a refitted intercept if the model has one."""
        return self._total("null_deviance")

    @property
    def llf(self) -> float:
        """The log-likelihood. It is NaN for the quasi families and the Tweedie."""
        return self._total("llf")

    @property
    def llnull(self) -> float:
        """The log-likelihood of the null model."""
        return self._total("llnull")

    @property
    def pearson_chi2(self) -> float:
        self._only_for("glm", "pearson_chi2")
        return self._total("pearson_chi2")

    @property
    def rank(self) -> int:
        """The number of coefficients that are not aliased, thresholds included."""
        return self.optimum.solution.rank

    @property
    def df_model(self) -> float:
        self._only_for("likelihood", "df_model")
        return (
            self.optimum.solution.effective_rank
            - self.likelihood.stack(1).size * self.terms.structure.has_intercept
        )

    @property
    def parameters(self) -> float:
        """What AIC and BIC count: the effective coefficients, and any dispersion, theta or group variance."""
        return self.optimum.solution.effective_rank + self.likelihood.shape_parameters

    @property
    def aic(self) -> float:
        """Akaike's criterion. Under a penalty, sampling weights or imputation it does not hold, so NaN."""
        self._only_for("likelihood", "aic")
        if self.penalty is not None or self.terms.has_sampling_weights or self.imputations:
            return np.nan
        return 2 * self.parameters - 2 * self.llf

    @property
    def bic(self) -> float:
        return self.aic + (float(np.log(self.nobs)) - 2) * self.parameters

    @property
    def iterations(self) -> int:
        self._only_for("likelihood", "iterations")
        return len(self.optimum.solution.history) - 1

    @property
    def history(self) -> pd.DataFrame:
        """The deviance and the mean loss, at the start and after each iteration, with any penalty."""
        self._only_for("likelihood", "history")
        deviances = np.array(self.optimum.solution.history)
        losses = deviances / (2 * self.optimum.totals.weight)
        return pd.DataFrame({"deviance": deviances, "loss": losses}).rename_axis("iteration")

    # What only some kinds have

    @cached_property
    def measure(self) -> Measure:
        """The log link on a 0/1 outcome with no offset gives risk ratios, whatever the family."""
        family = self.likelihood.glm_family
        y = self.sample.y
        is_risk = family is not None and family.link == LOG and not self.terms.has_offset and y.max() == 1
        if (
            is_risk
            and (self.sample.variance_weights is None or self.terms.has_sampling_weights)
            and ((y == 0) | (y == 1)).all()
        ):
            return Measure("risk ratio", "risk", is_ratio=True)
        return super().measure

    @property
    def overdispersion(self) -> Overdispersion | None:
        """The test for extra variation in Poisson and grouped binomial models."""
        return self.optimum.overdispersion

    @property
    def proportional_odds(self) -> Table:
        """Score tests that each threshold has the same slopes: for all terms together, and for each.

        A small p-value says that one odds ratio does not describe every cut of the outcome.
        """
        self._only_for("ordinal", "proportional_odds")
        footnotes = ["These tests take the rows as independent."] if self.variance.is_robust else []
        return Table.of(
            tests_table(self.optimum.assumption_tests or {}), "Score tests of proportional odds", footnotes
        )

    @property
    def fits(self) -> tuple[Fit, ...]:
        """For ``multiclass``, the binary fits, which have errors and can be audited."""
        self._only_for("multiclass", "fits")
        return self.components

    @property
    def accuracy(self) -> float:
        """The share of the rows used that get their own class. New rows usually do worse."""
        self._only_for("classes", "accuracy")
        sample = self.sample
        sample.check_unchanged()
        return mean(
            1.0 * (outputs(self, sample.design, sample.offset, "class")[0] == sample.y), sample.weights
        )

    # Findings

    @property
    def inflation(self) -> float:
        test = None if self.variance.is_robust else self.overdispersion
        return test.dispersion if test is not None and test.is_found else 1.0

    @property
    def corrected_scale(self) -> float:
        """What a gain in deviance is divided by to test it: the scale, times any overdispersion."""
        return self.scale * self.inflation

    @property
    def declared_prevalence(self) -> float | None:
        """The real base rate, if the rows were declared to have been sampled on the outcome."""
        return None if self.plan.sampling is None else self.plan.sampling.known_prevalence

    @property
    def _can_impute(self) -> bool:
        return not self.likelihood.shrinks and are_built(
            {*features_of(self.terms, self.plan), Feature.IMPUTATION}
        )

    @property
    def findings(self) -> tuple[Note, ...]:
        return self._findings

    @cached_property
    def _findings(self) -> tuple[Note, ...]:
        sampling = self.plan.sampling
        drawing = () if sampling is None else (sampling.note(self.sample, self.optimum.sample),)
        return (
            *drawing,
            *self.kept_findings,
            *(() if self.costly_finding is None else (self.costly_finding(),)),
            *findings.of_estimates(self, self.optimum, can_impute=self._can_impute),
            *self.sample_findings,
        )

    @property
    def warnings(self) -> tuple[Note, ...]:
        """A costly finding is only information, so it is not made for these."""
        return (
            super().warnings if self.costly_finding is None else replace(self, costly_finding=None).warnings
        )

    def as_arguments(self, **changes: object) -> dict[str, Any]:
        """A costly finding is kept only if it has been made already."""
        if self.costly_finding is not None and self.costly_finding.note is None:
            return replace(self, costly_finding=None).as_arguments(**changes)
        return super().as_arguments(**changes)

    @property
    def sample_findings(self) -> tuple[Note, ...]:
        """What must be said of any result that is computed from the rows held."""
        if self.imputations:
            return (notes.first_imputation(),)
        return () if self.stream is None else (findings.of_stream(self.sample),)

    @property
    def input_findings(self) -> tuple[Note, ...]:
        return (*self.remarks, *findings.of_input(self, self.sample, can_impute=self._can_impute))

    @property
    def input_notes(self) -> tuple[str, ...]:
        """What a reader must know about the data, in sentences."""
        return tuple(map(str, self.input_findings))

    def facts(self) -> Cells:
        """The head of the summary."""
        rows = [
            ("Formula", self.formula),
            *summaries.of_model(self),
            *summaries.of_rows(self, self.sample, self.optimum),
        ]
        if self.likelihood.is_maximised:
            rows += summaries.of_optimum(self, self.optimum, self.deviance, self.aic)
        else:
            rows.append(summaries.of_accuracy(self.accuracy))
        return Cells.of_facts(dict(rows))

    @naming_wrong_kinds
    def summary(self, level: float = 0.95) -> Display:
        """The model, its rows and its coefficients, as text that is a table in a notebook."""
        return Display(
            self.description, self.facts(), *self._coefficient_cells(level), *self.notes, *self.input_notes
        )
