"""Resolution of user-supplied column names, ignoring case, spaces and punctuation."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from fieldcast.app.core.errors import InvalidInputError
from fieldcast.app.records.column_names import normalize_name


def _split_comma_list(value: Any) -> Any:
    return [item.strip() for item in value.split(",") if item.strip()] if isinstance(value, str) else value


ColumnName = Annotated[str, Field(max_length=300, pattern=r"^[^\x00]*$")]
ColumnNames = Annotated[list[ColumnName], BeforeValidator(_split_comma_list), Field(max_length=4000)]


def resolve_heading(headings: Sequence[str], name: str, table_name: str) -> str:
    """Return the heading that matches `name`, preferring an exact match. Raise if there is none."""
    normalized_name = normalize_name(name)
    match = (
        name
        if name in headings
        else next((heading for heading in headings if normalize_name(heading) == normalized_name), None)
    )
    if match is None:
        raise InvalidInputError(
            f"{table_name} has no column “{name}”. {_describe_headings(headings)}", reason="unknown-column"
        )
    return match


def match_headings(headings: Sequence[str], patterns: str | Iterable[str], table_name: str) -> list[str]:
    """Return the headings that match `patterns`, a list or comma-separated string with `*` as the wildcard.

    Raises if any pattern matches nothing.
    """
    matched_headings: list[str] = []
    for pattern in filter(None, map(str.strip, patterns.split(",") if isinstance(patterns, str) else patterns)):
        if "*" not in pattern:
            matched_headings.append(resolve_heading(headings, pattern, table_name))
            continue
        # Placeholder letters protect the wildcard during normalisation, so that `a_*` keeps its underscore.
        normalized_pattern = normalize_name(pattern.replace("*", "þþ")).replace("þþ", "*")
        if not (
            matches := [heading for heading in headings if fnmatchcase(normalize_name(heading), normalized_pattern)]
        ):
            raise InvalidInputError(
                f"No column of {table_name} matches “{pattern}”. {_describe_headings(headings)}",
                reason="unknown-column",
            )
        matched_headings += matches
    return list(dict.fromkeys(matched_headings))


def _describe_headings(headings: Sequence[str]) -> str:
    return f"Its columns are {', '.join(headings[:30])}{', …' if len(headings) > 30 else '.'}"
