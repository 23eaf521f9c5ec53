"""Formatting of counts, week lists and probabilities for user-facing messages."""

from collections.abc import Sequence


def format_count(count: float, unit: str) -> str:
    """Return the rounded count with its pluralised unit, such as "1,200 cases"."""
    return f"{count:,.0f} {unit}{'' if round(count) == 1 else 's'}"


def format_weeks(weeks: Sequence[int]) -> str:
    """Return a non-empty list of weeks as text, such as "weeks 3, 4 and 5"."""
    *leading_weeks, last_week = weeks
    return f"weeks {', '.join(map(str, leading_weeks))} and {last_week}" if leading_weeks else f"week {last_week}"


def format_probability(probability: float) -> str:
    """Return a whole percentage, but never 0% or 100%: a finite sample of draws cannot show certainty."""
    percent = round(probability * 100)
    return "under 1%" if percent < 1 else "over 99%" if percent > 99 else f"{percent}%"
