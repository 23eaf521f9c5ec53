"""Settings supplied by an import (`survey.toml` and saved mappings): parsing, merging and reverting."""

import tomllib
from collections.abc import Iterator
from copy import deepcopy
from typing import Any

from fieldcast.app.core.errors import InvalidInputError
from fieldcast.app.imports.archives import SourceFile
from fieldcast.app.imports.csv_reader import read_text
from fieldcast.app.imports.limits import enforce_limit
from fieldcast.app.imports.mapping_validation import validate_mappings
from fieldcast.app.imports.reports import ImportRejectedError, RowError
from fieldcast.app.imports.table_detection import deep_merge
from fieldcast.app.surveys.service import parse_settings

SettingsDict = dict[str, Any]


def read_settings(source: SourceFile) -> SettingsDict:
    """Parse and validate a `survey.toml`, and return only the settings that it sets."""
    enforce_limit("bytes of settings", source.path.stat().st_size, source.name)
    try:
        text = read_text(source)
        # Text copied from a web page can contain no-break spaces, which are invalid TOML whitespace.
        values = tomllib.loads("\n".join(text.replace("\xa0", " ").splitlines()))
    except (tomllib.TOMLDecodeError, UnicodeError, RecursionError) as error:
        remedy = 'Write each setting like timezone = "Europe/London", with straight quotation marks.'
        raise ImportRejectedError(
            RowError(source.name, f"this is not valid TOML: {error}", remedy, reason="invalid-toml")
        ) from None
    try:
        settings = parse_settings(values).model_dump(mode="json", exclude_unset=True)
        validate_mappings(settings)
    except InvalidInputError as validation_error:
        raise ImportRejectedError(
            *(_locate_settings_error(source.name, text, values, error) for error in validation_error.errors)
        ) from None
    return settings


def _locate_settings_error(file_name: str, text: str, values: Any, error: dict[str, str]) -> RowError:
    """Convert a validation error to a `RowError` with the line number of its key in `text`."""
    keys, line_index = error["field"].split("."), 0
    lines = text.splitlines()
    for key in keys:
        line_index = next(
            (index for index in range(line_index, len(lines)) if key in lines[index].split("=")[0].split("#")[0]),
            line_index,
        )
        values = values.get(key) if isinstance(values, dict) else values
    is_unknown_key = error["message"].startswith("Extra inputs")
    problem = "there is no such setting" if is_unknown_key else f"is not accepted: {error['message']}"
    remedy = "Check its spelling, and the section that it stands under." if is_unknown_key else "Correct the value."
    return RowError(
        file_name,
        problem,
        remedy,
        line_index + 1,
        error["field"],
        None if is_unknown_key else str(values),
        reason="unknown-setting" if is_unknown_key else "invalid-setting",
    )


def merge_settings(base: SettingsDict, updates: SettingsDict) -> SettingsDict:
    """Deep-merge `updates` into `base`, except that each saved mapping in `layouts` is replaced as a unit."""
    layouts = {"layouts": base.get("layouts", {}) | updates["layouts"]} if "layouts" in updates else {}
    return deep_merge(base, updates) | layouts


def iter_setting_changes(
    current: SettingsDict, updates: SettingsDict, path: tuple[str, ...] = ()
) -> Iterator[list[Any]]:
    """Yield `[key path, old value, new value]` for each setting in `updates`, even if it is unchanged."""
    for key, new_value in updates.items():
        if isinstance(new_value, dict) and path != ("layouts",):
            yield from iter_setting_changes(current.get(key, {}), new_value, (*path, key))
        else:
            yield [[*path, key], current.get(key), new_value]


def revert_settings(current: SettingsDict, changes: list[Any]) -> SettingsDict:
    """Return `current` with `changes` reverted, except for settings that have been modified since."""
    values = deepcopy(current)
    for path, old_value, new_value in changes:
        section = values
        for key in path[:-1]:
            section = section.get(key, {})
        if section.get(path[-1]) == new_value:
            section.update({path[-1]: old_value}) if old_value is not None else section.pop(path[-1], None)
    return values
