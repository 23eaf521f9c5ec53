"""Weighting through the command, the API and the pages."""

import io
import json
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from sqlalchemy import func, select, update
from typer.testing import CliRunner

from fieldcast.app.cli import cli
from fieldcast.app.core.database import begin_transaction, utc_now
from fieldcast.app.core.errors import AppError
from fieldcast.app.datasets.tables import Dataset
from fieldcast.app.operations.deletion import erase_cases
from fieldcast.app.runs.inputs import load_inputs
from fieldcast.app.surveys.service import get_survey
from fieldcast.app.weights.export import serialize_table
from fieldcast.app.weights.respondents import load_weighted_respondents
from fieldcast.app.weights.tables import WeightingRow
from fieldcast.models.survey.snapshot import take_snapshot
from tests.support.errors import get_error_reason, raises_reason
from tests.support.synthetic_samples import simulate_sample_frame
from tests.support.web import assert_accessible, run_queued_jobs

DESIGN_OPTIONS = {"responded": "responded", "base_weight": "base", "strata": "stratum", "cluster": "psu"}
DEFAULT_OPTIONS = DESIGN_OPTIONS | {
    "benchmarks": "bench_*",
    "outcomes": "answer",
    "change": "before:answer",
    "models": "lasso",
}


def invoke_weights_command(path, *extra_args, **options):
    option_args = [
        part
        for name, value in (DEFAULT_OPTIONS | options).items()
        for part in (f"--{name.replace('_', '-')}", str(value))
    ]
    return CliRunner().invoke(cli, ["weights", str(path), *option_args, *extra_args], catch_exceptions=False)


@pytest.fixture
def sample_path(tmp_path):
    simulate_sample_frame(400).to_csv(tmp_path / "people.csv", index=False)
    return tmp_path / "people.csv"


def test_command_writes_input_rows_with_weight_without_database(sample_path, tmp_path, monkeypatch):
    monkeypatch.setenv("FIELDCAST_HOME", str(tmp_path / "home"))
    report = json.loads(
        invoke_weights_command(sample_path, "--json", out=tmp_path / "out.csv", note=tmp_path / "note.md").stdout
    )
    original, output = (pd.read_csv(path, dtype={"id": str}) for path in (sample_path, tmp_path / "out.csv"))
    pd.testing.assert_frame_equal(output.drop(columns="weight"), original, check_dtype=False)
    assert output["weight"].notna().tolist() == (original["responded"] == 1).tolist()
    recommended = next(scheme for scheme in report["schemes"] if scheme["name"] == report["recommended"])
    assert recommended["effective_n"] == pytest.approx(output["weight"].sum() ** 2 / (output["weight"] ** 2).sum())
    assert f"{recommended['mean_abs_gap']:.2f} points" in (tmp_path / "note.md").read_text()
    assert not (tmp_path / "home").exists()


def test_command_renames_existing_weight_column(tmp_path):
    simulate_sample_frame(200).rename(columns={"base": "Weight"}).to_csv(tmp_path / "t.csv", index=False)
    assert (
        "Recommended: "
        in invoke_weights_command(tmp_path / "t.csv", base_weight="weight", out=tmp_path / "o.csv", replicates=2).stdout
    )
    output = pd.read_csv(tmp_path / "o.csv")
    assert output["Weight_original"].tolist() == simulate_sample_frame(200)["base"].tolist()
    assert list(output)[-3:] == ["weight", "repwt_1", "repwt_2"]


@pytest.mark.parametrize(
    ("invalid_values", "options", "reason", "expected_values"),
    [
        ({"responded": 2}, {}, "invalid-flag", ["line 5, column responded", "2.0"]),
        ({"responded": None}, {}, "missing-value", ["line 5, column responded"]),
        ({"base": -9}, {}, "negative-value", ["line 5, column base", "-9.0"]),
        ({"base": None}, {}, "missing-value", ["line 5, column base"]),
        ({}, {"cluster": "village"}, "unknown-column", ["village"]),
        ({}, {"models": "oracle"}, "invalid-fields", ["models", "oracle"]),
        ({}, {"change": "before"}, "invalid-fields", ["change", "before"]),
        ({}, {"existing_weight": "item_0"}, "invalid-existing-weight", ["item_0"]),
        ({}, {"out": "weights.docx"}, "unsupported-output-format", ["weights.docx"]),
    ],
)
def test_command_rejects_invalid_input(tmp_path, invalid_values, options, reason, expected_values):
    frame = simulate_sample_frame(60)
    for name, value in invalid_values.items():
        frame.loc[3, name] = value
    frame.to_csv(tmp_path / "t.csv", index=False)
    with raises_reason(AppError, reason) as error:
        invoke_weights_command(tmp_path / "t.csv", **options)
    assert [value for value in expected_values if value not in str(error.value)] == []


def test_command_rejects_output_path_equal_to_input(sample_path):
    with raises_reason(AppError, "output-path-reused"):
        invoke_weights_command(sample_path, out=sample_path)


@pytest.mark.parametrize("file_format", ["dta", "sav"])
def test_stata_and_spss_export_preserves_labels_and_sanitises_names(tmp_path, file_format):
    rows = pd.DataFrame({"1st är": [1.0, 2.0], "in": ["é", None], "a b": 1.0, "a.b": 2.0, "weight": [1.25, np.nan]})
    (path := tmp_path / f"t.{file_format}").write_bytes(serialize_table(rows, file_format, {"1st_är": {"1": "Yes"}}))
    frame, metadata = getattr(pyreadstat, f"read_{file_format}")(path)
    assert (metadata.column_labels, metadata.variable_value_labels) == (list(rows), {"v1st_ar": {1: "Yes"}})
    assert (frame["vin"].tolist(), frame["weight"].fillna(0).tolist()) == (["é", ""], [1.25, 0])


def test_csv_export_escapes_formulas():
    rows = pd.DataFrame({"=a": ["=1+1", "-5"], "weight": [-1.5, np.nan]})
    assert serialize_table(rows, "csv").decode().splitlines() == ["'=a,weight", "'=1+1,-1.5", "-5,"]


def test_api_weights_match_command_output(database, create_users, sample_path, tmp_path):
    clients, api = create_users("study"), "/api/v1/surveys/study"
    dataset_id = clients.manager.post(
        f"{api}/datasets", files={"file": ("people.csv", sample_path.read_bytes())}
    ).json()["id"]
    response = clients.manager.post(f"{api}/weights", json=DEFAULT_OPTIONS | {"dataset_id": dataset_id, "strata": "x"})
    assert (response.status_code, get_error_reason(response)) == (422, "unknown-column")
    weighting = clients.manager.post(
        f"{api}/weights", json=DEFAULT_OPTIONS | {"dataset_id": dataset_id, "replicates": 4}
    ).json()
    path = f"{api}/weights/{weighting['id']}"
    response = clients.manager.get(f"{path}/file")
    assert (weighting["state"], response.status_code, get_error_reason(response)) == ("queued", 409, "report-not-ready")
    run_queued_jobs()
    stdout = invoke_weights_command(sample_path, "--json", out=tmp_path / "out.csv", replicates=4).stdout
    assert clients.manager.get(path).json()["report"] == json.loads(stdout)
    assert clients.manager.get(f"{path}/file?replicates=true").content == (tmp_path / "out.csv").read_bytes()
    assert [clients.viewer.get(path).status_code, clients.viewer.get(f"{api}/weights").json()] == [404, []]
    clients.manager.delete(f"{api}/datasets/{dataset_id}")
    assert clients.manager.get(path).status_code == 404


def test_wave_weighting_lifecycle_from_form_to_erasure(example_survey, create_users, sample_path):
    clients = create_users(example_survey.name)
    wave = example_survey.simulation.survey.waves[0].name
    page = f"/surveys/{example_survey.name}/weights"
    snapshot = take_snapshot(load_inputs(example_survey.id).survey, wave)
    assert "no adjustment" in load_weighted_respondents(example_survey.id, snapshot).weighting_note
    invalid_response = clients.manager.post(page, data={"wave": wave, "replicates": "5000", "ignore": "kept_*"})
    assert (invalid_response.status_code, get_error_reason(invalid_response)) == (422, "invalid-fields")
    assert "kept_*" in invalid_response.text
    queued_response = clients.manager.post(
        page, data={"wave": wave, "models": "lasso", "replicates": "2", "benchmarks": ""}
    )
    assert "Waiting for a worker" in queued_response.text
    run_queued_jobs()
    result_path = queued_response.url.path
    for tab, expected_text in (
        ("", "Recommended: "),
        ("/models", "AUC"),
        ("/estimates", "wellbeing"),
        ("/note", "Rao-Wu"),
    ):
        assert expected_text in clients.viewer.get(result_path + tab).text
    assert f"{result_path}/file" not in clients.viewer.get(result_path).text
    assert clients.supervisor.get(f"{result_path}/file").status_code == 403
    assert wave in clients.manager.get(f"{page}/new?like={result_path.rpartition('/')[2]}").text

    weights = pd.read_csv(
        io.BytesIO(clients.manager.get(f"{result_path}/file").content), dtype={"case_id": str}
    ).dropna()
    respondents = load_weighted_respondents(example_survey.id, snapshot)
    weight = respondents.design.weight
    assert respondents.frame["case_id"][weight > 0].tolist() == weights["case_id"].tolist()
    assert weight[weight > 0].tolist() == pytest.approx(weights["weight"].tolist())

    clients.manager.post(
        f"/surveys/{example_survey.name}/datasets", data={"back": "weights"}, files={"file": sample_path.open("rb")}
    )
    with begin_transaction() as session:
        assert session.execute(update(Dataset).values(created_at=utc_now() - timedelta(days=2))).rowcount == 1
        erase_cases(session, get_survey(session, example_survey.name), date.today())
        assert [session.scalar(select(func.count(table.id))) for table in (Dataset, WeightingRow)] == [0, 0]


@pytest.mark.long
def test_browser_weights_uploaded_table(sqlite, create_users, start_server, open_page, sample_path):
    clients = create_users("study")
    page = open_page(start_server(with_worker=True), client=clients.manager, path="/surveys/study/weights")
    page.set_input_files("input[type=file]", sample_path)
    page.get_by_role("button", name="Upload").click()
    assert_accessible(page)
    page.get_by_role("link", name="Weight it: people.csv").click()
    page.get_by_label("Base weight").select_option("base")
    page.get_by_label("Benchmarks").fill("bench_*")
    page.get_by_label("Key estimates").fill("answer")
    assert_accessible(page)
    page.get_by_role("button", name="Make the weights").click()
    page.get_by_role("heading", name="Recommended: ").wait_for(timeout=180_000)
    page.locator(".chart .main-svg").first.wait_for()
    with page.expect_download() as download:
        page.get_by_role("link", name="With 100 replicates as Stata").click()
    assert pd.read_stata(download.value.path()).shape == (400, len(simulate_sample_frame(5).columns) + 101)
    for tab in ("Recommendation", "Response models", "Estimates", "Methods note"):
        page.get_by_role("link", name=tab, exact=True).click()
        assert_accessible(page)
