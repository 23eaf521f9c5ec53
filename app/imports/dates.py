"""Parsing of dates and times in many formats. Each distinct date or time string is parsed once."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from functools import cache
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fieldcast.app.records.arrays import TIMESTAMP, to_datetime64, to_mask

DateOrder = Literal["day-first", "month-first"]
DATE_ORDERS: tuple[DateOrder, DateOrder] = ("day-first", "month-first")
SECONDS_PER_DAY = 86_400
UNIX_EPOCH_ORDINAL = date(1970, 1, 1).toordinal()
SPREADSHEET_EPOCH_DAYS = date(1899, 12, 30).toordinal() - UNIX_EPOCH_ORDINAL
MIN_TIMESTAMP, MAX_TIMESTAMP = np.datetime64("1900-01-01", "s"), np.datetime64("2200-01-01", "s")
MONTH_NAME_LOCALES = ("en", "de", "fr", "es", "nl", "it", "pt", "sv", "da")
DATETIME_PATTERN = (
    r"(?i)^(?P<day>.+?)(?:(?:t|,? +(?:at +)?|:)(?P<time>\d{1,2}:\d\d(?::\d\d)?)(?:[.,]\d+)? ?(?P<meridiem>[ap]\.?m\.?)?"
    r" ?(?P<zone>z|utc|gmt|(?:utc|gmt)?[-+]\d\d?(?::?\d\d){0,2})?)?$"
)
TIME_PATTERN = re.compile(
    r"(?:\d{4}-\d\d-\d\d[t ])?(\d{1,2})(?:[:h]?(\d\d)(?::?(\d\d)(?:[.,]\d+)?)?)? ?(?:([ap])\.?m\.?)?"
)
OFFSET_SUFFIX_PATTERN = r"z|[-+]\d\d:?\d\d"
WEEKDAY_PATTERN = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +")


@dataclass(frozen=True)
class ParsedTimestamps:
    """Parallel arrays that describe a parsed column of dates or timestamps."""

    times: np.ndarray
    """Wall-clock times as written; NaT where the text is not a date."""
    has_time: np.ndarray
    offsets: np.ndarray | None = None
    """UTC offsets in seconds; NaN where the text has none."""


def parse_timestamps(values: pa.Array, date_order: DateOrder) -> ParsedTimestamps:
    """Parse ISO 8601 with Arrow's cast if every value allows it, else by `DATETIME_PATTERN`."""
    try:
        return ParsedTimestamps(
            to_datetime64(values.cast(TIMESTAMP)), to_mask(pc.greater(pc.binary_length(values), 10))
        )
    except pa.ArrowInvalid:
        pass
    parts = pc.extract_regex(values, DATETIME_PATTERN)
    day, time, meridiem, zone = parts.flatten()
    epoch_seconds = parse_distinct_values(day, lambda text: parse_date_seconds(text, date_order))
    has_time_text = to_mask(pc.not_equal(time, ""))
    epoch_seconds += np.where(
        has_time_text, parse_distinct_values(pc.binary_join_element_wise(time, meridiem, ""), parse_time_seconds), 0
    )
    offsets = parse_distinct_values(zone, parse_offset_seconds)
    offsets[to_mask(pc.match_substring_regex(day, r"^\d{10}(\d{3})?$"))] = 0
    has_time = has_time_text | ~np.isnan(offsets) | (epoch_seconds % SECONDS_PER_DAY > 0)
    return ParsedTimestamps(_to_datetimes(epoch_seconds), has_time, offsets)


def _to_datetimes(epoch_seconds: np.ndarray) -> np.ndarray:
    is_valid = ~np.isnan(epoch_seconds)
    return np.where(
        is_valid, np.where(is_valid, epoch_seconds, 0).astype("int64").view("datetime64[s]"), np.datetime64("NaT", "s")
    )


def parse_distinct_values(values: pa.Array, parse: Callable[[str], float]) -> np.ndarray:
    """Apply `parse` once per distinct lower-cased value and return the result per element, with NaN for null."""
    encoded = values.dictionary_encode()
    numbers = np.array([*map(parse, pc.utf8_lower(encoded.dictionary).to_pylist()), np.nan])
    return numbers[encoded.indices.fill_null(-1).to_numpy()]


def parse_date_seconds(text: str, date_order: DateOrder) -> float:
    """Parse a date to seconds since 1970, or NaN. A spreadsheet serial or Unix time keeps its time of day."""
    if re.fullmatch(r"[3-7]\d{4}([.,]\d+)?", text):
        return round((float(text.replace(",", ".")) + SPREADSHEET_EPOCH_DAYS) * SECONDS_PER_DAY)
    if re.fullmatch(r"\d{10}(\d{3})?", text):
        return int(text[:10])
    if compact_match := re.fullmatch(r"((?:19|20)\d\d)(\d\d)(\d\d)", text):
        text = "-".join(compact_match.groups())
    text = re.sub(r"(?<=\d)(st|nd|rd|th|er)\b|\b(of|de)\b|[年月日]", " ", WEEKDAY_PATTERN.sub("", text))
    words, numbers = re.findall(r"[^\W\d]+", text), re.findall(r"\d+", text)
    if len(words) == 1 and len(numbers) == 2:
        day, year = reversed(numbers) if len(numbers[0]) == 4 else numbers
        month = str(parse_month_name(words[0]))
    elif words or len(numbers) != 3 or ":" in text:
        return np.nan
    elif len(numbers[0]) == 4:
        year, month, day = numbers
    else:
        day, month, year = numbers if date_order == "day-first" else (numbers[1], numbers[0], numbers[2])
    if len(year) not in (2, 4) or len(month) > 2 or len(day) > 2:
        return np.nan
    century = 0 if len(year) == 4 else 2000 if int(year) < 70 else 1900
    try:
        return (date(century + int(year), int(month), int(day)).toordinal() - UNIX_EPOCH_ORDINAL) * SECONDS_PER_DAY
    except ValueError:
        return np.nan


@cache
def parse_month_name(word: str) -> int:
    """Return the month (1-12) of a lower-case name or prefix in `MONTH_NAME_LOCALES`, or 0."""
    from babel.dates import get_month_names

    for locale in MONTH_NAME_LOCALES:
        abbreviations, full_names = (get_month_names(width, locale=locale) for width in ("abbreviated", "wide"))
        months = [
            month
            for month in range(1, 13)
            if word == abbreviations[month].lower().rstrip(".") or full_names[month].lower().startswith(word)
        ]
        if len(months) == 1 and len(word) >= 3:
            return months[0]
    return 0


def parse_time_seconds(text: str) -> float:
    """Parse a time of day, or a spreadsheet's fraction of a day, to seconds since midnight, or NaN."""
    text = re.sub(rf"(:\d\d(?:\.\d+)?) ?(?:{OFFSET_SUFFIX_PATTERN})$", r"\1", text)
    if re.fullmatch(r"0[.,]\d{3,}|0[.,]\d", text):
        return round(float(text.replace(",", ".")) * SECONDS_PER_DAY)
    if not (match := TIME_PATTERN.fullmatch(re.sub(r"^(\d{1,2})\.(\d\d)\b", r"\1:\2", text))):
        return np.nan
    hour, minute, second = (int(part or 0) for part in match.groups()[:3])
    if match[4]:
        hour = hour % 12 + 12 * (match[4] == "p") if 1 <= hour <= 12 else 99
    total_seconds = hour * 3600 + minute * 60 + second
    return total_seconds if minute < 60 and second < 60 and total_seconds <= SECONDS_PER_DAY else np.nan


def parse_offset_seconds(text: str) -> float:
    if text in ("z", "utc", "gmt"):
        return 0
    match = re.fullmatch(r"(?:utc|gmt)?([-+]?)(\d\d?)(?::?([0-5]\d))?(?::?00)?", text)
    return int(match[1] + "1") * (int(match[2]) * 3600 + int(match[3] or 0) * 60) if match else np.nan


def extract_numeric_dates(values: pa.Array) -> pa.Array:
    """Return the distinct dates of the form 01/02/2024, whose day and month order must be inferred."""
    starts_with_year = pc.ascii_is_decimal(pc.utf8_slice_codeunits(values, 0, 3))
    pattern = r"^(?:[A-Za-z]+,? )?(?P<day>\d\d?[-/. ]+\d\d?[-/. ]+\d{2,4})"
    matches = pc.extract_regex(values.filter(pc.invert(starts_with_year)), pattern)
    return pc.unique(matches.flatten()[0].drop_null())
