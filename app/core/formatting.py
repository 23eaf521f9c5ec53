"""Display formatting of numbers and dates, shared by pages, emails and commands."""

from datetime import date, datetime
from decimal import Decimal
from functools import cache
from zoneinfo import ZoneInfo

from babel.numbers import get_currency_symbol

MISSING_VALUE_TEXT = "–"


def is_missing(value: object) -> bool:
    """Return whether `value` is None, NaN or NaT."""
    return value is None or value != value


def format_number(value: float | None, decimal_places: int = 0) -> str:
    return MISSING_VALUE_TEXT if is_missing(value) else f"{value:z,.{decimal_places}f}"


def format_percent(fraction: float | None, decimal_places: int = 0) -> str:
    return MISSING_VALUE_TEXT if is_missing(fraction) else f"{fraction:z.{decimal_places}%}"


def format_currency(amount: float | None, currency: str, decimal_places: int = 0) -> str:
    if amount is None or is_missing(amount):
        return MISSING_VALUE_TEXT
    # Round the decimal representation: as a binary float, 2.675 would round down to 2.67.
    formatted_amount = f"{Decimal(str(amount)):z,.{decimal_places}f}"
    return (
        f"{'-' * formatted_amount.startswith('-')}{_get_currency_symbol(currency)}{formatted_amount.removeprefix('-')}"
    )


@cache
def _get_currency_symbol(currency: str) -> str:
    return get_currency_symbol(currency, "en")


def format_date(value: date | None) -> str:
    return MISSING_VALUE_TEXT if value is None or is_missing(value) else f"{value.day} {value:%b %Y}"


def format_datetime(value: datetime | None, timezone: str = "UTC") -> str:
    if value is None:
        return MISSING_VALUE_TEXT
    local_time = value.astimezone(ZoneInfo(timezone))
    return f"{format_date(local_time)}, {local_time:%H:%M %Z}"


def format_week_range(weeks: list[int]) -> str:
    """Format consecutive weeks as "week 3", "weeks 3 and 4" or "weeks 3 to 5"."""
    if len(weeks) == 1:
        return f"week {weeks[0]}"
    return f"weeks {weeks[0]} {'and' if len(weeks) == 2 else 'to'} {weeks[-1]}"
