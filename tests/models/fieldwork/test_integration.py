"""All fieldwork statistics on complete sample, real and simulated surveys."""

import json
from dataclasses import asdict, replace

import pytest

from fieldcast.models.fieldwork.balance import assess_balance
from fieldcast.models.fieldwork.dispositions import compute_dispositions
from fieldcast.models.fieldwork.key_estimates import compute_key_estimates
from fieldcast.models.fieldwork.phase_capacity import assess_phase_capacity
from fieldcast.models.fieldwork.rates import compute_rate_tables
from fieldcast.models.simulation import TELEPHONE, Design, simulate
from fieldcast.models.survey.columns import list_custom_columns
from fieldcast.models.survey.csv_directory import read_survey
from fieldcast.models.survey.snapshot import take_snapshot, truncate_survey
from fieldcast.models.survey.survey import build_survey

SMALL_DESIGN = Design(waves=1, interviewers=12, cases=1700, late_share=0.2, budget_ratio=None)


def compute_all_statistics(snapshot):
    """Return all fieldwork statistics after a JSON round trip that rejects NaN."""
    frame = compute_dispositions(
        snapshot.wave, has_screener=snapshot.has_screener, reissue=snapshot.settings.phase2.reissue
    )
    results = {
        "rates": compute_rate_tables(frame),
        "balance": assess_balance(snapshot),
        "estimates": compute_key_estimates(snapshot),
        "capacity": assess_phase_capacity(snapshot),
    }
    return json.loads(json.dumps(results, default=asdict, allow_nan=False))


pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def test_sample_survey_has_all_statistics(shared_directory):
    statistics = compute_all_statistics(take_snapshot(read_survey(shared_directory / "samples/survey")))
    assert statistics["balance"]["weeks"][-1]["week"] == 8
    assert len(statistics["estimates"]) == len(statistics["capacity"]) == 3


def test_ess_flagged_groups_exclude_missing_values(shared_directory):
    statistics = compute_all_statistics(take_snapshot(read_survey(shared_directory / "data/ess7-uk/survey"), "main"))
    assert statistics["rates"][0]["counts"]["I"] == 1792
    flagged_labels = [group["label"] for group in statistics["balance"]["behind"]]
    assert "Multi-unit house, flat" in flagged_labels
    assert "(blank)" not in flagged_labels


@pytest.mark.parametrize(
    "design", [SMALL_DESIGN, replace(TELEPHONE, waves=1, reissue=("refusal",))], ids=["face", "phone"]
)
def test_past_week_statistics_match_earlier_snapshots(design):
    simulation = simulate(design)
    final = compute_all_statistics(simulation.snapshot(12))
    for week in (0, 1, 7, 11):
        earlier = compute_all_statistics(simulation.snapshot(week))
        assert earlier["balance"]["weeks"] == [row for row in final["balance"]["weeks"] if row["week"] <= week]
        if week > 1:
            assert earlier["balance"]["weeks"]
            assert earlier["estimates"][-1]["weeks"] == [
                row for row in final["estimates"][-1]["weeks"] if row["week"] <= week
            ]


@pytest.mark.parametrize("missing", ["covariates", "responses", "calls", "cases"])
def test_missing_input_disables_only_dependent_statistics(missing):
    simulation = simulate(SMALL_DESIGN)
    tables = simulation.tables(8)
    if missing == "covariates":
        tables["cases"] = tables["cases"].drop(columns=["stratum", *list_custom_columns("cases", tables["cases"])])
    tables.pop(missing, None)
    statistics = compute_all_statistics(truncate_survey(build_survey(tables, simulation.settings), "Q1", 8))
    assert bool(statistics["balance"]["weeks"]) == (missing == "responses")
    assert statistics["balance"]["notes"]
    assert bool(statistics["estimates"]) == bool(statistics["capacity"]) == (missing in ("covariates", "cases"))
