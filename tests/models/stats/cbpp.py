"""lme4's `cbpp` data (Lesnoff et al. 2004), and its published Laplace fit of `period + (1 | herd)`."""

import pandas as pd

FIXED_EFFECTS = [-1.3986, -0.9923, -1.1287, -1.5803]
HERD_VARIANCE = 0.4125
# For each herd, (incidence, size) in consecutive periods.
COUNTS_BY_HERD = [
    [(2, 14), (3, 12), (4, 9), (0, 5)],
    [(3, 22), (1, 18), (1, 21)],
    [(8, 22), (2, 16), (0, 16), (2, 20)],
    [(2, 10), (0, 10), (2, 9), (0, 6)],
    [(5, 18), (0, 25), (0, 24), (1, 4)],
    [(3, 17), (0, 17), (0, 18), (1, 20)],
    [(8, 16), (1, 10), (3, 9), (0, 5)],
    [(12, 34)],
    [(2, 9), (0, 6), (0, 8), (0, 6)],
    [(1, 22), (1, 22), (0, 18), (2, 22)],
    [(0, 25), (5, 27), (3, 22), (1, 22)],
    [(2, 10), (1, 8), (0, 6), (0, 5)],
    [(1, 21), (2, 24), (0, 19), (0, 23)],
    [(11, 19), (0, 2), (0, 3), (0, 2)],
    [(1, 19), (1, 15), (1, 15), (0, 15)],
]


def build_cbpp_frame():
    rows = [
        (herd, period, *counts)
        for herd, herd_counts in enumerate(COUNTS_BY_HERD, 1)
        for period, counts in enumerate(herd_counts, 1)
    ]
    return pd.DataFrame(rows, columns=["herd", "period", "incidence", "size"])
