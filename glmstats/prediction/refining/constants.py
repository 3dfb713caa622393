"""The settings of ``refine``.

Gains are in log marginal likelihood. Sizes are standard deviations of a term's part of the linear predictor:
as they stand under a link with no units, such as the logit, and otherwise as shares of the outcome's spread.
On 62 real tables, halving or doubling a prior's size or weight moves the mean
held-out log loss by less than 1%.
"""

import numpy as np

# The priors

#: The typical sizes of a slope, and of a curve, a factor or a pair. They matter only where the rows say
#: little.
SLOPE_SIZE = 0.5
TERM_SIZE = 0.25
#: How firmly: twice as much as a half-Cauchy prior.
PRIOR_WEIGHT = 2.0
#: The sizes that a term may have when it is tried, all equally likely.
TRIED_SIZES = np.geomspace(0.05, 1.2, 10)

# The terms

#: Enough waves for a step or a spike. The short ones are shrunk most, so they cost a smooth curve nothing.
CURVE_WAVES = 24
#: A pair is tried with so many waves along each number, and the best is taken. The most are tried only if
#: fewer gain something.
PAIR_WAVES = (1, 3)
MOST_PAIR_WAVES = 6
#: More pairs, or larger ones, would no longer read as a table.
MOST_PAIRS = 15
MOST_LEVELS_IN_PAIRS = 30
MOST_PAIR_COLUMNS = 100
#: A factor with more levels becomes a random intercept, which needs no matrix of levels by levels.
MOST_LEVELS_AS_COLUMNS = 500

# The choice

#: A curve must make the rows this much more likely than its line does.
CURVE_GAIN = 0.2
#: A pair must gain this, and half the logarithm of the number of pairs, since the best of many gains by
#: chance.
PAIR_GAIN = 1.0
#: A term that is in goes only when it falls this far short, so that it does not go in and out by turns.
KEEP_MARGIN = 0.5
#: The first round adds curves, and the others pairs too. They end early when nothing is added.
ROUNDS = 6
PAIRS_IN_A_ROUND = 6
#: More rules would no longer read as exceptions.
MOST_RULES = 3

# Time and memory

#: Every curve and pair is screened roughly, and this many of the best are then tested exactly. So is any
#: other curve whose rough gain is enough.
CURVES_TESTED = 8
PAIRS_TESTED = 16
#: A curve whose rough gain is below this is not tested.
HOPELESS = -2.0
SCREENED_WAVES = 3
TERMS_AT_ONCE = 32
#: Terms are chosen on at most this many rows, and then fitted to all. Half as many do if they would have so
#: many outcomes that are not 0, and so many that are not 1.
MOST_ROWS = 200_000
ENOUGH_EVENTS = 10_000
#: The columns' spreads, which scale the penalties, are taken from about this many.
ROWS_FOR_SPREADS = 50_000
#: The mean predictor of a start is matched on about this many.
ROWS_FOR_START = 5000
#: While terms are chosen, a fit may stop this many squared standard errors short of its optimum.
ROUGHLY_SETTLED = 1.0
