"""Example data."""

from importlib import resources

import pandas as pd


def election() -> pd.DataFrame:
    """How 944 Americans expected to vote in 1996.

    The data are in the public domain. They are from the American National Election Studies
    (electionstudies.org), as extracted in ``statsmodels.datasets.anes96``; here the codes have names,
    and education and party are each merged from seven groups into three.

    ============  ======================================================================
    vote          Clinton or Dole
    age           years
    education     school (up to high school), some college, or degree
    income        household band, from 1 (under $3,000) to 24 ($105,000 and over)
    party         Democrat, Independent (leaners too) or Republican
    conservatism  own placement, from 1 (extremely liberal) to 7 (extremely conservative)
    tv_news       times a week that they watch the news on television
    ============  ======================================================================
    """
    with resources.files(__name__).joinpath("election.csv").open("rb") as stream:
        return pd.read_csv(stream)
