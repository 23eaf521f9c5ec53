"""Locale-tolerant parsing of numbers, fractions, durations and flags. Invalid text parses to NaN."""

import re
from collections.abc import Iterable
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fieldcast.app.records.arrays import replace_dictionary

DecimalMark = Literal["point", "comma", "either"]
"""`either` denotes a column that mixes both marks but has no ambiguous value."""
MISSING_MARKERS = ("na", "n/a", "nan", "null", "none", "nat", ".", "-", "–", "—", "#n/a", "<na>", "\\n")
_MANTISSA_PATTERNS = {
    "point": r"(\d+|[1-9]\d{0,2}(,\d{2,3})*,\d{3})(\.\d*)?|\.\d+",
    "comma": r"(\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?|,\d+",
}
NUMBER_PATTERNS = {
    decimal_mark: rf"^[-+]?({mantissa})([eE][-+]?\d{{1,3}})?$" for decimal_mark, mantissa in _MANTISSA_PATTERNS.items()
}
CURRENCY_PATTERN = (
    r"(?i)^(-?)(?:[a-z]{0,2}\p{Sc}|usd|eur|gbp|chf|cad|aud|kr\.?) ?|\s?(?:\p{Sc}|usd|eur|gbp|chf|cad|aud|kr\.?)$"
)
FLAG_VALUES = dict.fromkeys(["yes", "y", "true", "t", "x", "ja", "oui", "si", "sí", "wahr", "vrai"], 1.0)
FLAG_VALUES |= dict.fromkeys(["no", "n", "false", "f", "nein", "nee", "non", "falsch", "faux"], 0.0)
_DURATION_UNIT_PATTERN = r"(?:(\d+(?:[.,]\d+)?)\s*(?:{})\.?\s*)?"
DURATION_PATTERNS = (
    re.compile(r"(\d{1,3}):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?"),
    re.compile(r"(\d{1,3})\s*h\s*([0-5]\d)()"),
    re.compile(
        "(?:pt)?"
        + "".join(map(_DURATION_UNIT_PATTERN.format, ("hours?|hrs?|h", "minutes?|mins?|m", "seconds?|secs?|s")))
    ),
)


def strip_number_formatting(values: pa.Array) -> pa.Array:
    """Remove currency signs and digit-grouping spaces or apostrophes, and convert (1) to -1."""
    if not pc.match_substring_regex(values, r"[^-\d.,]").true_count:
        return values
    values = pc.replace_substring(values, "−", "-")
    values = pc.replace_substring_regex(values, r"^\((.*)\)$", r"-\1")
    values = pc.replace_substring_regex(values, CURRENCY_PATTERN, r"\1")
    return pc.replace_substring_regex(values, r"[ '’](\d{3})\b", r"\1")


def detect_decimal_marks(columns: Iterable[pa.Array]) -> set[DecimalMark]:
    """Return each decimal mark for which some value parses with that mark only."""
    marks: set[DecimalMark] = set()
    for values in columns:
        matches_point, matches_comma = (
            pc.match_substring_regex(strip_number_formatting(values), NUMBER_PATTERNS[decimal_mark])
            for decimal_mark in ("point", "comma")
        )
        marks |= {"point"} if pc.and_not(matches_point, matches_comma).true_count else set()
        marks |= {"comma"} if pc.and_not(matches_comma, matches_point).true_count else set()
    return marks


def find_ambiguous_index(values: pa.Array) -> int:
    """Return the index of the first value, such as 1,234, that the two marks parse differently, or -1."""
    return pc.index(
        pc.match_substring_regex(strip_number_formatting(values), r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"), True
    ).as_py()


def parse_numbers(values: pa.Array, decimal_mark: DecimalMark) -> np.ndarray:
    if decimal_mark == "either":
        return np.fmax(parse_numbers(values, "point"), parse_numbers(values, "comma"))
    values = strip_number_formatting(values)
    values = pc.if_else(pc.match_substring_regex(values, NUMBER_PATTERNS[decimal_mark]), values, None)
    values = pc.replace_substring(values, "," if decimal_mark == "point" else ".", "")
    numbers = pc.replace_substring(values, ",", ".").cast(pa.float64()).to_numpy(zero_copy_only=False)
    return np.where(np.isfinite(numbers), numbers + 0.0, np.nan)


def parse_typed_values(data_type: str, values: pa.Array, decimal_mark: DecimalMark) -> np.ndarray:
    """Parse numbers, also accepting durations for "hours", percentages for "fraction" and words for "flag"."""
    numbers = parse_numbers(values, decimal_mark)
    for index in np.flatnonzero(np.isnan(numbers)) if data_type in ("hours", "fraction", "flag") else ():
        text = (values[index].as_py() or "").lower()
        numbers[index] = {
            "hours": _parse_duration_hours,
            "fraction": _parse_fraction,
            "flag": lambda word: FLAG_VALUES.get(word, np.nan),
        }[data_type](text)
    return numbers


def _parse_decimal(text: str | None) -> float:
    return float((text or "0").replace(",", "."))


def _parse_duration_hours(text: str) -> float:
    for pattern in DURATION_PATTERNS:
        if (match := pattern.fullmatch(text)) and any(match.groups()):
            hours, minutes, seconds = map(_parse_decimal, match.groups())
            return hours + minutes / 60 + seconds / 3600
    return np.nan


def _parse_fraction(text: str) -> float:
    if percent := re.fullmatch(r"(\d+(?:[.,]\d+)?) ?%", text):
        return float(percent[1].replace(",", ".") + "e-2")
    ratio = re.fullmatch(r"(\d{1,6}) ?(?:/|in) ?([1-9]\d{0,5})", text)
    return int(ratio[1]) / int(ratio[2]) if ratio else np.nan


def is_missing_marker(values: pa.Array) -> pa.Array:
    return pc.is_in(pc.utf8_lower(values), pa.array(MISSING_MARKERS))


def to_numeric_text(column: pa.DictionaryArray) -> pa.DictionaryArray | None:
    """Return `column` with missing markers as null if all other values are numbers, else None.

    Zero-padded codes such as 007, and integers of 16 or more digits, do not count as numbers.
    """
    is_missing = pc.or_(is_missing_marker(column.dictionary), pc.starts_with(column.dictionary, "#"))
    values = pc.if_else(is_missing, None, column.dictionary)
    stripped_values = strip_number_formatting(values)
    if (
        pc.match_substring_regex(stripped_values, "|".join(NUMBER_PATTERNS.values())).false_count
        or is_missing.false_count == 0
    ):
        return None
    return (
        None
        if pc.match_substring_regex(stripped_values, r"^0\d|^\d{16}\d*$").true_count
        else replace_dictionary(column, values)
    )
