"""User-facing notes on the planner's assumptions."""

from fieldcast.models.plans.case_limit import CaseLimit
from fieldcast.models.response.case_predictions import CasePredictions
from fieldcast.models.response.history import TrainingHistory
from fieldcast.models.response.key_variable_models import KeyVariableModels
from fieldcast.models.response.priority import has_shared_queue
from fieldcast.models.survey.snapshot import Snapshot


def list_assumptions(
    snapshot: Snapshot,
    history: TrainingHistory,
    case_predictions: CasePredictions,
    key_variable_models: KeyVariableModels,
    hire_fraction: float,
    has_self_response: bool,
    case_limit: CaseLimit | None,
) -> list[str]:
    wave, settings = snapshot.wave, snapshot.settings
    unreleased_count = int((~case_predictions.status["released"]).sum())
    do_not_contact_count = int(wave.cases["do_not_contact"].sum())
    reissued_outcomes = " or ".join(outcome.replace("_", " ") for outcome in settings.phase2.reissue)
    lead_weeks, switch_week = settings.phase2.lead_weeks, wave.phase2_week
    conditional_notes = [
        (
            len(history.records) == 1,
            "No earlier wave has calls, so the chances of contact and interview rest on this wave alone "
            "and on general assumptions. The intervals are wider for it.",
        ),
        (
            snapshot.week == 0,
            "No week of this wave is complete yet, so nothing in this advice comes from its own fieldwork.",
        ),
        (
            not any(snapshot.prices.model_dump(exclude={"hourly_rate"}).values()),
            "No overhead, incentive or mailing has a price, so none is counted. Enter any in the settings.",
        ),
        (
            hire_fraction >= 0.005,
            f"Costs and interviews allow for {hire_fraction:.1%} more hours than the roster's, "
            "which is what later hires added in earlier waves.",
        ),
        (
            wave.is_unlisted.all(),
            "There is no cases table, so cases that have never been called are missing from the plans "
            "and the response rate.",
        ),
        (
            switch_week is None,
            f"The wave plans no phase two, so finishing without one is compared with one of {settings.phase2.weeks} "
            f"{'week' if settings.phase2.weeks == 1 else 'weeks'}{' or more' if settings.phase2.fixed_end else ''}.",
        ),
        (
            not key_variable_models.variables and snapshot.covariates,
            "There are too few answers to key variables, so error is judged by how far the respondents differ from "
            "the sample on the covariates, and by the response rate. "
            "Import responses to judge the estimates themselves.",
        ),
        (
            key_variable_models.variables and not snapshot.covariates,
            "The cases have no covariates, so bias is judged only by how late respondents differ from early ones.",
        ),
        (
            not key_variable_models.variables and not snapshot.covariates,
            "There are no key variables or covariates, so error is judged by the response rate "
            "and the number and weights of the interviews.",
        ),
        (
            not history.has_screener,
            "No call records a screening, so cases are taken to go straight to the interview.",
        ),
        (
            not history.has_screener and snapshot.prices.phase2_prepaid_screened,
            "With no screener, every phase-two case is priced at the prepaid incentive for unscreened cases.",
        ),
        (
            has_shared_queue(history.current),
            "Cases pass freely between interviewers, so they are treated as one shared queue.",
        ),
        (
            unreleased_count,
            f"Cases still to be released ({unreleased_count:,}) join on their dates. "
            "No earlier switch is considered until nearly all are out.",
        ),
        (
            do_not_contact_count,
            f"Cases marked do-not-contact ({do_not_contact_count:,}) get no more attempts "
            "and are left out of phase two.",
        ),
        (reissued_outcomes, f"Phase two also takes up cases closed as {reissued_outcomes}."),
        (
            case_limit and case_limit.records_attempts,
            "Work in this survey slows as cases run out, so interviews are forecast from how far each case has got "
            "and from how earlier waves finished. Hours stop when the cases need no more work.",
        ),
        (
            case_limit and not case_limit.records_attempts,
            "Only interviews are recorded, so the forecast follows their pace so far and how earlier waves finished.",
        ),
        (
            case_limit and case_limit.shortfall_fraction.max() >= 0.05,
            "The open cases need more hours than the roster is forecast to work. "
            "Costs and interviews assume that those hours are found.",
        ),
        (
            has_self_response and not case_limit,
            "Interviews that arrive without an interviewer's call are expected to continue on their recent trend.",
        ),
        (
            switch_week is not None and not wave.adopted and snapshot.week < switch_week <= snapshot.week + lead_weeks,
            f"The lead time for the planned switch in week {switch_week} has passed, "
            "so it is taken to be in preparation.",
        ),
    ]
    return [note for condition, note in conditional_notes if condition]
