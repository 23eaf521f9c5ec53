"""Normalisation of column headings."""

import re
import unicodedata
from functools import lru_cache


@lru_cache(maxsize=4096)
def normalize_name(heading: str) -> str:
    """Return `heading` in snake case, since case, spaces and punctuation vary when a file is saved again."""
    return re.sub(r"[\W_]+", "_", unicodedata.normalize("NFKC", heading).lower()).strip("_")
