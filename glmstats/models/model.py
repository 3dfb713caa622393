"""A model without its rows: it predicts, gives its coefficients, and can be saved."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, TypedDict

import numpy as np
import pandas as pd

from glmstats.core import notes, text
from glmstats.core.arguments import ByRow, Level, Predictors, naming_wrong_kinds
from glmstats.core.arrays import Vector
from glmstats.core.documents.model import Cells
from glmstats.core.errors import InputError, check_choice
from glmstats.core.intervals import wald_columns
from glmstats.core.spelling import option
from glmstats.core.storage import Location
from glmstats.core.tables import Display, Layout, Shown, Table
from glmstats.design.columns import Columns
from glmstats.engine.families.base import Family
from glmstats.engine.threads import serial_blas_for
from glmstats.models.kinds.additive import Additive
from glmstats.models.kinds.classes import as_many_classes
from glmstats.models.kinds.mixed import Mixed
from glmstats.models.kinds.random_intercepts import RandomIntercept
from glmstats.models.other_packages import add_signposts, naming_counterparts
from glmstats.models.parts import Parts
from glmstats.models.predict import predict_lazily, predict_rows, row_sources
from glmstats.models.rows.new_rows import UNSEEN, NewRows
from glmstats.models.rows.outside_outputs import as_given, is_probabilities, with_outputs
from glmstats.models.rows.reading import is_streamed
from glmstats.models.rows.sample import Sample
from glmstats.models.saving import writing
from glmstats.models.tabulation import groups_table, is_curve, model_table, wald_table

#: The key in ``attrs`` that marks predictions for rows that came with no index.
BY_POSITION = "by_position"


class PredictOptions(TypedDict, total=False):
    """The options of ``predict`` for a generalized linear model."""

    which: Literal["mean", "linear"] | None
    interval: Literal["confidence", "prediction"] | None
    level: float
    offset: ByRow | None
    exposure: ByRow | None
    var_weights: ByRow | None
    unseen: Literal["error", "missing", "average"]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Model(Shown, Parts):
    """A model's estimates, of any kind. ``load`` and ``recalibrate`` return one, and a ``Fit`` is one.

    For a multinomial model ``params``, ``bse``, ``tvalues`` and ``pvalues`` are frames, with a column for
    each class after the first. For an ordinal model they are the slopes, beside ``thresholds``.

    Attributes
    ----------
    status
        ``"converged"``; ``"separated"`` if some coefficients are infinite; ``"boundary"`` if the
        optimum lies on the edge of the possible values; or ``"stopped"`` if a descent ended short of it.
    scale
        The dispersion: 1 where the family fixes it, and otherwise Pearson's estimate, or a mixed model's own.
    """

    #: The rows that the last repair was made on, and the prevalence that they were declared to hide.
    repaired_on: tuple[Sample, float | None] | None = None

    #: What ``dir`` shows, by what a model must be to have it. Every other attribute is internal.
    _PUBLIC: ClassVar[dict[str, tuple[str, ...]]] = {
        "any": (
            "formula",
            "status",
            "nobs",
            "alpha",
            "params",
            "notes",
            "findings",
            "predict",
            "summary",
            "save",
        ),
        "likelihood": (
            "bse",
            "tvalues",
            "pvalues",
            "conf_int",
            "cov_params",
            "coefficients",
            "cov_type",
            "df_resid",
        ),
        "glm": ("family", "event", "method", "scale", "theta"),
        "additive": ("edf",),
        "mixed": ("edf", "group_sd"),
        "classes": ("classes",),
        "ordinal": ("thresholds",),
        "multiclass": ("codes", "distances"),
    }

    def __dir__(self) -> list[str]:
        return [name for trait in self._traits() for name in self._PUBLIC.get(trait, ())]

    def _traits(self) -> set[str]:
        traits = {"any", self.likelihood.kind, "classes" if self.likelihood.glm_family is None else "glm"}
        return traits | {"likelihood"} if self.likelihood.is_maximised else traits

    def _only_for(self, trait: str, name: str) -> None:
        if trait not in self._traits():
            raise AttributeError(f"This model has no {name}: it is of the kind {self.description.lower()!r}.")

    @property
    def unshrunk(self) -> Model:
        """The model that effects come from. That of a refined model needs its rows, or it has no limits."""
        if self.likelihood.has_tests:
            return self
        coefs = replace(self.coefs, covariance=None)
        return replace(self, coefs=coefs, kept_findings=(*self.kept_findings, notes.shrunk_effects()))

    @property
    def formula(self) -> str:
        return self.terms.formula

    @property
    def family(self) -> Family:
        """The distribution and link of a generalized linear model, each with its ``name``."""
        self._only_for("glm", "family")
        assert self.likelihood.glm_family is not None
        return self.likelihood.glm_family

    @property
    def event(self) -> str | None:
        """The class of a binary outcome whose probability is modelled."""
        return self.terms.outcome.event

    @property
    def classes(self) -> list[Level]:
        """The classes, in the model's order."""
        self._only_for("classes", "classes")
        return list(self.terms.outcome.classes)

    @property
    def theta(self) -> float | None:
        """The negative binomial's shape: the variance is mu + mu**2 / theta."""
        return self.family.parameters.get("theta")

    @property
    def alpha(self) -> float:
        """The strength of the penalty, or 0."""
        return 0.0 if self.penalty is None else self.penalty.alpha

    @property
    def cov_type(self) -> str:
        return self.variance.name

    @property
    def notes(self) -> tuple[str, ...]:
        """What a reader must know about these estimates, in sentences."""
        return tuple(map(str, self.findings))

    @property
    def params(self) -> pd.Series | pd.DataFrame:
        """The coefficients: NaN if aliased, and infinite or NaN if they diverge under separation."""
        return self.likelihood.shaped(self.coefs.values, self.terms)

    @property
    def bse(self) -> pd.Series | pd.DataFrame:
        """The standard errors."""
        self._only_for("likelihood", "bse")
        return self.likelihood.shaped(self.coefs.std_errors, self.terms)

    def _wald(self, name: str, level: float = 0.95) -> dict[str, Vector]:
        self._only_for("likelihood", name)
        return wald_columns(self.coefs.values, self.coefs.std_errors, self.coefs.df, level)

    @property
    def tvalues(self) -> pd.Series | pd.DataFrame:
        """The Wald statistics: t where the scale is estimated or the rows are clustered, and otherwise z."""
        return self.likelihood.shaped(self._wald("tvalues")["statistic"], self.terms)

    @property
    def pvalues(self) -> pd.Series | pd.DataFrame:
        """The two-sided Wald p-values."""
        p_values = self._wald("pvalues")["p_value"]
        return self.likelihood.shaped(
            p_values if self.likelihood.has_tests else np.nan * p_values, self.terms
        )

    @property
    def edf(self) -> pd.Series:
        """The effective degrees of freedom of each shrunk term. A smooth with 1 is a straight line."""
        if not isinstance(self.likelihood, Additive):
            raise AttributeError("This model has no edf: none of its terms is shrunk.")
        return pd.Series({term.label: term.edf for term in self.likelihood.shrunk_terms}, dtype=float)

    @property
    def random_intercepts(self) -> tuple[RandomIntercept, ...]:
        return self.likelihood.intercepts if isinstance(self.likelihood, Mixed) else ()

    @property
    def group_sd(self) -> pd.Series:
        """The standard deviation of each factor's random intercepts, on the scale of the linear predictor."""
        self._only_for("mixed", "group_sd")
        return pd.Series({intercept.groups.label: intercept.sd for intercept in self.random_intercepts})

    @property
    def thresholds(self) -> pd.Series:
        """An ordinal model's thresholds: logit P(Y <= j) is threshold j, less the linear predictor."""
        self._only_for("ordinal", "thresholds")
        cuts = len(self.classes) - 1
        return pd.Series(self.coefs.values[:cuts].copy(), self.likelihood.names(self.terms)[:cuts])

    @property
    def codes(self) -> pd.DataFrame:
        """For ``multiclass``, classes by binary fits: 1, -1, or 0 for a class left out."""
        self._only_for("multiclass", "codes")
        names, sides = as_many_classes(self.likelihood).questions(self.terms.outcome)
        return pd.DataFrame(sides.T.astype(int), self.classes, names)

    def _check_has_errors(self) -> None:
        if not self.likelihood.is_maximised:
            raise InputError(
                "A model made of binary fits has no errors of its own. Those of a fit are in its .fits."
            )

    @naming_wrong_kinds
    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Wald limits that miss with probability ``alpha``, in the columns ``low`` and ``high``."""
        self._check_has_errors()
        if not 0 < alpha < 0.5:
            raise InputError(f"alpha is the chance of a miss, such as 0.05 for 95% limits, not {alpha}.")
        return pd.DataFrame(self._wald("conf_int", 1 - alpha), self.likelihood.names(self.terms))[
            ["low", "high"]
        ]

    def cov_params(self) -> pd.DataFrame:
        """The covariance of all the coefficients."""
        if self.coefs.covariance is None:
            raise InputError(f"This model has no covariance. {' '.join(self.notes)}")
        names = self.likelihood.names(self.terms)
        return pd.DataFrame(self.coefs.covariance_matrix(), names, names.view())

    @naming_wrong_kinds
    def coefficients(self, level: float = 0.95) -> Table:
        """Each coefficient with its error, Wald limits and test. A smooth's own are left out."""
        self._check_has_errors()
        frame = wald_table(self, self.coefs.estimates, level, self.likelihood.names(self.terms))
        if curves := [term for term in self.terms.structure.terms if is_curve(term, self.terms.structure)]:
            frame = frame.drop(frame.index[self.places_of(curves)])
        return model_table(self, frame, f"Coefficients for {self.words.compared(self.terms.outcome)}")

    def _coefficient_cells(self, level: float) -> list[Cells]:
        if not self.likelihood.is_maximised:
            return []
        tables = [self.coefficients(level), *self.shrinkage_tables(level)]
        return [table.cells() for table in tables if len(table)]

    def shrinkage_tables(self, level: float) -> list[Table]:
        """The shrunk terms' degrees of freedom, and the random intercepts' deviations, where it has those."""
        tables = []
        if self.likelihood.shrinks and len(self.edf):
            title = "Effective degrees of freedom of the shrunk terms"
            tables.append(
                Table.of(
                    self.edf.to_frame("edf"),
                    title,
                    ["A smooth with 1 is a straight line."],
                    layout=Layout(rough=("edf",)),
                )
            )
        if self.random_intercepts:
            tables.append(groups_table(self.random_intercepts, self.family, level))
        return tables

    @naming_wrong_kinds
    def summary(self, level: float = 0.95) -> Display:
        """The model and its coefficients, as text that is a table in a notebook."""
        about = f"It models {self.modelled}, and was fitted to {text.counted(self.nobs, 'observation')}."
        if (rule := self.words.rule) is not None:
            about = f"It predicts {self.modelled} by {rule}."
        return Display(
            f"{self.description}: {self.formula}", about, *self._coefficient_cells(level), *self.notes
        )

    @naming_counterparts
    def predict(
        self,
        data: Predictors | None = None,
        features: Predictors | None = None,
        *,
        which: Literal["mean", "linear", "probability", "class", "distance"] | None = None,
        interval: Literal["confidence", "prediction"] | None = None,
        level: float = 0.95,
        offset: ByRow | None = None,
        exposure: ByRow | None = None,
        var_weights: ByRow | None = None,
        unseen: Literal["error", "missing", "average"] = "error",
    ) -> Any:
        """Predict each row given.

        Parameters
        ----------
        data
            A frame, whose columns are matched by name; or a matrix, for a model that was fitted to one.
            A repair of another model's probabilities also takes those alone.
        features
            Beside those probabilities, the features that the repair was made with. Others are ignored.
        which
            The ``"mean"``, or the ``"linear"`` predictor. For a multinomial or ordinal model, each class's
            ``"probability"``, or the likeliest ``"class"``. The default is the first of each pair.
        interval
            Add limits for the mean, or, in a linear model, for a new observation.
        offset, exposure
            By default these come from the columns that the fit used. A name, an array or one number
            overrides that: ``exposure=1`` gives rates.
        var_weights
            Likewise the precisions of the new observations, for a prediction interval.
        unseen
            For a level of a factor that the fit did not see: an error, NaN, or the average of the predictions
            at the levels that it did, by their shares of the rows fitted. A new group of a random intercept
            or of a shrunk factor always gets the average over the groups' distribution.

        Returns
        -------
        A Series; or a frame, with a column for each class, or of ``estimate``, ``std_error``, ``low`` and
        ``high``. With both, those four each hold a column for each class, as in ``result["low"]``.
        A row is NaN if a predictor is missing, or if aliasing or separation leaves it undetermined.
        Probabilities to repair come back in the form in which they were given.
        """
        if not self.likelihood.has_outputs and which != "linear":
            raise InputError(
                "A model of matched sets gives no probabilities, since each set's own level cancels. For "
                f"log-odds that compare rows within a set, use {option('which', 'linear')}."
            )
        output = self.likelihood.predictions[0] if which is None else which
        check_choice("which", output, self.likelihood.predictions)
        check_choice("unseen", unseen, UNSEEN)
        given = {"offset": offset, "exposure": exposure, "var_weights": var_weights}
        sources = row_sources(self, interval, given)
        if (stated := self.terms.stated) is not None and is_probabilities(data, features, self.terms):
            columns = with_outputs(data, features, self.terms, stated)
            repaired = self.predict(columns, which=output, unseen=unseen)  # type: ignore[arg-type]
            return as_given(repaired, data, self.terms.outcome)
        if features is not None:
            raise InputError(
                "features is for a repair of another model's probabilities. Give this model one frame."
            )
        data = self._default_data() if data is None else data
        if is_streamed(data):
            options = {"which": output, "interval": interval, "level": level, "unseen": unseen, **given}
            return predict_lazily(self._without_rows().predict, data, options)
        rows = self._own_rows(given) if data is None else NewRows.read(data, self.terms, sources, unseen)
        with serial_blas_for(rows.design.size):
            predictions = predict_rows(self, rows, output, interval, level)
        if _has_index(data, rows):
            return predictions
        predictions.attrs[BY_POSITION] = True
        return predictions

    def distances(self, data: Predictors | None = None) -> pd.DataFrame:
        """For ``multiclass``, each row's distance from each class's code. The fewer votes, the further."""
        if "distance" not in self.likelihood.predictions:
            raise InputError("Only a model from multiclass has distances. Use predict.")
        return self.predict(data, which="distance")

    def _default_data(self) -> Any:
        """The data to predict when none is given, if that is not the rows held."""
        return None

    def _own_rows(self, given: dict[str, Any]) -> NewRows:
        raise InputError("A loaded or recalibrated model has no rows of its own. Pass the data to predict.")

    def _without_rows(self) -> Model:
        return Model(**self.as_arguments(coefs=self.coefs.for_saving()))

    def save(self, path: Location) -> None:
        """Write the model as JSON, with no training rows. ``glmstats.load`` reads it back."""
        writing.write(self._without_rows(), path)


add_signposts(Model)


def _has_index(data: Any, rows: NewRows) -> bool:
    """Whether the caller labelled these rows. If not, their index of 0, 1, 2 only counts them."""
    if data is None or isinstance(data, Columns):
        return not isinstance(rows.columns.labels, range)
    parts = data.values() if isinstance(data, Mapping) else [data]
    return any(isinstance(each, (pd.Series, pd.DataFrame)) for each in parts)
