"""The `fieldcast practice` command."""

import pandas as pd

from fieldcast.app.core.errors import ConflictError, InvalidInputError
from fieldcast.models.errors import InsufficientDataError
from tests.end_to_end.ledger import Ledger
from tests.support.errors import raises_reason
from tests.support.web import run_cli


def test_subsample_determines_phase_two_start_and_visited_cases(tmp_path):
    directory, case_list = tmp_path / "files", tmp_path / "subsample.csv"
    run_cli("practice", directory)
    (user_file := directory / "week-11/mine.csv").write_text("kept")
    ledger = Ledger(directory)
    ledger.uploaded_paths = [directory / f"week-{week:02d}/visits.csv" for week in range(1, 6)]
    phase_one_visits, pool = ledger.visits, sorted(ledger.open_case_ids)
    selection = pd.DataFrame({"case_id": pool, "phase2_selected": [int(index % 3 == 0) for index in range(len(pool))]})

    selection[1:].to_csv(case_list)
    with raises_reason(InsufficientDataError, "subsample-mismatch"):
        run_cli("practice", directory, "--subsample", case_list)
    selection.to_csv(case_list)
    run_cli("practice", directory, "--subsample", case_list)

    assert ledger.visits.equals(phase_one_visits)
    ledger.uploaded_paths = sorted(directory.glob("week-*/visits.csv"))[5:]
    assert [path.parent.name for path in ledger.uploaded_paths] == ["week-06", "week-07"]
    assert len(pool) / 6 < len(set(ledger.visits["Serial"])) and set(ledger.visits["Serial"]) <= set(pool[::3])
    assert user_file.read_text() == "kept"


def test_practice_rejects_unrelated_files_as_output_or_subsample(tmp_path):
    (user_file := tmp_path / "population.csv").write_text("county,people\n1,2\n")
    with raises_reason(ConflictError, "output-directory-not-empty"):
        run_cli("practice", tmp_path)
    with raises_reason(InvalidInputError, "invalid-case-list"):
        run_cli("practice", tmp_path / "new", "--subsample", user_file)
    assert (list(tmp_path.iterdir()), user_file.read_text()) == ([user_file], "county,people\n1,2\n")
