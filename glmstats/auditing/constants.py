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
#: A code of more binary fits than this has only its first ones audited. A choice, to bound time.
MOST_BINARY_AUDITS = 64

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

# Predictors

#: Only so many predictors are examined, and a model with more is never supported. A choice, to bound time.
MOST_FEATURES = 120
#: With more predictors than this they are sorted, the strongest first. Up to here every grid takes them all.
SORT_FEATURES_ABOVE = 10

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
#: Residuals that round to zero at so many decimals are none.
RESIDUAL_DECIMALS = 6
#: Log-odds beyond this are in effect infinite, since exp overflows just above 709.
LARGEST_LOG_FACTOR = 700
