"""Parameter recovery and calibration of the response models, on a synthetic survey with known parameters."""

from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest

from fieldcast.models.errors import InsufficientDataError
from fieldcast.models.response.attempts import APPOINTMENT, CONTACTED, SCREENED_OFFSET
from fieldcast.models.response.case_predictions import predict_cases
from fieldcast.models.response.diagnostics import compute_auc, compute_response_diagnostics
from fieldcast.models.response.effort import fit_effort_model
from fieldcast.models.response.history import build_training_history
from fieldcast.models.response.key_variable_models import fit_key_variable_models
from fieldcast.models.response.key_variable_predictions import predict_key_variables
from fieldcast.models.response.priority import fit_attempt_priority
from fieldcast.models.response.propensity import build_attempt_table, fit_propensity_models
from fieldcast.models.response.sample_moments import compute_sample_moments
from fieldcast.models.response.self_response import forecast_return_rates
from fieldcast.models.survey.csv_directory import read_survey
from fieldcast.models.survey.snapshot import truncate_survey
from tests.models.response import synthetic_survey
from tests.support.errors import raises_reason
from tests.support.survey_builders import make_call, make_cases, make_survey


@pytest.fixture(scope="module")
def tables():
    return synthetic_survey.generate_tables(wave_count=3)


@pytest.fixture(scope="module")
def snapshot(tables):
    return synthetic_survey.build_snapshot(tables, 6)


@pytest.fixture(scope="module")
def history(snapshot):
    return build_training_history(snapshot)


@pytest.fixture(scope="module")
def propensity_models(history):
    return fit_propensity_models(history, build_attempt_table(history))


@pytest.fixture(scope="module")
def diagnostics(snapshot):
    return compute_response_diagnostics(snapshot)


def test_propensity_models_recover_covariate_and_phase_two_effects(history, propensity_models):
    contact, interview = propensity_models.fits["contact"], propensity_models.fits["interview"]
    assert contact["covariates"][0] / history.encoder.columns[0].scale == pytest.approx(
        synthetic_survey.GATE_ON_CONTACT, abs=0.1
    )
    assert interview["phase_two"][0] == pytest.approx(synthetic_survey.PHASE_TWO_ON_INTERVIEW, abs=0.25)
    assert contact["phase_two"][0] == pytest.approx(0, abs=0.15)


def test_interviewer_effect_intervals_cover_true_values(diagnostics):
    for effect, true_effect in zip(diagnostics.interviewers, synthetic_survey.INTERVIEWER_EFFECTS, strict=True):
        assert effect.interview.low < np.exp(true_effect) < effect.interview.high
        assert effect.contact.low < 1 < effect.contact.high
    worst, *_, best = diagnostics.interviewers
    assert worst.productivity.high < 1 < best.productivity.low
    assert worst.interviews < worst.expected_interviews and best.interviews > best.expected_interviews


def test_interviewer_effects_adjust_for_case_mix(tables):
    """Two interviewers have equal effects, and one gets all their gated cases."""
    is_gated = tables["calls"].merge(tables["cases"][["wave", "case_id", "gate"]])["gate"] == 1
    is_in_pair = tables["calls"]["interviewer_id"].isin(["i2", "i3"])
    calls = tables["calls"].assign(
        interviewer_id=np.where(is_in_pair, np.where(is_gated, "i2", "i3"), tables["calls"]["interviewer_id"])
    )
    _, _, gated_effect, ungated_effect, *_ = compute_response_diagnostics(
        synthetic_survey.build_snapshot(tables | {"calls": calls}, 6)
    ).interviewers
    assert gated_effect.interviews / gated_effect.attempts < 0.8 * ungated_effect.interviews / ungated_effect.attempts
    assert gated_effect.productivity.mean == pytest.approx(ungated_effect.productivity.mean, abs=0.12)


def test_propensity_models_are_calibrated_on_holdout_weeks(diagnostics):
    assert [validation.stage for validation in diagnostics.stages] == ["contact", "interview"]
    for validation in diagnostics.stages:
        assert validation.tested_on == "weeks 5 to 6 of wave W2"
        assert validation.predicted == pytest.approx(validation.observed, abs=0.04)
        assert 0.55 < validation.auc < 0.7
        assert sum(calibration_bin.attempts for calibration_bin in validation.bins) == validation.attempts


def test_auc_matches_scikit_learn():
    from sklearn.metrics import roc_auc_score

    rng = np.random.default_rng(0)
    predicted = rng.random(500).round(1)
    observed = rng.random(500) < predicted
    assert compute_auc(predicted, observed) == pytest.approx(roc_auc_score(observed, predicted))
    assert compute_auc(predicted, np.ones(500, bool)) is None


@pytest.mark.parametrize("observed", [["lawn"], []])
def test_outcome_dependent_missingness_does_not_change_auc(tables, diagnostics, observed):
    rng = np.random.default_rng(0)
    has_responded = tables["cases"].merge(tables["responses"], how="left")["income"].notna()
    lawn = pd.Series(rng.choice(["neat", "wild", "none"], len(has_responded))).where(
        has_responded | (rng.random(len(has_responded)) < 0.5)
    )
    snapshot = synthetic_survey.build_snapshot(
        tables | {"cases": tables["cases"].assign(lawn=lawn)}, 6, covariates={"observed": observed}
    )
    assert "lawn" in snapshot.covariates
    for validation, baseline in zip(compute_response_diagnostics(snapshot).stages, diagnostics.stages, strict=True):
        assert validation.auc == pytest.approx(baseline.auc, abs=0.02)


def test_observations_are_masked_on_first_attempt(tables):
    history = build_training_history(synthetic_survey.build_snapshot(tables, 6, covariates={"observed": ["gate"]}))
    columns = build_attempt_table(history).columns
    is_first_attempt = columns["history"].sum(axis=1) == 0
    assert not columns["covariates"][is_first_attempt].any() and columns["covariates"][~is_first_attempt].all()


def test_ess_missing_observations_do_not_leak_outcomes(shared_directory):
    history = build_training_history(truncate_survey(read_survey(shared_directory / "data/ess7-uk/survey"), "main", 12))
    record = history.current
    model = fit_propensity_models(history, build_attempt_table(history)).fits["interview"]
    score = model.predict({"covariates": record.covariates})
    is_missing = record.wave.cases["dwelling_type"].isna().to_numpy()
    assert record.wave.is_interviewed[is_missing].mean() < 0.3 * record.wave.is_interviewed[~is_missing].mean()
    assert score[is_missing].mean() == pytest.approx(score[~is_missing].mean(), abs=0.02)


def test_effort_model_recovers_attempts_per_hour(history, propensity_models):
    hours = [record.wave.timesheets.groupby(["interviewer_id", "week"])["hours"].sum() for record in history.records]
    effort_function = fit_effort_model(
        history, hours, propensity_models.predict_interview_probability(build_attempt_table(history).columns)
    ).function
    attempts = effort_function.compute_effort(np.array(30.0), np.array(150.0), np.array(1.0), False) / (
        1 + 0.15 * effort_function.effort_per_interview
    )
    assert attempts == pytest.approx(30 * synthetic_survey.ATTEMPTS_PER_HOUR, rel=0.06)
    assert effort_function.hours_elasticity < 0.25


def test_priority_is_uniform_under_random_selection(history):
    priority = fit_attempt_priority(history)[SCREENED_OFFSET : SCREENED_OFFSET + CONTACTED + 1]
    assert priority[0, 0] / priority[CONTACTED, 3] == pytest.approx(1, abs=0.15)


def test_priority_recovers_appointment_hazard_ratio():
    rng, calls, has_appointment = np.random.default_rng(0), [], np.zeros(60, bool)
    for timestamp in pd.date_range("2024-01-01", periods=1500, freq="30min"):
        hazard = np.where(has_appointment, 6.0, 1.0)
        case = rng.choice(60, p=hazard / hazard.sum())
        has_appointment[case] = rng.random() < 0.3
        calls.append(make_call(f"c{case}", timestamp, "appointment" if has_appointment[case] else "contact"))
    history = build_training_history(truncate_survey(make_survey(calls=calls), "A", 5))
    priority = fit_attempt_priority(history)[SCREENED_OFFSET:, 5]
    assert priority[APPOINTMENT] / priority[CONTACTED] == pytest.approx(6, rel=0.15)


def test_return_rate_forecast_recovers_constant_rate():
    week = np.random.default_rng(0).geometric(0.05, 4000)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(7 * week - 3, "D")
    returns = [make_call(str(case), days[case], "interview", None) for case in np.flatnonzero(week <= 5)]
    survey = make_survey(calls=returns, cases=make_cases(*map(str, range(4000))))
    assert forecast_return_rates(build_training_history(truncate_survey(survey, "A", 5)), [6])[0, 0] == pytest.approx(
        0.05, rel=0.15
    )


def test_estimate_corrects_bias_explained_by_covariate(tables, diagnostics):
    truth = tables["truth"].query("wave == 'W2'")
    income, renter, *tenure = diagnostics.key_variables
    assert [(key_variable.kind, key_variable.level) for key_variable in (income, renter, tenure[1])] == [
        ("continuous", None),
        ("binary", None),
        ("categorical", "flat"),
    ]
    for variable, true_mean in ((income, truth["income"].mean()), (renter, truth["renter"].mean())):
        assert variable.estimate.low < true_mean < variable.estimate.high
        assert variable.bias.mean < 0
        assert abs(variable.estimate.mean - true_mean) < abs(variable.respondent_mean - true_mean)


@pytest.mark.long
def test_response_order_detects_nonignorable_bias():
    tables = synthetic_survey.generate_tables(
        seed=1, wave_count=3, case_count=2000, nonignorable_effect=1.0, hours_scale=4
    )
    income = compute_response_diagnostics(synthetic_survey.build_snapshot(tables, 6)).key_variables[0]
    true_bias = income.respondent_mean - tables["truth"].query("wave == 'W2'")["income"].mean()
    assert true_bias > 0.1
    assert 0 < income.bias.low < income.bias.mean == pytest.approx(true_bias, rel=0.5)


def test_fmi_matches_multiple_imputation(snapshot, diagnostics):
    rng, wave = np.random.default_rng(0), snapshot.wave
    design = np.column_stack([np.ones(len(wave.cases)), wave.cases["gate"]])
    income = wave.responses["income"].to_numpy()
    respondent_x, nonrespondent_x = design[wave.is_interviewed], design[~wave.is_interviewed]
    slopes, (sum_of_squares,), *_ = np.linalg.lstsq(respondent_x, income)
    variance = sum_of_squares / len(income)
    predicted_means = (
        rng.multivariate_normal(slopes, variance * np.linalg.inv(respondent_x.T @ respondent_x), 2000)
        @ nonrespondent_x.T
    )
    completed = np.hstack([np.tile(income, (2000, 1)), rng.normal(predicted_means, np.sqrt(variance))])
    between_variance, within_variance = completed.mean(axis=1).var(), completed.var(axis=1).mean() / len(design)
    assert diagnostics.key_variables[0].fmi == pytest.approx(
        between_variance / (between_variance + within_variance), abs=0.03
    )


def test_nonrespondent_predictions_are_calibrated(tables, snapshot, history, propensity_models):
    sample = compute_sample_moments(history, predict_cases(snapshot, history, propensity_models))
    predicted = predict_key_variables(
        fit_key_variable_models(snapshot, history.encoder, False), sample, history.current
    )
    truth, is_nonrespondent = tables["truth"].query("wave == 'W2'").reset_index(), ~snapshot.wave.is_interviewed
    z_scores = ((truth["income"] - predicted["predicted income"]) / predicted["sd income"])[is_nonrespondent]
    assert (z_scores.mean(), z_scores.std()) == pytest.approx((0, 1), abs=0.15)
    is_gated = is_nonrespondent & (snapshot.wave.cases["gate"] == 1)
    assert predicted["predicted renter"][is_gated].mean() == pytest.approx(0.7, abs=0.07)
    np.testing.assert_allclose(predicted.filter(like="predicted tenure=").sum(axis=1), 1)
    np.testing.assert_allclose(predicted["predicted income"][~is_nonrespondent], truth["income"][~is_nonrespondent])


def test_validation_is_skipped_with_one_week_of_calls():
    diagnostics = asdict(
        compute_response_diagnostics(
            synthetic_survey.build_snapshot(synthetic_survey.generate_tables(wave_count=1, case_count=300), 1)
        )
    )
    assert diagnostics["stages"] == [] and "two weeks of calls" in diagnostics["notes"][0]


def test_diagnostics_reject_survey_without_calls(tables):
    with raises_reason(InsufficientDataError, "no-calls"):
        compute_response_diagnostics(
            synthetic_survey.build_snapshot({name: tables[name] for name in ("waves", "timesheets")}, 6)
        )
