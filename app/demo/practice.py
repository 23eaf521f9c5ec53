"""Writes the tutorial's simulated input files."""

from pathlib import Path

import pandas as pd

from fieldcast.app.core.errors import ConflictError, InvalidInputError
from fieldcast.models.simulation.office_files import generate_office_files
from fieldcast.models.simulation.practice import simulate_actual_wave, simulate_practice_survey

MANIFEST_FILE = "SIMULATED.txt"
MANIFEST_NOTICE = "`fieldcast practice` wrote these files. None of their people or answers are real."


def write_practice_files(output_directory: Path, subsample_path: Path | None) -> int:
    """Write the files and return the last week. Only files listed in the previous manifest are deleted."""
    manifest_path = output_directory / MANIFEST_FILE
    if not manifest_path.exists() and any(output_directory.glob("*")):
        raise ConflictError(
            f"{output_directory} holds other files. Name a new folder.", reason="output-directory-not-empty"
        )
    planned_survey = simulate_practice_survey()
    worked_wave = simulate_actual_wave(
        planned_survey.waves[-1], _read_subsample_selection(subsample_path) if subsample_path else None
    )
    rows_by_file = dict(generate_office_files(planned_survey, worked_wave))
    previous_files = manifest_path.read_text("utf-8").splitlines() if manifest_path.exists() else []
    for path in output_directory.glob("week-*/*.csv"):
        if path.relative_to(output_directory).as_posix() in previous_files:
            path.unlink()
    for file_name, rows in rows_by_file.items():
        (output_directory / file_name).parent.mkdir(parents=True, exist_ok=True)
        rows.to_csv(output_directory / file_name, index=False, float_format="%.10g")
    manifest_path.write_text("\n".join([MANIFEST_NOTICE, "", *rows_by_file, ""]), "utf-8")
    return worked_wave.plan.end_week


def _read_subsample_selection(case_list_path: Path) -> pd.Series:
    """Return the 0/1 `phase2_selected` column of a case list, indexed by case id."""
    try:
        rows = pd.read_csv(case_list_path, dtype={"case_id": str, "phase2_selected": int}, encoding="utf-8-sig")
        selected = rows.set_index("case_id")["phase2_selected"]
    except KeyError, ValueError:
        selected = pd.Series()
    if selected.empty or not selected.index.is_unique or not selected.isin((0, 1)).all() or not selected.any():
        raise InvalidInputError(
            f"{case_list_path} is not a case list. Download it under Phase switch, Decisions and subsample.",
            reason="invalid-case-list",
        )
    return selected
