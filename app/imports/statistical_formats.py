"""Decoding of the dates, times and durations that SAS, Stata and SPSS store as numbers with a display format.

pyreadstat's own conversion wraps durations at 24 hours and leaves most Stata date formats as numbers.
"""

import math
import re
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from typing import Literal

SAS_STATA_EPOCH, SPSS_EPOCH = datetime(1960, 1, 1), datetime(1582, 10, 14)
DAY, SECOND, MILLISECOND = timedelta(days=1), timedelta(seconds=1), timedelta(milliseconds=1)
WIDTH_PATTERN = r"\d*\.?\d*"


@dataclass(frozen=True)
class TemporalFormat:
    """The display formats that match `pattern`, whose values count `unit` from `epoch`."""

    pattern: str
    value_type: Literal["date", "datetime", "time", "duration"]
    unit: timedelta
    epoch: datetime = SAS_STATA_EPOCH

    def decode(self, value: float) -> date | time | timedelta:
        elapsed = value * self.unit
        if self.value_type == "duration" and not timedelta() <= elapsed < DAY:
            return elapsed
        # A duration format also displays times of day, so a value under 24 hours is returned as a time.
        timestamp = self.epoch + elapsed
        return {"date": timestamp.date(), "datetime": timestamp}.get(self.value_type, timestamp.time())


SAS_FORMATS = (
    TemporalFormat(r"(DDMMYY|MMDDYY|YYMMDD)[BCDNPS]?|(WEEK|WORD)DAT[EX]|(NL)?DATE|JULIAN|(IS|[BE])8601DA", "date", DAY),
    TemporalFormat(r"DTDATE", "date", SECOND),
    TemporalFormat(r"DATETIME|DATEAMPM|MDYAMPM|NLDATM|(IS|[BE])8601D[NT]", "datetime", SECOND),
    TemporalFormat(r"TOD|TIMEAMPM|(IS|[BE])8601TM", "time", SECOND),
    TemporalFormat(r"TIME|HHMM", "duration", SECOND),
)
STATA_FORMATS = (
    TemporalFormat(r"%-?t?d.*", "date", DAY),
    TemporalFormat(r"%-?t[cC][Hh]{2}:MM(:SS)?", "time", MILLISECOND),
    TemporalFormat(r"%-?t[cC].*", "datetime", MILLISECOND),
)
SPSS_FORMATS = (
    TemporalFormat(r"[AEJS]?DATE", "date", SECOND, SPSS_EPOCH),
    TemporalFormat(r"DATETIME|YMDHMS", "datetime", SECOND, SPSS_EPOCH),
    TemporalFormat(r"D?TIME", "duration", SECOND),
)


def decode_values(values: list, display_format: str | None, formats: tuple[TemporalFormat, ...]) -> list:
    """Decode the numbers in `values` by the first of `formats` that matches `display_format`, if any."""
    for temporal_format in formats:
        if re.fullmatch(f"({temporal_format.pattern}){WIDTH_PATTERN}", display_format or ""):
            return [temporal_format.decode(value) if _is_number(value) else value for value in values]
    return values


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not math.isnan(value)
