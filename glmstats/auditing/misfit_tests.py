"""Runs the audit's tests on some rows: the fitted rows of a fit, or held-out rows for any predictions."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import special

from glmstats.auditing import bounds
from glmstats.auditing.alternatives import Alternatives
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

#: On held-out rows, the weight in the combined p-value of the calibration intercept, and of the slope. It is
#: also that of a penalised or resampled fit's gap from the plain fit. The tests of form have the rest.
_CALIBRATION_WEIGHT = 0.2
#: The most defects of form that are named; and the widest model that is refitted to look for the next.
_MOST_NAMED = 4
_MOST_COLUMNS_TO_LOOK_AGAIN = 600
#: A curve is named in place of a wrong link if it explains this share of what the link does.
_CURVE_FOR_LINK = 0.9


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


def _examine(
    all_rows: AuditRows,
    calibration_tests: Sequence[MisfitTest] = (),
    *,
    coefficients: int,
    design_effect: float,
    log_tolerance: float,
) -> Examination:
    """Test every smooth alternative and grid, beside any tests of calibration on all the rows."""
    rows = all_rows.thinned()
    if rows is not all_rows:  # on these rows the fit is no longer at its maximum
        rows = replace(rows, logits=ScoreTester(rows).fitted([])[0])
    share = rows.kept_share
    row_information = rows.counts.information(rows.logits)
    features = [Feature(name, column, row_information) for name, column in rows.features.items()]
    features = [feature for feature in features if len(feature.distinct) > 1]
    logits = rows.logits - rows.thinning_offset
    residuals = rows.counts.residuals(special.expit(rows.logits))
    alternatives = Alternatives(features, logits, row_information, residuals)
    if len(features) != 1:
        features = [*features, Feature("", logits, row_information)]
    tester = ScoreTester(rows, alternatives.columns)
    form_tests = tester.smooth_tests(alternatives) + tester.grid_tests(features)
    gain, better = _deviance_gain(tester, alternatives)

    form_weight = 1 - sum(test.weight for test in calibration_tests)
    scaled = [replace(test, statistic=test.statistic * share) for test in calibration_tests]
    tests = reweighted([*scaled, *reweighted(form_tests, form_weight)])
    gain = gain._replace(
        deviance=gain.deviance + sum(test.statistic for test in scaled), df=gain.df + len(scaled)
    )
    defects = []
    if combined_p_value(tests) < ALPHA:
        if combined_p_value(form_tests) < ALPHA * form_weight:
            tolerated = row_information.sum() * log_tolerance**2
            defects = _name_defects(tester, alternatives, features, form_tests, tolerated)
        if scaled:
            significant = [test for test in scaled if test.p_value < ALPHA * test.weight]
            defects = _largest_first([*significant, *defects]) or [_with_names(strongest(tests), tests)]
    return Examination(
        tests=tests,
        defects=[replace(defect, statistic=defect.noncentrality / share) for defect in defects],
        excess=bounds.excess_deviance(
            tests, gain, coefficients=coefficients, design_effect=design_effect, kept_share=share
        ),
        drift=ErrorDirection(rows.stated, better, (rows.unthinned_counts or rows.counts).trials),
        coefficients=coefficients,
        design_effect=design_effect,
        df=gain.df,
        thinned_to=len(logits) if share < 1 else None,
        is_screened=alternatives.is_screened,
    )


def _deviance_gain(tester: ScoreTester, alternatives: Alternatives) -> tuple[DevianceGain, Vector]:
    """Fit all the alternatives together, except products chosen for their scores. Gives log-odds too.

    The gain is taken as near enough to chi-square for an upper bound with an information of a half for each
    degree of freedom, and for anything else with 4.
    """
    rows = tester.rows
    information = float(tester.information.sum())
    before = rows.logits - rows.thinning_offset
    width = len(alternatives.columns[alternatives.unscreened])
    if rows.clusters is not None or width > 2 * information + rows.design.width:
        return DevianceGain(np.nan, len(alternatives.columns)), before
    logits, df = tester.fitted(alternatives.unscreened)
    after = logits - rows.thinning_offset
    deviance = 2 * (rows.counts.log_likelihood(logits) - tester.log_likelihood)
    if (counts := rows.unthinned_counts) is not None and deviance > 3 * df:
        # Gross errors shrink under thinning, so they are measured without it.
        unthinned = 2 * (counts.log_likelihood(after) - counts.log_likelihood(before))
        deviance = max(deviance, rows.kept_share * unthinned)
    gain = DevianceGain(deviance if df <= 2 * information else np.nan, df, is_reliable=4 * df <= information)
    return gain, after if gain.is_reliable else before


def _name_defects(
    tester: ScoreTester,
    alternatives: Alternatives,
    gridded: Sequence[Feature],
    tests: Sequence[MisfitTest],
    tolerated_deviance: float,
) -> list[MisfitTest]:
    """Name the clearest defect, add its columns to the model, and test again until nothing more shows.

    A further defect needs a tenth of the first one's deviance, or half of what the tolerance allows, so that
    the remains of a large defect are not named as others.
    """
    top = _clearest(tests)
    defects = [_with_names(top, tests)]
    least = min(top.noncentrality / 10, tolerated_deviance / 2)
    while (
        top.kind != "grid"
        and len(defects) < _MOST_NAMED
        and tester.design.width <= _MOST_COLUMNS_TO_LOOK_AGAIN
    ):
        alike = [test for test in tests if (test.kind, test.terms) == (top.kind, top.terms)]
        places = sorted({place for test in alike for place in test.places})
        design = tester.design.beside(Design.of(alternatives.columns[places].T))
        rows = replace(tester.rows, logits=tester.fitted(places)[0], design=design)
        tester = ScoreTester(rows, alternatives.columns)
        tests = tester.smooth_tests(alternatives) + tester.grid_tests(gridded)
        if not combined_p_value(tests) < ALPHA:
            break
        top = _clearest(tests)
        if top.noncentrality < least or any(top.terms == defect.terms for defect in defects):
            break
        defects.append(_with_names(top, tests))
    return defects


def _clearest(tests: Sequence[MisfitTest]) -> MisfitTest:
    """The strongest test. Where one predictor drives the outputs, its curve passes for a wrong link."""
    top = strongest(tests)
    if top.kind != "link":
        return top
    least = _CURVE_FOR_LINK * top.noncentrality
    return strongest([test for test in tests if test.kind == "curve" and test.noncentrality > least] or [top])


def _with_names(test: MisfitTest, tests: Sequence[MisfitTest]) -> MisfitTest:
    """A joint test, such as of "several curves", gets the three predictors that add most to it."""
    parts = sorted(
        (each for each in tests if test.kind == f"several {each.kind}s"), key=lambda each: each.p_value
    )
    names = list(dict.fromkeys(name for each in parts for name in each.terms))
    return replace(test, terms=test.terms or tuple(names[:3]))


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
        effect = max(line.design_effect, 1.0)
        return MisfitTest.of(kind, max(deviance, 0), df=1, weight=_CALIBRATION_WEIGHT, design_effect=effect)

    gain = counts.log_likelihood(intercept_only.eta) - counts.log_likelihood(logits)
    tests = [test("level", 2 * gain, intercept_only)]
    if not np.isnan(with_slope.slope):
        kind = "extreme" if with_slope.slope < 1 else "timid"
        tests.append(test(kind, intercept_only.deviance - with_slope.deviance, with_slope))
    return tests, CalibrationFits(intercept_only, with_slope)


def examine_maximum(rows: AuditRows, coefficients: int, log_tolerance: float) -> Examination:
    """For log-odds that are the maximum of these rows' likelihood, over so many coefficients."""
    design_effect = 1.0 if rows.clusters is None else ScoreTester(rows).design_effect()
    return _examine(rows, coefficients=coefficients, design_effect=design_effect, log_tolerance=log_tolerance)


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
    effect = calibration_tests[0].design_effect
    examination = _examine(
        rows, calibration_tests, coefficients=0, design_effect=effect, log_tolerance=log_tolerance
    )
    return replace(examination, calibration=calibration)


def examine_with_gap(
    plain: Examination, counts: BinomialCounts, logits: Vector, gap: float, clusters: Indices | None
) -> Examination:
    """For outputs made from these rows whose deviance is ``gap`` above that of the plain fit."""
    calibration_tests, calibration = _test_calibration(counts, logits, clusters)
    design_effect = max(test.design_effect for test in calibration_tests)
    gap_test = MisfitTest.of(
        "apart", gap, df=plain.coefficients, weight=_CALIBRATION_WEIGHT, design_effect=design_effect
    )
    defects = []
    if gap_test.p_value < ALPHA:
        defects = _parts_of_gap(gap_test, calibration_tests)
    return replace(
        plain,
        tests=[gap_test, *reweighted(plain.tests, 1 - _CALIBRATION_WEIGHT)],
        defects=_largest_first([*defects, *plain.defects]),
        excess=bounds.excess_with_gap(plain.excess, gap / gap_test.design_effect, plain.coefficients),
        calibration=calibration,
    )


def _parts_of_gap(gap_test: MisfitTest, calibration_tests: Sequence[MisfitTest]) -> list[MisfitTest]:
    """Split the gap into intercept, slope and the rest. Keep the parts that are a quarter of it."""
    gap = gap_test.statistic
    rest = replace(gap_test, statistic=gap - sum(test.statistic for test in calibration_tests))
    return [part for part in [*calibration_tests, rest] if part.statistic >= gap / 4]
