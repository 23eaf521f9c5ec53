"""Numba kernels that simulate call attempts from hours worked, and the outcome of each attempt."""

import math

import numpy as np
from numba import njit

from fieldcast.models.simulation.design import Calling
from fieldcast.models.survey.columns import OUTCOMES

NONCONTACT, CONTACT, APPOINTMENT, CONCERN, SCREENED = range(5)
REFUSAL, NONINTERVIEW, FINAL_NONCONTACT, UNKNOWN_ELIGIBILITY = range(5, 9)
INTERVIEW, PARTIAL, INELIGIBLE, NONSAMPLE = range(9, len(OUTCOMES))
NOT_CALLED = -1

CASE_DTYPE = np.dtype(
    [("last_call", "f4"), ("attempts", "i2"), ("week_attempts", "i2"), ("concerns", "i2"), ("outcome", "i1")]
    + [(name, "?") for name in ("active", "contacted", "screened")],
    align=True,
)
CALL_DTYPE = np.dtype([("case", "i4"), ("post", "i4"), ("hour", "f4"), ("outcome", "i1")], align=True)
QUEUE_DTYPE = np.dtype([("case_count", "i8"), ("cursor", "i8"), ("tail", "i8")])
MIN_CALL_INTERVAL_HOURS = 1.5
SKIP_CASE_HOURS = 0.02


@njit(cache=True)
def _hash_to_uniform(key: int, index: int) -> float:
    """Return a counter-based uniform draw (SplitMix64), so that a case has the same random numbers in every plan."""
    bits = np.uint64(key) + np.uint64(index) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) / 2.0**53


@njit(cache=True)
def _is_success(uniform: float, log_odds: float) -> bool:
    return uniform * (1 + math.exp(-log_odds)) < 1


@njit(cache=True)
def _simulate_attempt(
    case: np.void,
    traits: np.void,
    calling: Calling,
    has_screener: bool,
    contact_effect: float,
    cooperation_effect: float,
    key: int,
    counter: int,
) -> int:
    """Return the outcome code of one call. `contact_effect` and `cooperation_effect` are log odds ratios."""
    contact_draw = _hash_to_uniform(key, counter)
    cooperation_draw = _hash_to_uniform(key, counter + 1)
    outcome_draw = _hash_to_uniform(key, counter + 2)
    if traits["vacant"]:
        return NONSAMPLE if contact_draw < 0.55 else NONCONTACT
    appointment_effect = calling.appointment * (case["outcome"] == APPOINTMENT)
    contact_effect += appointment_effect + 0.4 * case["screened"] - calling.repeat_penalty * case["week_attempts"]
    if not _is_success(contact_draw, calling.contact + traits["contact_effect"] + contact_effect):
        if case["attempts"] + 1 < calling.attempt_limit:
            return NONCONTACT
        return UNKNOWN_ELIGIBILITY if has_screener and not case["screened"] else FINAL_NONCONTACT

    cooperation_effect += traits["cooperation_effect"] + appointment_effect + calling.concern * min(case["concerns"], 2)
    if has_screener and not case["screened"]:
        if _is_success(cooperation_draw, calling.screening + cooperation_effect):
            return SCREENED if traits["eligible"] else INELIGIBLE
    elif not traits["eligible"]:
        return INELIGIBLE
    elif _is_success(cooperation_draw, calling.interview + cooperation_effect):
        return PARTIAL if outcome_draw < 0.015 else INTERVIEW
    if _is_success(outcome_draw, -1.3 - 0.7 * traits["cooperation_effect"]):
        return REFUSAL if case["concerns"] > 0 and _hash_to_uniform(key, counter + 3) < calling.refusal else CONCERN
    return NONINTERVIEW if outcome_draw > 0.992 else APPOINTMENT if outcome_draw > 0.7 else CONTACT


@njit(cache=True)
def simulate_week_calls(
    cases: np.ndarray,
    traits: np.ndarray,
    queue_of_post: np.ndarray,
    queues: np.ndarray,
    next_case: np.ndarray,
    posts: np.ndarray,
    hours: np.ndarray,
    calling: Calling,
    has_screener: bool,
    phase_effect: float,
    week: int,
    key: int,
    call_log: np.ndarray,
) -> int:
    """Spend each post's daily `hours` cycling through its queue. Fill `call_log` and return the call count.

    `next_case` is a circular linked list of each queue's active cases. It, `queues` and `cases` are updated in place.
    """
    call_count = 0
    for day in range(7):
        for post in range(len(posts)):
            queue, interviewer, shift_hours = queues[queue_of_post[post]], posts[post], hours[post, day]
            schedule_counter = -((post * 7 + day) << 20) - 1
            midnight = 24.0 * (7 * (week - 1) + day)
            clock = midnight + 8.5 + max(0.0, 12.5 - shift_hours) * _hash_to_uniform(key, schedule_counter) ** 0.7
            shift_end = clock + shift_hours
            while clock < shift_end and queue["case_count"] > 0 and call_count < len(call_log):
                index = next_case[queue["cursor"]]
                case = cases[index]
                schedule_counter -= 1
                if clock < case["last_call"] + MIN_CALL_INTERVAL_HOURS:
                    clock += SKIP_CASE_HOURS
                elif _hash_to_uniform(key, schedule_counter) < _get_call_probability(case):
                    contact_effect = (
                        calling.prime_time * (day >= 5 or clock - midnight >= 17) + 0.4 * interviewer["skill"]
                    )
                    cooperation_effect = interviewer["skill"] + phase_effect
                    counter = (index << 12) + 4 * case["attempts"]
                    outcome = _simulate_attempt(
                        case, traits[index], calling, has_screener, contact_effect, cooperation_effect, key, counter
                    )
                    _record_attempt(case, outcome, clock)
                    call = call_log[call_count]
                    call["case"], call["post"], call["hour"], call["outcome"] = index, post, clock, outcome
                    call_count += 1
                    clock += (
                        calling.attempt_hours
                        * interviewer["duration_factor"]
                        * (1 + calling.scatter / queue["case_count"])
                    )
                    clock += calling.interview_hours * (outcome == INTERVIEW)
                if case["active"]:
                    queue["cursor"] = index
                else:
                    next_case[queue["cursor"]] = next_case[index]
                    queue["case_count"] -= 1
    return call_count


@njit(cache=True)
def _get_call_probability(case: np.void) -> float:
    """Return the probability that `case` is called when the queue reaches it."""
    if case["outcome"] == NOT_CALLED or case["outcome"] == APPOINTMENT:
        return 1.0
    return (0.7 if case["screened"] else 0.5) * (0.6 if case["concerns"] > 0 else 1.0)


@njit(cache=True)
def _record_attempt(case: np.void, outcome: int, clock: float) -> None:
    case["outcome"], case["last_call"], case["active"] = outcome, clock, outcome <= SCREENED
    case["attempts"] += 1
    case["week_attempts"] += 1
    case["concerns"] += outcome == CONCERN
    case["screened"] |= outcome == SCREENED
    case["contacted"] |= NONCONTACT < outcome < FINAL_NONCONTACT or INTERVIEW <= outcome <= INELIGIBLE


@njit(cache=True)
def link_queues(
    cases: np.ndarray, queue_of_case: np.ndarray, queue_cursors: np.ndarray, queues: np.ndarray, next_case: np.ndarray
) -> None:
    """Start a week: link each queue's active cases in a circular list, resuming at `queue_cursors`."""
    for index in range(len(cases)):
        cases[index]["week_attempts"] = 0
        if cases[index]["active"]:
            queue = queues[queue_of_case[index]]
            if queue["case_count"] == 0:
                next_case[index] = index
            else:
                next_case[index], next_case[queue["tail"]] = next_case[queue["tail"]], index
            if queue["case_count"] == 0 or index <= queue_cursors[queue_of_case[index]]:
                queue["cursor"] = index
            queue["tail"] = index
            queue["case_count"] += 1
