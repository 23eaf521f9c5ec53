"""Reading, typed access and storage of uploaded tables."""

import gzip
import io

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from fieldcast.app.core.database import begin_transaction
from fieldcast.app.core.errors import InvalidInputError
from fieldcast.app.datasets.reader import read_table_file
from fieldcast.app.datasets.storage import get_dataset, load_dataset_table, store_dataset
from fieldcast.app.surveys.service import get_or_create_survey
from tests.support.field_office import assert_file_rejected

SAMPLE_CSV = "id,Took part,weight,religion,q_1,q_2,q3\n007,yes,1.5,None,1,NA,2\n008,no,1234.25,NA,2,5,3\n"


def read_text_table(tmp_path, text, name="t.csv", **options):
    (path := tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_table_file(path, **options)


def test_frame_infers_numeric_columns_and_keeps_codes_as_text(tmp_path):
    frame = read_text_table(tmp_path, SAMPLE_CSV).frame
    assert frame["id"].tolist() == ["007", "008"]
    assert frame["weight"].tolist() == [1.5, 1234.25]
    assert frame["religion"].fillna("blank").tolist() == ["None", "blank"]
    assert frame["q_2"].fillna(-1).tolist() == [-1, 5]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.csv", "A title\n\n" + SAMPLE_CSV.replace(",", ";").replace("1.5", "1,5").replace("1234.25", "1.234,25")),
        ("t.tsv", SAMPLE_CSV.replace(",", "\t").encode("utf-16")),
        ("t.csv.gz", gzip.compress(SAMPLE_CSV.encode(), mtime=0)),
    ],
    ids=["continental", "utf-16", "packed"],
)
def test_csv_dialects_give_same_frame(tmp_path, name, content):
    pd.testing.assert_frame_equal(
        read_text_table(tmp_path, content, name).frame, read_text_table(tmp_path, SAMPLE_CSV).frame
    )


def test_numeric_column_with_stray_word_gives_warning(tmp_path):
    table = read_text_table(tmp_path, "id,age,town\n01,20,a\n02,31,b\n03,89 or older,c\n04,45,NA\n")
    [warning] = table.describe_mixed_columns(table.headings)
    assert warning == "age is read as categories, not numbers, because of values like “89 or older” (line 4)."


def test_match_headings_supports_wildcards_and_ignores_case(tmp_path):
    table = read_text_table(tmp_path, SAMPLE_CSV)
    assert table.match_headings("Q_*, took_part,q_1") == ["q_1", "q_2", "Took part"]
    assert table.match_headings("*3") == ["q3"]
    with pytest.raises(InvalidInputError, match=r"“z\*”.*id, Took part") as raised:
        table.match_headings("z*")
    assert raised.value.reason == "unknown-column"


def test_parse_flags_accepts_words_and_value_labels(tmp_path):
    assert read_text_table(tmp_path, SAMPLE_CSV).parse_flags("took part").tolist() == [1, 0]
    labels = {"done": {1: "Yes", 2: "No"}}
    pyreadstat.write_sav(pd.DataFrame({"done": [2.0, 1.0]}), tmp_path / "t.sav", variable_value_labels=labels)
    assert read_table_file(tmp_path / "t.sav").parse_flags("done").tolist() == [0, 1]


@pytest.mark.parametrize(
    ("text", "read", "reason", "expected_fields"),
    [
        (
            "a,b\n1,2\nx,3\n",
            lambda table: table.parse_numbers("a"),
            "invalid-number",
            {"line": 3, "column": "a", "value": "x"},
        ),
        (
            "a,b\n1,2\n2,3\n",
            lambda table: table.parse_flags("a"),
            "invalid-flag",
            {"line": 3, "column": "a", "value": "2"},
        ),
        ("a;b\n1.234;2\n", lambda table: table.frame, "ambiguous-decimal-mark", {"value": "1.234"}),
        ("a,b\n1,2\n1,2,3\n", len, "malformed-row", {"line": 3, "match": "3 cells"}),
        ("a,A\n1,2\n", len, "duplicate-column", {"column": "a"}),
        ("a,b\n", len, "no-rows", {}),
    ],
)
def test_invalid_table_is_rejected_with_error_location(tmp_path, text, read, reason, expected_fields):
    with assert_file_rejected(reason, **expected_fields):
        read(read_text_table(tmp_path, text))


def test_worksheet_is_selected_by_expected_columns(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx", engine="xlsxwriter") as workbook:
        pd.DataFrame({"note": ["read me"]}).to_excel(workbook, sheet_name="About", index=False)
        pd.DataFrame({"done": [1, 0]}).to_excel(workbook, sheet_name="Cases", index=False)
    assert read_table_file(tmp_path / "t.xlsx", ["Done"]).headings == ["done"]
    with assert_file_rejected("ambiguous-worksheet", match="About, Cases"):
        read_table_file(tmp_path / "t.xlsx")


def test_stored_dataset_round_trips_without_personal_columns(database, tmp_path):
    source_frame = pd.DataFrame(
        {"z": np.arange(50) / 4, "surname": [f"N{n}" for n in range(50)], "phone": np.arange(50) % 4}
    )
    with begin_transaction() as session:
        survey_id = get_or_create_survey(session, "study").id
        dataset = store_dataset(
            session, survey_id, "t.csv", io.BytesIO(source_frame.to_csv(index=False).encode()), "tests"
        )
    with begin_transaction() as session:
        frame = load_dataset_table(get_dataset(session, survey_id, dataset.id)).frame
    assert dataset.left_out == ["surname"]
    pd.testing.assert_frame_equal(frame, source_frame[["z", "phone"]].astype(float))


def test_dataset_routes_require_survey_manager(sqlite, create_users):
    users, url = create_users("study"), "/api/v1/surveys/study/datasets"
    create_users("other")
    upload = {"file": ("t.csv", SAMPLE_CSV)}
    assert users.supervisor.post(url, files=upload).status_code == 403
    dataset_id = users.manager.post(url, files=upload).json()["id"]
    assert [users.viewer.get(url).status_code, users.viewer.delete(f"{url}/{dataset_id}").status_code] == [403, 403]
    assert users.administrator.delete(f"/api/v1/surveys/other/datasets/{dataset_id}").status_code == 404
    assert [dataset["rows"] for dataset in users.manager.get(url).json()] == [2]
    assert users.manager.delete(f"{url}/{dataset_id}").status_code == 204
    assert users.manager.get(url).json() == []
