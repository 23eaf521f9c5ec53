"""Matches area and category labels between tables."""

import re
from collections.abc import Callable, Iterable, Sequence
from unicodedata import normalize

import numpy as np
import pandas as pd

from fieldcast.models.errors import InsufficientDataError

MAX_LISTED_LABELS = 30


def normalise_label(label: str) -> str:
    """Remove differences that saving a file introduces: case, spaces, dashes, quotes, leading zeros and a final .0."""
    text = " ".join(normalize("NFKC", label).replace("’", "'").split()).casefold()
    return re.sub(r"^0*(\d+)(?:[.,]0+)?$", r"\1", re.sub(r"\s*[-‐‑–—]\s*", "-", text))


def unify_label_spellings(labels: pd.Series, column_description: str) -> pd.Series:
    """Replace each label by its first spelling. Rejects codes such as 1 and 01, which may be one area or two."""
    first_spellings: dict[str, str] = {}
    spelling = {label: first_spellings.setdefault(normalise_label(label), label) for label in labels.dropna().unique()}
    if conflicts := [
        f"{canonical} and {label}"
        for label, canonical in spelling.items()
        if label != canonical and normalise_label(label).isdigit()
    ]:
        raise InsufficientDataError(
            f"{column_description} has both {format_label_list(conflicts)}. Write each code in one way only, or tell "
            "them apart by a letter.",
            reason="ambiguous-labels",
        )
    return labels.map(spelling).astype("str")


def build_label_matcher(reference_labels: Sequence[str]) -> Callable[[str], int]:
    """Return a function that gives a label's index in `reference_labels`, or -1.

    An exact match takes precedence. A normalised match counts only if it is unambiguous.
    """
    index_by_label = {label: index for index, label in enumerate(reference_labels)}
    index_by_normalised: dict[str, int] = {}
    for index, normalised in enumerate(map(normalise_label, reference_labels)):
        index_by_normalised[normalised] = -1 if normalised in index_by_normalised else index
    return lambda label: index_by_label.get(label, index_by_normalised.get(normalise_label(label), -1))


def match_labels(labels: pd.Series, reference_labels: Sequence[str]) -> np.ndarray:
    """Return each label's index in `reference_labels`, or -1 if it is missing or unmatched."""
    codes, unique_labels = pd.factorize(labels)
    # A missing label has the code -1, which selects the last element.
    return np.array([*map(build_label_matcher(reference_labels), unique_labels), -1], int)[codes]


def format_label_list(labels: Iterable[object], limit: int = MAX_LISTED_LABELS) -> str:
    """Join the first `limit` labels with commas, and count the others."""
    names = [str(label)[:60] for label in labels]
    suffix = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + suffix
