"""The audit's tuning constants, by subject.

Few of them can be derived. A *choice* could reasonably be another number, and trades power, time or memory.
An *assumption* is something that the bounds need to be true. No study in the project varies one alone: those
that docs/audit.md points to measure the audit as a whole.

*Information* is the sum of p(1 - p) over some trials. With rare events it is about the number of events.
"""

# The verdict

#: The factor by which the odds may typically be off, by default. A choice: a stated 50% may be 44% to 56%.
TOLERANCE = 1.25
#: The level of the combined test, and of each one-sided bound on the error. The convention.
ALPHA = 0.05
#: With less information than this there is nothing to test. A choice.
NO_INFORMATION = 1e-3
#: Outputs whose deviance is this close to the plain fit's are that fit. A choice: chance gives about 1
#: for each coefficient.
SAME_FIT_DEVIANCE = 0.02
#: A shrunk coefficient with more effective degrees of freedom than this is refitted freely before the tests
#: of form. The others stay as they are, which makes those tests a little cautious. A choice.
REFITTED_ABOVE_EDF = 0.25
#: The most coefficients in a plain fit that is made only to compare with. A choice, to bound time.
MOST_PLAIN_FIT_COLUMNS = 3000
#: A code of more binary fits than this has only its first ones audited. A choice, to bound time.
MOST_BINARY_AUDITS = 64

# Bounds on the error

#: The upper bound on the misfit is multiplied by this. An assumption: that the smooth alternatives catch at
#: least four fifths of the misfit. Misfit that neither they nor a grid can see may break the bound.
SMOOTH_ALLOWANCE = 1.25
#: What a grid finds beyond them is multiplied by this. An assumption: that a grid catches half of the rest.
GRID_ALLOWANCE = 2.0
#: A grid raises the upper bound from this p-value down. A choice, well before a grid alone makes a finding.
GRID_ALPHA = 0.01
#: The deviance gained by all the alternatives together enters the estimate and the lower bound only with the
#: first of these amounts of information for each degree of freedom, and gives an upper bound only with the
#: second. Assumptions: that it is then near enough to chi-square for each use.
INFORMATION_PER_DF_FOR_ESTIMATE = 4
INFORMATION_PER_DF_FOR_UPPER_BOUND = 0.5
#: A distribution is held as so many quantiles. A choice: the work grows as its square.
QUANTILE_COUNT = 120
#: A noncentrality's distribution is interpolated from so many points, whose roots reach so far below and
#: above the statistic's. That root has a standard deviation of about 1. Choices.
NONCENTRALITY_POINTS = 60
NONCENTRALITY_REACH_BELOW = 9
NONCENTRALITY_REACH_ABOVE = 5
#: Above this, a chi-square statistic's root is taken as normal. A choice.
NORMAL_ROOT_ABOVE = 2000

#: How far the log-odds are moved towards better ones, to turn a deviance into an error. A choice.
DRIFT_STEPS = (0, 0.25, 0.5, 0.7, 0.85, 1, 1.15, 1.3, 1.6, 2)
#: More rows bring in more alternatives. An assumption: that their columns grow at most this many times.
MOST_COLUMN_GROWTH = 2.5

# The answer

#: However few coefficients were fitted, rows must be able to pin down this many to say that all is well.
LEAST_COEFFICIENTS = 4
#: Refining is advised without a defect if it should take this share off the log loss. A choice.
WORTH_REFINING = 0.005
#: An error is mostly noise if noise alone would leave this share of it.
MOSTLY_NOISE = 0.8
#: More than this many times the rows is no practical advice.
MOST_GROWTH = 1000
#: The worst group and the points use so many predictors: those in a finding, and then the strongest.
MOST_SEARCHED = 30
#: The points come from so many posterior draws, each on about so many rows. Choices.
DRAWS = 200
ROWS_FOR_DRAWS = 8000
#: The draws' 90% limits are widened by this factor, since they ignore the choice of terms and of strengths.
#: It was chosen so that they hold at least nine times in ten, on real predictors with known truths.
WIDENING = 1.25
#: With more rows, the reference model is fitted to half this many, and the tests give the size of the error.
#: With more columns there is none. On held-out rows it leaves out factors of more levels. All bound time.
MOST_REFERENCE_ROWS = 100_000
MOST_REFERENCE_COLUMNS = 500
MOST_REFERENCE_LEVELS = 100
#: There, log-odds are held within this size, beyond which a probability is in effect 0 or 1.
VAST_LOGIT = 20

# Thinning

#: The tests of form use about this many rows at most, and this many rows times predictors. Choices, to bound
#: time and memory.
MOST_ROWS = 80_000
MOST_VALUES = 5_000_000
#: The share of the information to keep is found on about so many rows, by so many bisections of its
#: logarithm. Choices: they affect only how near the rows kept come to the number wanted.
THINNING_PILOT_ROWS = 20_000
THINNING_BISECTIONS = 20
#: A deviance gained of this many times its degrees of freedom is gross, and is measured again with the
#: thinning undone. A choice.
GROSS_DEVIANCE_PER_DF = 3

# Predictors

#: Only so many predictors are examined, and a model with more is never supported. A choice, to bound time.
MOST_FEATURES = 120
#: With more predictors than this they are sorted, the strongest first. Up to here every grid takes them all.
SORT_FEATURES_ABOVE = 10
#: A level, an indicator or a product with one needs this much information to get a column. A choice: a score
#: on less is far from normal.
LEAST_COLUMN_INFORMATION = 2.0
#: Only so many of a factor's levels are contrasted, and the grids cover the others. A choice, to save room.
MOST_LEVELS = 8
#: The quantiles at which a spline's outer knots lie. A choice, which keeps outliers from setting them.
BOUNDARY_KNOTS = (0.03, 0.97)
#: The quantiles of the inner knots, in the order in which they join. The first one, three or seven are about
#: evenly spaced.
INNER_KNOTS = (0.5, 0.25, 0.75, 0.13, 0.375, 0.625, 0.87)
#: A number is clipped to these quantiles before it enters a product. A choice, so that no outlier rules it.
PRODUCT_CLIP = (0.005, 0.995)
#: A positive number is skewed, and its logarithm is tried, if the upper of these quantiles is this many times
#: as far from the median as the lower. Both are choices.
SKEW_QUANTILES = (0.1, 0.9)
SKEW_RATIO = 1.5
#: A value is heaped if it has this many times the median value's information, and this share of the whole.
#: Both are choices.
HEAP_RATIO = 5
HEAP_SHARE = 0.02
#: The tails beyond these quantiles are tested from this much information on, when each holds about 5. Both
#: are choices.
TAIL_QUANTILES = (0.01, 0.99)
TAILS_FROM_INFORMATION = 500

# Smooth alternatives

#: The most columns in all. At ``MOST_ROWS`` they take about 300 MB.
MOST_COLUMNS = 480
#: The predictors' linear terms share this many columns, with at least one each. A choice, to leave room.
MOST_LINEAR_COLUMNS = 150
#: A spline has 7 or 3 inner knots if there are at most so many numeric predictors, and at least so much
#: information. Otherwise it has 1. Choices, to fit in ``MOST_COLUMNS`` and to spend few df on few events.
MOST_NUMBERS_FOR_KNOTS = {7: 22, 3: 45}
LEAST_INFORMATION_FOR_KNOTS = {7: 100, 3: 15}
#: The most inner knots in the spline of the log-odds that tests the link. A choice.
MOST_LINK_KNOTS = 3
#: Logarithms, ranks, heaps and tails are tried for up to this many numeric predictors. A choice, for room.
MOST_NUMBERS_FOR_SHAPES = 45
#: Where not every product fits in ``MOST_COLUMNS``, at most this many pairs are tested. A choice.
MOST_SCREENED_PAIRS = 40
#: Curved and three-way products are tried for up to this many predictors, if every column can then have this
#: much information. Both are choices.
MOST_FEATURES_FOR_HIGHER = 12
INFORMATION_PER_COLUMN_FOR_HIGHER = 10
#: The alternatives of one kind are also tested jointly if they cover this many sets of terms, and there is
#: this much information for each new column. Both are choices.
LEAST_POOLED = 4
INFORMATION_PER_POOLED_COLUMN = 4

# Grids

#: By the number of predictors that a grid crosses: how many of the first predictors take part, and the
#: numbers of bands along each, as powers of two and finest first. Choices, to bound time and cells.
GRID_FEATURES = {1: 200, 2: 25, 3: 12, 4: 10}
GRID_BITS = {1: (10, 8, 6, 4), 2: (5, 4, 3, 2), 3: (3, 2, 1), 4: (2, 1)}
#: Up to this many predictors are also crossed all at once, in quarters and in halves. A choice.
MOST_FEATURES_IN_FULL_GRID = 12
FULL_GRID_BITS = (2, 1)
#: So many factors with more than ``MOST_LEVELS`` levels get a cell for each level, alone and crossed with the
#: halves of each of so many other predictors. Choices, to bound time.
MOST_GRID_FACTORS = 5
MOST_GRID_FACTOR_PARTNERS = 25
#: A cell with less information than the first is left out, and a grid's average cell needs the second.
#: Choices: Pearson's statistic is not chi-square on nearly empty cells.
LEAST_CELL_INFORMATION = 1.0
LEAST_AVERAGE_CELL_INFORMATION = 4.0
#: Once a p-value is this small, others may have underflowed, so grids are ranked by their statistic less this
#: much for each degree of freedom. Both are choices.
GRID_UNDERFLOW_P = 1e-200
GRID_DF_PENALTY = 3

# Weights of the tests in the combined p-value
#
# All are choices. They decide which defects the audit has most power against, and which it names first.
# They are rescaled over the tests that apply, so they need not add up to 1.

#: By kind of alternative. Within a kind, each predictor or set of predictors gets an equal part.
KIND_WEIGHTS = {"link": 0.27, "curve": 0.37, "product": 0.30, "higher": 0.03, "pooled": 0.03, "line": 0.15}
#: The worst grid, beside smooth alternatives that add up to 1.
GRID_WEIGHT = 0.03
#: Within the link: a spline of the log-odds with one knot, the column 1 - 2p, both, and the whole spline.
LINK_ONE_KNOT_WEIGHT = 0.45
LINK_TAILS_WEIGHT = 0.2
LINK_ONE_KNOT_AND_TAILS_WEIGHT = 0.25
LINK_SPLINE_WEIGHT = 0.1
#: Within one predictor's curves: splines by their inner knots, the logarithm or ranks, and each heap or tail.
SPLINE_WEIGHTS = {1: 0.44, 3: 0.16, 7: 0.1}
LOG_OR_RANKS_WEIGHT = 0.24
INDICATOR_WEIGHT = 0.03
#: On held-out rows: each of the calibration intercept and slope, and all the tests of form.
CALIBRATION_WEIGHT = 0.2
HELD_OUT_FORM_WEIGHT = 0.6
#: For a penalised or resampled fit on the fitted rows: its gap from the plain fit, and that fit's tests.
GAP_WEIGHT = 0.2
PLAIN_FIT_WEIGHT = 0.8

# Testing

#: A larger p-value counts as this in the Cauchy combination, where one near 1 would cancel one near 0. The
#: value is a choice.
LARGEST_COMBINED_P = 0.7
#: Once a p-value is this small, others may have underflowed, so tests are ranked by their statistic less this
#: much for each degree of freedom. Both are choices.
TEST_UNDERFLOW_P = 1e-100
TEST_DF_PENALTY = 6
#: A grid's statistic is checked against the deviance from this p-value down. A choice, to save time.
GRID_RECHECK_P = 0.1
#: With G clusters, a test's F tail has (G - 1) times df to this power as its denominator's degrees of
#: freedom. A choice, between G - 1 and (G - 1) df.
CLUSTER_DF_POWER = 0.5
#: In sizing the blocks of rows for cross products, this many columns of alternatives count as one number. A
#: choice, which affects only speed, memory and rounding.
COLUMNS_PER_BLOCK_NUMBER = 4

# Fitting the alternatives
#
# All are choices. A fit that stops early understates the deviance gained.

#: The fit stops after so many steps, or once a step adds less log-likelihood than this amount plus this share
#: of the gain so far.
MOST_STEPS = 12
STEP_TOLERANCE = 0.25
RELATIVE_STEP_TOLERANCE = 0.005
#: A line search stops after so many steps, or once score² / information is below this.
MOST_LINE_SEARCH_STEPS = 14
LINE_SEARCH_TOLERANCE = 0.01
#: Once a step is known to be too short, the next is at most this many times as long.
LINE_SEARCH_GROWTH = 4

# Naming defects

#: The most defects of form that are named; and the widest model that is refitted to look for the next.
#: Choices, to bound time and the length of the report.
MOST_NAMED = 4
MOST_COLUMNS_TO_LOOK_AGAIN = 600
#: A further defect is named only if its deviance is this share of the first one's, or this share of the
#: deviance that the tolerance allows. Choices, so that the remains of a large defect are not named as others.
SHARE_OF_FIRST_DEFECT = 0.1
SHARE_OF_TOLERATED_DEVIANCE = 0.5
#: A joint test of many small defects names so many predictors.
NAMED_OF_POOLED = 3
#: Of the gap from the plain fit, the intercept, the slope or the rest is named if it is this share. A choice.
SHARE_OF_GAP = 0.25

# Remedies
#
# All are choices. They shape the advice, and never the verdict.

#: The links that are tried when the link is at fault, on about so many rows at most, in a model of up to so
#: many columns. One is suggested if it lowers the deviance by this much.
LINKS = ("logit", "cloglog", "probit", "cauchit")
MOST_LINK_ROWS = 30_000
MOST_LINK_COLUMNS = 100
BETTER_LINK_DEVIANCE = 4
#: The degrees of freedom of a suggested spline; and how many times as many are tried if that does not help.
SUGGESTED_DF = 4
SUGGESTED_DF_GROWTH = 8
#: A formula is tried on folds of about so many rows at most, and must lower their deviance by this much.
MOST_TRIAL_ROWS = 100_000
LEAST_TRIAL_GAIN = 2
#: A formula of more terms is too long to show.
MOST_TERMS_SHOWN = 40

# Wording

#: A larger upper bound says nothing, and is left out. A choice.
LARGEST_BOUND_SHOWN = 1e3

# Numerical guards

#: Keeps a divisor or a p-value above zero. It is near the least normal float, so it changes nothing else.
TINY = 1e-300
#: A cumulative share this close below a quantile's level has reached it, however the sum was rounded.
QUANTILE_SLACK = 1e-9
#: Log-odds whose range is below this are constant but for rounding.
CONSTANT_LOGITS_RANGE = 1e-8
#: A design column is aliased if less than this share of its square is new. A choice, above rounding error.
ALIASED_BELOW = 1e-11
#: Counts this close to whole numbers are whole, but for rounding.
WHOLE_WITHIN = 1e-6
#: The least chance of keeping a row in thinning, so that the logarithm of a ratio of chances is finite.
LEAST_CHANCE = 1e-12
#: Residuals that round to zero at so many decimals are none.
RESIDUAL_DECIMALS = 6
#: Log-odds beyond this are in effect infinite, since exp overflows just above 709.
LARGEST_LOG_FACTOR = 700
