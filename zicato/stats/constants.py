"""Constants that several tests and intervals share."""

FLOAT_TOLERANCE = 1e-9
"""Two floats this close count as equal, since sums in another order differ by rounding."""
Z_95 = 1.96
"""A 95% interval reaches this many standard errors to each side."""
STEADY_SWEEPS = 3
"""If this many sweeps in a row give the same results, the harness may be deterministic."""
ENTRY_TOLERANCE = 0.02
"""A fall in an entry's mean score of at most this much does not count as a fall."""
