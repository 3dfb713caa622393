"""Runs the audit's tests on some rows: the fitted rows of a fit, or held-out rows for any predictions."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import special

from glmstats.auditing import bounds, constants
from glmstats.auditing.alternatives import AlternativeSet, smooth_alternatives
from glmstats.auditing.bounds import DevianceGain, ErrorDirection, ExcessDeviance
from glmstats.auditing.combining import MisfitTest, combined_p_value, reweighted, strongest
from glmstats.auditing.constants import ALPHA
from glmstats.auditing.features import Feature
from glmstats.auditing.rows import AuditRows
from glmstats.auditing.score_tests import ScoreTester
from glmstats.core.arrays import Indices, Vector
from glmstats.design.columns import Column
from glmstats.design.matrix import Design
from glmstats.models.variance.survey import SamplingUnits
from glmstats.prediction.binomial_counts import BinomialCounts
from glmstats.prediction.calibration_line import CalibrationLine, calibration_line


class CalibrationFits(NamedTuple):
    """Logistic regressions of the outcomes on the stated log-odds, with a slope of 1 and with a free one."""

    intercept_only: CalibrationLine
    with_slope: CalibrationLine


@dataclass(frozen=True, kw_only=True)
class Examination:
    tests: Sequence[MisfitTest]
    #: The tests that name a defect, the clearest first, each with its excess deviance as ``statistic``.
    defects: Sequence[MisfitTest]
    excess: ExcessDeviance
    drift: ErrorDirection
    coefficients: int
    #: How many times clusters multiply the variance of the coefficients, on average; or on held-out rows that
    #: of the calibration intercept. It is at least 1.
    design_effect: float
    #: The degrees of freedom of all the alternatives together.
    df: int
    #: How many rows were examined, if they are not all.
    thinned_to: int | None
    #: Whether only the most promising products were tested.
    is_screened: bool
    #: None at a maximum of the likelihood, where they are right by construction.
    calibration: CalibrationFits | None = None


@dataclass(frozen=True, kw_only=True)
class _FormTests:
    """The tests of form. Deviances and information are those of ``rows``, which may have been thinned."""

    rows: AuditRows
    tests: Sequence[MisfitTest]
    gain: DevianceGain
    drift: ErrorDirection
    information: float
    is_screened: bool
    #: As in ``Examination``, and so on the scale of all the rows.
    defects: Sequence[MisfitTest]

    def examination(self, coefficients: int, design_effect: float) -> Examination:
        share = self.rows.kept_share
        excess = bounds.excess_deviance(
            self.tests,
            self.gain,
            information=self.information,
            coefficients=coefficients,
            design_effect=design_effect,
            kept_share=share,
        )
        return Examination(
            tests=self.tests,
            defects=self.defects,
            excess=excess,
            drift=self.drift,
            coefficients=coefficients,
            design_effect=design_effect,
            df=self.gain.df,
            thinned_to=len(self.rows.logits) if share < 1 else None,
            is_screened=self.is_screened,
        )


def _test_form(all_rows: AuditRows, log_tolerance: float, alpha: float = ALPHA) -> _FormTests:
    """Test every smooth alternative and grid. Name defects if the combined p-value is below ``alpha``."""
    rows = all_rows.thinned(min(constants.MOST_ROWS, constants.MOST_VALUES // max(len(all_rows.features), 1)))
    logits = rows.logits
    if rows is not all_rows:  # on these rows the fit is no longer at its maximum
        no_columns = np.zeros((0, len(logits)))
        logits = (
            ScoreTester(rows, logits, rows.design, no_columns)
            .extended(slice(None), to_test_again=True)
            .logits
        )
    row_information = rows.counts.information(logits)
    information = float(row_information.sum())
    residuals = rows.counts.residuals(special.expit(logits))
    features = [Feature(name, column, row_information) for name, column in rows.features.items()]
    features = [feature for feature in features if len(feature.distinct) > 1]
    stated_logits = logits - rows.thinning_offset
    alternatives = smooth_alternatives(features, stated_logits, row_information, residuals)
    tester = ScoreTester(rows, logits, rows.design, alternatives.values)
    gridded = features if len(features) == 1 else [*features, Feature("", stated_logits, row_information)]
    tests = tester.smooth_tests(alternatives) + tester.grid_tests(gridded)
    defects = _name_defects(
        tester, alternatives, gridded, tests, alpha=alpha, tolerated_deviance=information * log_tolerance**2
    )
    gain, extended = _deviance_gain(tester, alternatives, information)
    better = (extended if gain.is_reliable(information) else logits) - rows.thinning_offset
    return _FormTests(
        rows=rows,
        tests=tests,
        gain=gain,
        drift=ErrorDirection(rows.stated, better, (rows.unthinned_counts or rows.counts).trials),
        information=information,
        is_screened=alternatives.first_screened is not None,
        defects=[replace(defect, statistic=defect.statistic / rows.kept_share) for defect in defects],
    )


def _deviance_gain(
    tester: ScoreTester, alternatives: AlternativeSet, information: float
) -> tuple[DevianceGain, Vector]:
    """Fit all the alternatives together, except products chosen for their scores. Gives the log-odds too."""
    rows = tester.rows
    unscreened = slice(alternatives.first_screened)
    most_df = information / constants.INFORMATION_PER_DF_FOR_UPPER_BOUND
    if rows.clusters is not None or len(alternatives.values[unscreened]) > most_df + rows.design.width:
        return DevianceGain(np.nan, len(alternatives.values)), tester.logits
    logits, deviance, df = tester.extended(unscreened)
    if df > most_df:
        return DevianceGain(np.nan, df), logits
    if rows.unthinned_counts is not None and deviance > constants.GROSS_DEVIANCE_PER_DF * df:
        # Gross errors shrink under thinning, so they are measured without it.
        before = rows.unthinned_counts.log_likelihood(tester.logits - rows.thinning_offset)
        after = rows.unthinned_counts.log_likelihood(logits - rows.thinning_offset)
        deviance = max(deviance, 2 * rows.kept_share * (after - before))
    return DevianceGain(deviance, df), logits


def _name_defects(
    tester: ScoreTester,
    alternatives: AlternativeSet,
    gridded: Sequence[Feature],
    tests: Sequence[MisfitTest],
    *,
    alpha: float,
    tolerated_deviance: float,
) -> list[MisfitTest]:
    """Name the clearest defect, add its columns to the model, and test again until nothing more shows."""
    defects: list[MisfitTest] = []
    added: set[int] = set()
    while tests and combined_p_value(tests) < alpha:
        top = strongest(tests)
        if defects and not _is_worth_naming(top, defects, tolerated_deviance):
            break
        defects.append(replace(_with_names(top, tests), statistic=top.noncentrality))
        is_too_wide = tester.design.width > constants.MOST_COLUMNS_TO_LOOK_AGAIN
        if top.kind == "grid" or len(defects) == constants.MOST_NAMED or is_too_wide:
            break
        alike = [test for test in tests if test.kind == top.kind and test.terms == top.terms]
        columns = {column for test in alike for column in test.columns}
        logits = tester.extended(sorted(columns), to_test_again=True).logits
        added |= columns
        design = tester.rows.design.beside(Design.of(alternatives.values[sorted(added)].T))
        tester = ScoreTester(tester.rows, logits, design, alternatives.values)
        tests = tester.smooth_tests(alternatives) + tester.grid_tests(gridded)
        alpha = ALPHA
    return defects


def _with_names(test: MisfitTest, tests: Sequence[MisfitTest]) -> MisfitTest:
    """A pooled test as "several curves" or the like, with the predictors that add most to it."""
    if test.kind != "pooled":
        return test
    parts = sorted((each for each in tests if (each.kind,) == test.terms), key=lambda each: each.p_value)
    names = list(dict.fromkeys(name for each in parts for name in each.terms))
    return replace(test, kind=f"several {test.terms[0]}s", terms=tuple(names[: constants.NAMED_OF_POOLED]))


def _is_worth_naming(test: MisfitTest, defects: Sequence[MisfitTest], tolerated_deviance: float) -> bool:
    if any(
        test.terms == defect.terms or (test.kind == "pooled" and defect.kind == f"several {test.terms[0]}s")
        for defect in defects
    ):
        return False
    beside_first = constants.SHARE_OF_FIRST_DEFECT * defects[0].statistic
    by_itself = constants.SHARE_OF_TOLERATED_DEVIANCE * tolerated_deviance
    return test.noncentrality >= min(beside_first, by_itself)


def _largest_first(defects: Iterable[MisfitTest]) -> list[MisfitTest]:
    return sorted(defects, key=lambda defect: -defect.statistic)


def _test_calibration(
    counts: BinomialCounts, logits: Vector, clusters: Indices | None
) -> tuple[list[MisfitTest], CalibrationFits]:
    """Free the intercept and then the slope, and test the deviance that each gains."""
    trials = counts.trials
    y = counts.events / trials
    weights = None if (trials == 1).all() else trials
    units = None if clusters is None else SamplingUnits(clusters, None)
    intercept_only = calibration_line(y, weights, logits, with_slope=False, units=units)
    with_slope = calibration_line(y, weights, logits, with_slope=True, units=units)

    def test(kind: str, deviance: float, line: CalibrationLine) -> MisfitTest:
        return MisfitTest.of_deviance(
            kind,
            max(deviance, 0),
            df=1,
            weight=constants.CALIBRATION_WEIGHT,
            design_effect=line.design_effect,
        )

    gain = counts.log_likelihood(intercept_only.eta) - counts.log_likelihood(logits)
    tests = [test("level", 2 * gain, intercept_only)]
    if not np.isnan(with_slope.slope):
        kind = "extreme" if with_slope.slope < 1 else "timid"
        tests.append(test(kind, intercept_only.deviance - with_slope.deviance, with_slope))
    return tests, CalibrationFits(intercept_only, with_slope)


def examine_maximum(rows: AuditRows, coefficients: int, log_tolerance: float) -> Examination:
    """For log-odds that are the maximum of these rows' likelihood, over so many coefficients."""
    design_effect = 1.0
    if rows.clusters is not None:
        no_columns = np.zeros((0, len(rows.logits)))
        design_effect = ScoreTester(rows, rows.logits, rows.design, no_columns).design_effect(rows.clusters)
    return _test_form(rows, log_tolerance).examination(coefficients, design_effect)


def examine_held_out(
    counts: BinomialCounts,
    logits: Vector,
    features: Mapping[str, Column],
    *,
    clusters: Indices | None,
    frequencies: Vector | None,
    log_tolerance: float,
) -> Examination:
    """For predictions that these rows played no part in: their calibration, and then the form of the rest."""
    calibration_tests, calibration = _test_calibration(counts, logits, clusters)
    recalibrated = calibration.with_slope.eta
    if not np.isfinite(recalibrated).all():
        recalibrated = calibration.intercept_only.eta
    rows = AuditRows(
        counts=counts,
        logits=recalibrated,
        stated=logits,
        design=Design.of(np.array([np.ones(len(logits)), logits - logits.mean()]).T),
        features=features,
        logit_slopes=np.ones(len(logits)),
        clusters=clusters,
        frequencies=frequencies,
    )
    form = _test_form(rows, log_tolerance, constants.HELD_OUT_FORM_WEIGHT * ALPHA)
    # The calibration was tested on all the rows, so its deviances are put on the scale of those kept.
    scaled = [replace(test, statistic=test.statistic * form.rows.kept_share) for test in calibration_tests]
    tests = reweighted([*scaled, *reweighted(form.tests, constants.HELD_OUT_FORM_WEIGHT)])
    gain = DevianceGain(
        form.gain.deviance + sum(test.statistic for test in scaled), form.gain.df + len(scaled)
    )
    defects: list[MisfitTest] = []
    if combined_p_value(tests) < ALPHA:
        significant = [test for test in calibration_tests if test.p_value < ALPHA * test.weight]
        defects = [replace(test, statistic=test.noncentrality) for test in significant]
        defects = _largest_first([*defects, *form.defects]) or [strongest(tests)]
    examination = replace(form, tests=tests, gain=gain, defects=defects).examination(
        coefficients=0, design_effect=calibration_tests[0].design_effect
    )
    return replace(examination, calibration=calibration)


def examine_with_gap(
    plain: Examination, counts: BinomialCounts, logits: Vector, gap: float, clusters: Indices | None
) -> Examination:
    """For outputs made from these rows whose deviance is ``gap`` above that of the plain fit."""
    calibration_tests, calibration = _test_calibration(counts, logits, clusters)
    design_effect = max(test.design_effect for test in calibration_tests)
    gap_test = MisfitTest.of_deviance(
        "apart", gap, df=plain.coefficients, weight=constants.GAP_WEIGHT, design_effect=design_effect
    )
    defects = []
    if gap_test.p_value < ALPHA:
        defects = _parts_of_gap(gap_test, calibration_tests)
    return replace(
        plain,
        tests=[gap_test, *reweighted(plain.tests, constants.PLAIN_FIT_WEIGHT)],
        defects=_largest_first([*defects, *plain.defects]),
        excess=bounds.excess_with_gap(plain.excess, gap / gap_test.design_effect, plain.coefficients),
        calibration=calibration,
    )


def _parts_of_gap(gap_test: MisfitTest, calibration_tests: Sequence[MisfitTest]) -> list[MisfitTest]:
    """Split the gap into intercept, slope and the rest. Keep large parts, if significant or largest."""
    gap = gap_test.statistic
    rest = replace(gap_test, statistic=gap - sum(test.statistic for test in calibration_tests))
    parts = _largest_first([*calibration_tests, rest])
    largest = parts[0].statistic
    least = constants.SHARE_OF_GAP * gap
    return [
        part for part in parts if part.statistic >= max(least, min(special.chdtri(part.df, ALPHA), largest))
    ]
