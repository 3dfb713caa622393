"""The constants that several parts of the audit share. Each part keeps its own beside its code.

*Information* is the sum of p(1 - p) over some trials. With rare events it is about the number of events.
"""

#: The level of the combined test, and of each one-sided bound on the error.
ALPHA = 0.05
#: With less information than this there is nothing to test.
NO_INFORMATION = 1e-3
#: Keeps a divisor or a p-value above zero. It is near the least normal float, so it changes nothing else.
TINY = 1e-300
