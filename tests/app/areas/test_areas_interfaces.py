"""Small-area estimation through the command, the API and the pages."""

import io
import json
from datetime import date
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from fieldcast.app.core.database import begin_transaction
from fieldcast.app.core.errors import AppError
from fieldcast.app.operations.deletion import erase_cases
from fieldcast.app.surveys.service import get_survey
from fieldcast.models.errors import InsufficientDataError
from fieldcast.models.fieldwork.eligible_sample import WeightedLogit
from fieldcast.models.stats.convergence import format_convergence_notes, report_convergence
from fieldcast.models.survey.case_status import compute_case_status
from fieldcast.models.survey.snapshot import take_snapshot
from tests.support.errors import get_error_reason, raises_reason
from tests.support.example_survey import EXAMPLE_WEEK
from tests.support.reference_data import build_milk_frame
from tests.support.synthetic_areas import build_boundaries, simulate_country
from tests.support.synthetic_survey_pairs import simulate_survey_pair
from tests.support.web import assert_accessible, run_cli, run_queued_jobs

DEFAULT_OPTIONS = {
    "outcome": "answer",
    "area": "county",
    "count": "people",
    "person": "age,sex",
    "context": "wealth,noise_*",
}
COUNTRY = simulate_country()
RESPONDENTS, POPULATION = COUNTRY.draw_respondents(600), COUNTRY.table
COUNTIES = list(POPULATION["county"].unique())


@pytest.fixture
def areas_command(tmp_path):
    """A function that runs `fieldcast areas` on frames or paths and returns its parsed JSON."""

    def invoke(rows=RESPONDENTS, population=POPULATION, defaults=DEFAULT_OPTIONS, **options):
        paths = []
        for name, table in (("survey.csv", rows), ("population.csv", population)):
            if isinstance(table, pd.DataFrame):
                table.to_csv(tmp_path / name, index=False)
            paths.append(tmp_path / name if isinstance(table, pd.DataFrame) else table)
        option_items = (defaults | {"population": paths[1]} | options).items()
        args = [part for name, value in option_items if value for part in (f"--{name.replace('_', '-')}", value)]
        return json.loads(run_cli("areas", paths[0], *args, "--json").stdout)

    return invoke


def get_means(report):
    return [area["estimate"]["mean"] for area in report["areas"]]


def test_command_writes_estimates_and_map_without_database(areas_command, tmp_path, monkeypatch):
    monkeypatch.setenv("FIELDCAST_HOME", str(tmp_path / "home"))
    (tmp_path / "map.json").write_text(json.dumps(build_boundaries(COUNTIES)), encoding="utf-8-sig")
    report = areas_command(
        region="state", out=tmp_path / "out.csv", geojson=tmp_path / "map.json", svg=tmp_path / "map.svg"
    )
    assert (report["method"], [area["area"] for area in report["areas"]]) == ("shrinkage", COUNTIES)
    assert np.corrcoef(get_means(report), COUNTRY.truth)[0, 1] > 0.7
    assert pd.read_csv(tmp_path / "out.csv")["estimate"].tolist() == pytest.approx(get_means(report))
    captions = [
        element.text for element in ElementTree.parse(tmp_path / "map.svg").iter("{http://www.w3.org/2000/svg}title")
    ]
    assert [caption.split(" (")[0] for caption in captions] == [
        f"{county}: {mean:.1%}" for county, mean in zip(COUNTIES, get_means(report), strict=True)
    ]
    assert not (tmp_path / "home").exists()


def test_estimates_are_invariant_to_file_format_and_label_spelling(areas_command, tmp_path):
    expected = get_means(areas_command())
    respelled = RESPONDENTS.assign(
        county=RESPONDENTS["county"].astype(int),
        sex=RESPONDENTS["sex"].str.upper(),
        age=RESPONDENTS["age"].str.replace("-", " – "),
    )
    assert get_means(areas_command(respelled.assign(answer=RESPONDENTS["answer"].map({0: "No", 1: "Yes"})))) == expected
    assert (
        get_means(
            areas_command(
                RESPONDENTS.assign(answer=RESPONDENTS["answer"].map({0: "Oppose", 1: "Favour"})), category="favour"
            )
        )
        == expected
    )
    assert (
        get_means(areas_command(population=POPULATION.rename(columns={"county": "FIPS"}), population_area="fips"))
        == expected
    )

    split_rows = pd.concat([POPULATION.assign(people=POPULATION["people"] - 5), POPULATION.assign(people=5)])
    split_rows.to_csv(tmp_path / "european.csv", sep=";", decimal=",", index=False, encoding="utf-16")
    assert get_means(areas_command(population=tmp_path / "european.csv")) == expected

    coded = RESPONDENTS.assign(sex=RESPONDENTS["sex"].map({"m": 1, "f": 2}), answer=2 - RESPONDENTS["answer"])
    labels = {"sex": {1: "m", 2: "f"}, "answer": {1: "Yes", 2: "No"}}
    pyreadstat.write_sav(coded, tmp_path / "coded.sav", variable_value_labels=labels)
    assert get_means(areas_command(tmp_path / "coded.sav")) == expected


def test_area_predictors_from_survey_require_every_area(areas_command):
    rows = COUNTRY.draw_respondents(600, unsampled_area_count=0)
    with_predictors = rows.merge(POPULATION.drop(columns="people"), how="left")
    counts_only = POPULATION[["county", "age", "sex", "people"]]
    assert get_means(areas_command(with_predictors, counts_only)) == get_means(areas_command(rows))
    with raises_reason(AppError, "missing-area-value") as error:
        areas_command(with_predictors[with_predictors["county"] != "030"], counts_only)
    assert "wealth" in str(error.value) and "030" in str(error.value)


def corrupt_row(frame, **values):
    """Return a copy with `values` written to row 3, which is line 5 of the CSV file."""
    return frame.assign(
        **{name: frame[name].astype(object).mask(frame.index == 3, value) for name, value in values.items()}
    )


@pytest.mark.parametrize(
    ("changes", "reason", "expected_values"),
    [
        (
            {"rows": corrupt_row(RESPONDENTS, county="Narnia").replace({"f": "woman"})},
            "unmatched-labels",
            [": Narnia.", ": 029, 030.", "sex", ": woman.", ": f."],
        ),
        ({"population": pd.concat([POPULATION, POPULATION.assign(age="Total")])}, "unsampled-category", ["Total"]),
        ({"population": corrupt_row(POPULATION, people=-1)}, "negative-value", ["line 5, column people", "-1"]),
        ({"population": corrupt_row(POPULATION, people=None)}, "missing-value", ["line 5, column people"]),
        ({"population": corrupt_row(POPULATION, age=None)}, "missing-value", ["line 5, column age"]),
        ({"population": corrupt_row(POPULATION, wealth="high")}, "invalid-number", ["line 5, column wealth", "high"]),
        ({"population": corrupt_row(POPULATION, state=9), "region": "state"}, "varies-within-area", ["state", "001"]),
        ({"rows": corrupt_row(RESPONDENTS, answer=9)}, "undeclared-missing-code", ["line 5, column answer", "“9”"]),
        ({"rows": corrupt_row(RESPONDENTS, answer="refused")}, "non-numeric-outcome", ["0, 1, refused"]),
        (
            {"rows": corrupt_row(RESPONDENTS.assign(answer=RESPONDENTS.index % 5 + 1), answer=9)},
            "undeclared-missing-code",
            ["“9”"],
        ),
        (
            {"rows": corrupt_row(RESPONDENTS.assign(answer=RESPONDENTS.index % 70), answer=-99)},
            "undeclared-missing-code",
            ["“-99”"],
        ),
        ({"rows": corrupt_row(RESPONDENTS, answer=9), "category": "1"}, "undeclared-missing-code", ["“9”"]),
        ({"population": POPULATION.drop(index=[4, 5])}, "empty-population-cell", ["001 (65+, f), 001 (65+, m)"]),
        ({"population": corrupt_row(POPULATION, county="1")}, "ambiguous-labels", ["county", "001 and 1"]),
        (
            {"population": pd.concat([POPULATION, POPULATION.assign(county="All")]), "context": None},
            "population-total-row",
            ["All"],
        ),
        ({"rows": RESPONDENTS.assign(answer=1)}, "constant-outcome", ["600"]),
        ({"rows": RESPONDENTS[:20]}, "too-few-answers", ["30", "20"]),
        ({"category": "maybe"}, "unknown-category", ["answer", "maybe"]),
        ({"person": "age,race"}, "unknown-column", ["race"]),
        ({"context": "answer"}, "predictor-role-conflict", ["answer"]),
        ({"method": "oracle"}, "invalid-fields", ["oracle"]),
        ({"population": None}, "population-required", []),
    ],
)
def test_command_rejects_invalid_input(areas_command, changes, reason, expected_values):
    with raises_reason((AppError, InsufficientDataError), reason) as error:
        areas_command(**changes)
    assert [value for value in expected_values if value not in str(error.value)] == []


def test_declared_missing_codes_are_treated_as_missing(areas_command):
    expected = get_means(areas_command(corrupt_row(RESPONDENTS, answer=None)))
    assert get_means(areas_command(corrupt_row(RESPONDENTS, answer=9), missing="8, 9")) == expected
    assert get_means(areas_command(corrupt_row(RESPONDENTS, answer="Refused"), missing="refused")) == expected
    assert not areas_command(corrupt_row(RESPONDENTS, answer=9), missing="none")["is_share"]


@pytest.mark.parametrize(
    "values", [range(11), range(-3, 4), range(18, 100), range(-20, 20), [0] * 40 + [1] * 30 + [2] * 20 + [3, 4, 9]]
)
def test_valid_scales_and_counts_are_not_flagged_as_missing_codes(areas_command, values):
    assert areas_command(RESPONDENTS.assign(answer=np.resize(list(values), len(RESPONDENTS))))["notes"]


def test_command_matches_published_fay_herriot_fit(areas_command):
    options = {"area": "SmallArea", "estimate": "yi", "se": "SD", "region": "MajorArea"}
    (method,) = areas_command(build_milk_frame(), None, options)["methods"]
    assert [parameter["value"] for parameter in method["parameters"][:2]] == pytest.approx(
        [0.018550, 0.968189], abs=1e-6
    )


def build_two_survey_inputs():
    pair = simulate_survey_pair("logit", seed=1, area_count=60)
    direct = pair.direct[pair.direct["source"].isin(["reference", "large"])]
    direct = direct.replace({"source": {"reference": "In person", "large": "Telephone"}})
    options = {name: name for name in ("area", "estimate", "effective_n", "source", "period", "region")}
    return (
        pair,
        direct,
        pair.context.rename_axis("area").reset_index(),
        options | {"large": "telephone", "context": "x*"},
    )


def test_command_combines_two_surveys_with_custom_source_labels(areas_command):
    pair, direct, context, options = build_two_survey_inputs()
    report = areas_command(direct[::-1], context, options)
    assert [method["name"] for method in report["methods"]] == ["bayes", "glmm"]
    assert [method["bias"]["mean"] for method in report["methods"]] == pytest.approx([pair.bias] * 2, abs=0.03)
    assert np.sqrt(np.mean((get_means(report) - pair.truth.ravel()) ** 2)) < 0.06
    with raises_reason(AppError, "ambiguous-sources"):
        areas_command(direct, context, options, large=None)


def test_command_combines_respondent_rows_of_two_surveys(areas_command):
    biased = simulate_country(intercept=0.5).draw_respondents(6000, seed=1, unsampled_area_count=0)
    rows = pd.concat([COUNTRY.draw_respondents(1500).assign(survey="small"), biased.assign(survey="large")])
    report = areas_command(rows, person=None, source="survey")
    gap = biased["answer"].mean() - rows["answer"][rows["survey"] == "small"].mean()
    assert report["methods"][0]["bias"]["mean"] == pytest.approx(gap, abs=0.02)
    assert sum(area["interviews"] for area in report["areas"]) == 1500


def upload_dataset(client, api, name, frame):
    return client.post(f"{api}/datasets", files={"file": (name, frame.to_csv(index=False))}).json()["id"]


def test_api_estimates_match_command_output(database, create_users, areas_command):
    clients, api = create_users("study"), "/api/v1/surveys/study"
    ids = {
        "dataset_id": upload_dataset(clients.manager, api, "s.csv", RESPONDENTS),
        "population_id": upload_dataset(clients.manager, api, "p.csv", POPULATION),
    }
    response = clients.manager.post(f"{api}/areas", json=DEFAULT_OPTIONS | ids | {"count": "x"})
    assert (response.status_code, get_error_reason(response)) == (422, "unknown-column")
    first, second = (
        f"{api}/areas/{clients.manager.post(f'{api}/areas', json=DEFAULT_OPTIONS | ids).json()['id']}" for _ in range(2)
    )
    assert clients.manager.get(first).json()["state"] == "queued"
    response = clients.manager.get(f"{first}/file")
    assert (response.status_code, get_error_reason(response)) == (409, "report-not-ready")
    run_queued_jobs()
    assert clients.manager.get(first).json()["report"] == areas_command()
    assert [clients.viewer.get(first).status_code, clients.viewer.get(f"{api}/areas").json()] == [404, []]

    response = clients.manager.get(f"{first}/map")
    assert (response.status_code, get_error_reason(response)) == (404, "map-not-found")
    assert get_error_reason(clients.manager.post(f"{first}/map", files={"file": b"\xff<svg>"})) == "invalid-geojson"
    map_response = clients.manager.post(
        f"{first}/map", files={"file": json.dumps(build_boundaries(COUNTIES[1:])).encode()}
    )
    assert map_response.json() == {"key": "FIPS", "missing": ["001"], "repeated": []}
    assert clients.manager.get(f"{second}/map").text.count("<title>") == 29
    clients.manager.delete(f"{api}/datasets/{ids['population_id']}")
    assert clients.manager.get(first).status_code == 404


def test_wave_report_notes_eligibility_model_that_did_not_converge(example_survey, create_users, monkeypatch):
    fit_logit = WeightedLogit.fit

    def fit_without_converging(*arguments):
        report_convergence(False)
        return fit_logit(*arguments)

    monkeypatch.setattr(WeightedLogit, "fit", fit_without_converging)
    manager, wave = create_users(example_survey.name).manager, example_survey.simulation.survey.waves[-1]
    form = {"wave": wave.name, "outcome": "wellbeing_score", "area": "segment_id", "method": "fay_herriot"}
    result_path = manager.post(f"/surveys/{example_survey.name}/areas", data=form).url.path
    assert [job.error for job in run_queued_jobs() if job.kind == "areas"] == [None]
    (expected_note,) = format_convergence_notes(["The model of eligibility"])
    assert expected_note in manager.get(result_path).text


def test_wave_estimates_lifecycle_from_form_to_erasure(example_survey, create_users):
    clients = create_users(example_survey.name)
    api = f"/api/v1/surveys/{example_survey.name}"
    page = f"/surveys/{example_survey.name}/areas"
    first_wave, *_, wave = example_survey.simulation.survey.waves
    population = wave.cases.groupby(["segment_id", "domain"])["base_weight"].sum().round().reset_index()
    population = population.set_axis(["segment_id", "domain", "count"], axis="columns")
    population.loc[len(population)] = ["<b>=far</b>", "A", 900]
    population_id = upload_dataset(clients.manager, api, "population.csv", population)
    assert (
        "wellbeing_score"
        in clients.manager.get(f"{page}/new", params={"answers": f"wave:{wave.name}", "population": population_id}).text
    )
    form = {
        "wave": wave.name,
        "population_id": population_id,
        "outcome": "wellbeing_score",
        "area": "segment_id",
        "person": "domain",
    }
    invalid_response = clients.manager.post(page, data=form)
    assert (invalid_response.status_code, get_error_reason(invalid_response)) == (422, "count-column-required")
    assert 'value="domain" checked' in invalid_response.text
    result_path = clients.manager.post(page, data=form | {"count": "count"}).url.path
    fay_herriot_form = {
        "wave": first_wave.name,
        "outcome": "wellbeing_score",
        "area": "segment_id",
        "method": "fay_herriot",
    }
    fay_herriot_path = clients.manager.post(page, data=fay_herriot_form).url.path
    no_population_path = clients.manager.post(page, data=form | {"population_id": ""}).url.path
    assert [job.error for job in run_queued_jobs() if job.kind == "areas"] == [None] * 3

    report = clients.manager.get(f"/api/v1{result_path}").json()["report"]
    snapshot = take_snapshot(example_survey.simulation.survey, wave.name, EXAMPLE_WEEK)
    assert sum(area["interviews"] for area in report["areas"]) == len(snapshot.wave.responses)
    assert (
        sum(need["open_cases"] for need in report["needs"]) == compute_case_status(wave, EXAMPLE_WEEK)["active"].sum()
    )
    no_population_report = clients.manager.get(f"/api/v1{no_population_path}").json()["report"]
    assert len(no_population_report["needs"]) == len(report["needs"]) - 1
    assert no_population_report["overall"]["mean"] == pytest.approx(report["overall"]["mean"], abs=0.5)
    html = clients.viewer.get(result_path).text
    assert "Where more interviews would help most" in html and "<b>" not in html
    assert "Fay-Herriot" in clients.viewer.get(f"{fay_herriot_path}/methods").text

    viewer_table, manager_table = (
        pd.read_csv(io.BytesIO(client.get(f"{result_path}?download=areas.csv").content))
        for client in (clients.viewer, clients.manager)
    )
    is_small = manager_table["interviews"].between(1, 4)
    assert (
        is_small.any()
        and manager_table["direct"][is_small].notna().all()
        and viewer_table["direct"][is_small].isna().all()
    )

    with begin_transaction() as session:
        erase_cases(session, get_survey(session, example_survey.name), date.today())
    assert clients.manager.get(fay_herriot_path).status_code == 404


@pytest.mark.long
def test_browser_creates_estimates_and_map(sqlite, create_users, start_server, open_page, tmp_path):
    page = open_page(start_server(with_worker=True), client=create_users("study").manager, path="/surveys/study/areas")
    for name, frame in (("answers.csv", RESPONDENTS), ("population.csv", POPULATION)):
        frame.to_csv(tmp_path / name, index=False)
        page.set_input_files("input[type=file]", tmp_path / name)
        page.get_by_role("button", name="Upload").click()
    page.get_by_label("Answers", exact=True).select_option(label="answers.csv")
    assert_accessible(page)
    page.get_by_role("button", name="Continue").click()
    page.get_by_label("Outcome").select_option("answer")
    assert [box.input_value() for box in page.locator("input:checked").all()][:3] == ["age", "sex", "wealth"]
    assert_accessible(page)
    page.get_by_role("button", name="Make the estimates").click()
    page.get_by_role("heading", name=" run from ").wait_for(timeout=180_000)
    (tmp_path / "map.geojson").write_text(json.dumps(build_boundaries(COUNTIES)))
    page.set_input_files("input[type=file]", tmp_path / "map.geojson")
    page.get_by_role("button", name="Draw the map").click()
    page.locator(".chart .main-svg").first.wait_for()
    assert page.locator(".map title").count() == 30
    assert_accessible(page)
    page.get_by_role("link", name="Methods", exact=True).click()
    page.get_by_role("heading", name="The learners' weights in autoMrP").wait_for()
    assert_accessible(page)
