"""AAPOR dispositions, outcome rates and subgroups."""

import numpy as np
import pandas as pd
import pytest

from fieldcast.models.fieldwork.dispositions import compute_dispositions
from fieldcast.models.fieldwork.rates import compute_rate_table, compute_rate_tables
from fieldcast.models.fieldwork.subgroups import (
    BLANK_LABEL,
    OTHER_LABEL,
    bin_covariate,
    bin_values,
    summarise_subgroups,
)
from tests.support.call_histories import build_snapshot_from_histories


def get_dispositions(snapshot, week=None):
    return compute_dispositions(
        snapshot.wave, week, has_screener=snapshot.has_screener, reissue=snapshot.settings.phase2.reissue
    )


def test_rates_match_published_values():
    """Expected values are from the R package outcomerate, for I=4, P=2 and R=NC=O=UH=UO=NE=1."""
    histories = [["interview"]] * 4 + [["partial"]] * 2 + [["refusal"], ["final_noncontact"], ["noninterview"]]
    histories += [["unknown_eligibility"], ["contact", "unknown_eligibility"], ["ineligible"]]
    table = compute_rate_table(get_dispositions(build_snapshot_from_histories(histories)), weighted=False)
    expected = {"RR1": 0.364, "RR2": 0.545, "RR3": 0.37, "RR4": 0.556, "RR5": 0.444, "RR6": 0.667}
    expected |= {"COOP1": 0.5, "COOP2": 0.75, "COOP3": 0.571, "COOP4": 0.857, "LOC1": 0.818, "LOC2": 0.833}
    expected |= {"REF1": 0.091, "REF2": 0.093, "REF3": 0.111, "CON1": 0.727, "CON2": 0.741, "CON3": 0.889}
    assert {name: round(rate.value, 3) for name, rate in table.rates.items()} == expected
    assert table.e_uh == table.e_uo == 0.9
    assert (table.rates["RR3"].numerator, table.rates["RR3"].denominator) == (4, pytest.approx(10.8))


@pytest.mark.parametrize(
    ("history", "expected"),
    [
        ([], "UH"),
        (["noncontact"], "NC"),
        (["contact", "noncontact"], "O"),
        (["interview", "refusal", "noncontact"], "I"),
        (["partial", "interview"], "I"),
        (["refusal", "noncontact"], "R"),
        (["refusal", "final_noncontact"], "R"),
        (["refusal", "unknown_eligibility"], "R"),
        (["refusal", "appointment"], "O"),
        (["refusal", "ineligible"], "INELIGIBLE"),
        (["nonsample"], "NONSAMPLE"),
    ],
)
def test_disposition_follows_outcome_precedence(history, expected):
    assert get_dispositions(build_snapshot_from_histories([history]))["disposition"][0] == expected


@pytest.mark.parametrize(
    ("history", "overall", "screener"),
    [
        (["noncontact"], "UH", "UH"),
        (["concern", "noncontact"], "UO", "O"),
        (["refusal", "noncontact"], "UO", "R"),
        (["refusal", "screened", "noncontact"], "NC", "I"),
        (["screened", "refusal"], "R", "I"),
        (["screened", "appointment"], "O", "I"),
        (["interview"], "I", "I"),
        (["ineligible"], "INELIGIBLE", "I"),
    ],
)
def test_eligibility_is_unknown_until_screened(history, overall, screener):
    case = get_dispositions(build_snapshot_from_histories([history, ["screened"]])).iloc[0]
    assert (case["disposition"], case["screener_disposition"]) == (overall, screener)


def test_eligibility_rates_differ_for_dwellings_and_persons():
    histories = [["screened", "interview"]] * 3 + [["screened"]] + [["ineligible"]] * 6 + [["contact"]] * 2
    frame = get_dispositions(build_snapshot_from_histories(histories + [["nonsample"]] * 4 + [["noncontact"]] * 10))
    overall, screener, main = (compute_rate_table(frame, stage) for stage in ("overall", "screener", "main"))
    assert (overall.e_uo, overall.e_uh) == pytest.approx((0.4, 0.4 * 0.75))
    assert overall.rates["RR3"].value == pytest.approx(3 / (4 + 0.4 * 2 + 0.3 * 10))
    assert screener.rates["RR3"].value == pytest.approx(10 / (12 + 0.75 * 10))
    assert main.rates["RR3"].value == 0.75


def test_rates_use_subsample_weights_from_phase_two():
    histories = [["interview"], ["refusal"], ["noncontact", (3, "interview")]] + [["noncontact"]] * 5
    cases = {"base_weight": [2, 2, *[1] * 6], "phase2_selected": [None, None, 1, 1, 0, 0, 0, 0]}
    snapshot = build_snapshot_from_histories(histories, cases=cases, phase2_week=3)
    assert compute_rate_table(get_dispositions(snapshot)).rates["RR3"].value == pytest.approx((2 + 3) / 10)
    assert compute_rate_table(get_dispositions(snapshot), weighted=False).rates["RR3"].value == pytest.approx(2 / 8)
    assert compute_rate_table(get_dispositions(snapshot, 2)).rates["RR3"].value == pytest.approx(2 / 10)


def test_rates_exclude_unreleased_cases():
    snapshot = build_snapshot_from_histories(
        [["interview"], []], cases={"released_on": pd.to_datetime([None, "2025-01-20"])}
    )
    assert [compute_rate_table(get_dispositions(snapshot, week)).rates["RR1"].denominator for week in (2, 3)] == [1, 2]


def test_rates_are_none_for_empty_frame():
    tables = compute_rate_tables(get_dispositions(build_snapshot_from_histories([["screened"]])).iloc[:0])
    assert len(tables) == 6
    assert {rate.value for table in tables for rate in table.rates.values()} == {None}


def test_subgroup_rate_matches_rate_of_filtered_frame():
    rng = np.random.default_rng(0)
    histories = [["screened", "interview"], ["screened"], ["contact"], [], ["ineligible"], ["nonsample"]]
    cases = {"income": np.where(rng.random(300) < 0.2, np.nan, rng.normal(size=300)), "base_weight": rng.random(300)}
    snapshot = build_snapshot_from_histories([histories[index] for index in rng.integers(6, size=300)], cases=cases)
    frame, groups = get_dispositions(snapshot), bin_covariate(snapshot, "income")
    rows = summarise_subgroups(frame, groups)
    assert [row.label for row in rows][4:] == [BLANK_LABEL]
    assert sum(row.cases for row in rows) == 300
    for row in rows:
        assert row.response_rate == pytest.approx(compute_rate_table(frame[groups == row.label]).rates["RR3"].value)


def test_binning_uses_quartiles_and_pools_rare_levels():
    assert list(bin_values(pd.Series(np.arange(1.0, 101))).categories) == [
        "1 to 25",
        "26 to 50",
        "51 to 75",
        "76 to 100",
    ]
    assert list(bin_values(pd.Series([0.0] * 92 + [*range(1, 9)])).categories) == ["0", "1 to 8"]
    assert list(bin_values(pd.Series(["b", "a", "a", "c", None, None]), min_size=2)) == [
        OTHER_LABEL,
        "a",
        "a",
        OTHER_LABEL,
        BLANK_LABEL,
        BLANK_LABEL,
    ]
    assert bin_values(pd.Series([np.nan, np.nan]), blank_is_group=False).isna().all()
