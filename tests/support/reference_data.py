"""Small published data sets for which reference software gives known results."""

import numpy as np
import pandas as pd

MILK_MEANS = [
    1.099, 1.075, 1.105, 0.628, 0.753, 0.981, 1.257, 1.095, 1.405, 1.356, 0.615, 1.46, 1.338, 0.854, 1.176, 1.111,
    1.257, 1.43, 1.278, 1.292, 1.002, 1.183, 1.044, 1.267, 1.193, 0.791, 0.795, 0.759, 0.796, 0.565, 0.886, 0.952,
    0.807, 0.582, 0.684, 0.787, 0.44, 0.759, 0.77, 0.8, 0.756, 0.865, 0.64,
]  # fmt: skip
MILK_STANDARD_ERRORS = [
    0.163, 0.08, 0.083, 0.109, 0.119, 0.141, 0.202, 0.127, 0.168, 0.178, 0.1, 0.201, 0.148, 0.143, 0.149, 0.145, 0.135,
    0.172, 0.137, 0.163, 0.125, 0.247, 0.14, 0.171, 0.106, 0.121, 0.121, 0.259, 0.106, 0.089, 0.225, 0.205, 0.119,
    0.067, 0.106, 0.126, 0.092, 0.132, 0.1, 0.113, 0.083, 0.121, 0.129,
]  # fmt: skip


def build_milk_frame():
    """Milk expenditure in 43 areas (Arora and Lahiri 1997), as `milk` in the R package sae."""
    major_area = np.repeat([1, 2, 3, 4], [7, 7, 11, 18])
    return pd.DataFrame(
        {"SmallArea": range(1, 44), "yi": MILK_MEANS, "SD": MILK_STANDARD_ERRORS, "MajorArea": major_area}
    )


def build_two_phase_frame():
    """20 of `N` units, subsampled within the strata `h`. From the two-phase tests of the R package survey."""
    y = [1, 2, 3, 4, 5, *[np.nan] * 7, 6, 7, 8, *[np.nan] * 5]
    return pd.DataFrame(
        {"id": range(1, 21), "N": 300, "h": [1] * 12 + [2] * 8, "sub": np.isfinite(y).astype(int), "y": y}
    )
