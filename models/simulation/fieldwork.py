"""Week-by-week simulation of one wave, used both to generate a survey and to replay it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np

from fieldcast.models.simulation import calls
from fieldcast.models.simulation.design import Design, Plan
from fieldcast.models.simulation.sample import Sample
from fieldcast.models.simulation.staff import VACANT, Staff, Timesheets, advance_staff, simulate_timesheets
from fieldcast.models.survey.columns import OUTCOMES

# The fraction of overnight-travel hours that is available for calls.
TRAVEL_CALLING_FRACTION = 0.6
MIN_CASELOAD = 5


@dataclass(frozen=True)
class WaveSetup:
    """The properties of a wave that are independent of its plan."""

    design: Design
    sample: Sample
    start_date: date


@dataclass(frozen=True)
class WaveState:
    """The true state at the end of a week, and that week's records."""

    week: int
    staff: Staff
    cases: np.ndarray
    queue_cursors: np.ndarray
    """The index of the last case that each queue reached."""
    selection: np.ndarray
    """Once phase two has started: 1 if selected, 0 if dropped, and NaN outside the pool."""
    cost: float
    """The cumulative cost, including the wave's other costs."""
    assigned_post: np.ndarray
    """The post to which each segment is assigned."""
    working_post: np.ndarray
    """The post that works each segment: `assigned_post`, or the next filled post if that is vacant."""
    calls: np.ndarray
    timesheets: Timesheets


def build_initial_state(setup: WaveSetup, staff: Staff) -> WaveState:
    case_count, post_count = setup.design.cases, setup.design.interviewers
    cases = np.zeros(case_count, calls.CASE_DTYPE)
    cases["outcome"], cases["last_call"] = calls.NOT_CALLED, -np.inf
    return WaveState(
        week=0,
        staff=staff,
        cases=cases,
        queue_cursors=np.full(post_count, case_count),
        selection=np.full(case_count, np.nan),
        cost=setup.design.other_costs,
        assigned_post=setup.sample.post_of_segment,
        working_post=setup.sample.post_of_segment,
        calls=np.zeros(0, calls.CALL_DTYPE),
        timesheets=Timesheets(*np.zeros((4, post_count, 7))),
    )


def simulate_remaining_weeks(
    setup: WaveSetup, state: WaveState, plan: Plan, seed: tuple[int, ...]
) -> Iterator[WaveState]:
    """Yield the state after each remaining week. A week's random numbers depend only on `seed` and its number."""
    while state.week < plan.end_week:
        state = simulate_next_week(setup, state, plan, seed)
        yield state


def simulate_next_week(
    setup: WaveSetup,
    previous_state: WaveState,
    plan: Plan,
    seed: tuple[int, ...],
    external_selection: np.ndarray | None = None,
) -> WaveState:
    """Return the state one week later. If phase two starts, `external_selection` replaces the simulated subsample."""
    rng = np.random.default_rng([previous_state.week + 1, *seed])
    design, sample, prices = setup.design, setup.sample, setup.design.prices
    week, selection, cost = previous_state.week + 1, previous_state.selection, previous_state.cost
    # Copying as bytes is many times faster than copying a structured array field by field.
    cases = previous_state.cases.view(np.uint8).copy().view(calls.CASE_DTYPE)
    key, subsample_start = int(rng.integers(2**62)), rng.random()
    staff = previous_state.staff if week == 1 else advance_staff(previous_state.staff, design, rng)
    is_phase_two = plan.switch_week is not None and week >= plan.switch_week
    if week == plan.switch_week:
        selection = (
            _draw_subsample(cases, design, plan.fraction, subsample_start)
            if external_selection is None
            else external_selection
        )
        cases["active"] = is_selected = selection == 1
        prepaid = np.where(
            cases["screened"][is_selected], prices.phase2_prepaid_screened, prices.phase2_prepaid_unscreened
        )
        cost += float((prepaid + prices.phase2_mailing).sum())
    cases["active"] |= sample.release_week == week

    posts = np.arange(design.interviewers)
    filled_posts = posts[staff.posts["number"] != VACANT]
    covering_post = filled_posts[np.searchsorted(filled_posts, posts) % len(filled_posts)]
    assigned_post = previous_state.assigned_post
    if not design.telephone:
        open_cases = np.bincount(sample.segment, cases["active"], len(assigned_post))
        assigned_post = _rebalance_segments(assigned_post, covering_post, open_cases, filled_posts)
    working_post, queue_of_post = covering_post[assigned_post], posts * (not design.telephone)
    queues, next_case = np.zeros(len(posts), calls.QUEUE_DTYPE), np.empty(len(cases), np.int64)
    calls.link_queues(
        cases, queue_of_post[working_post][sample.segment], previous_state.queue_cursors, queues, next_case
    )
    caseload = queues["case_count"][queue_of_post] / (len(filled_posts) if design.telephone else 1)

    timesheets = simulate_timesheets(
        staff, design.staffing, setup.start_date + timedelta(weeks=week - 1), is_phase_two, caseload, rng
    )
    hours = timesheets.field - (1 - TRAVEL_CALLING_FRACTION) * timesheets.travel
    max_call_count = hours.sum() / design.calling.attempt_hours / staff.posts["duration_factor"].min() + hours.size
    call_log = np.empty(int(max_call_count), calls.CALL_DTYPE)
    phase_effect = math.log(design.phase2_effect) * is_phase_two
    call_count = calls.simulate_week_calls(
        *(cases, sample.traits, queue_of_post, queues, next_case, staff.posts, hours),
        *(design.calling, design.screener, phase_effect, week, key, call_log),
    )
    call_log = call_log[:call_count]

    pay = (timesheets.field + timesheets.other).sum(axis=1) @ staff.posts["rate"] * (1 + prices.overhead_rate)
    incentives = is_interview(call_log).sum() * (prices.phase_two_incentive if is_phase_two else prices.interview)
    cost += float(pay + timesheets.expenses.sum() + incentives)
    return WaveState(
        week, staff, cases, queues["cursor"].copy(), selection, cost, assigned_post, working_post, call_log, timesheets
    )


def _rebalance_segments(
    assigned_post: np.ndarray, covering_post: np.ndarray, open_cases: np.ndarray, filled_posts: np.ndarray
) -> np.ndarray:
    """Give each post below `MIN_CASELOAD` the segment that best equalises its caseload with the donor's."""
    assigned_post = assigned_post.copy()
    caseload = np.bincount(covering_post[assigned_post], open_cases, len(covering_post))
    for post in filled_posts[caseload[filled_posts] < MIN_CASELOAD]:
        current_post = covering_post[assigned_post]
        gain = open_cases * (caseload[current_post] - open_cases - caseload[post])
        if gain[best_segment := gain.argmax()] > 0:
            caseload[[current_post[best_segment], post]] += (-open_cases[best_segment], open_cases[best_segment])
            assigned_post[best_segment] = post
    return assigned_post


def is_interview(rows: np.ndarray) -> np.ndarray:
    """Return a mask of the cases or calls whose outcome is a complete or partial interview."""
    return (rows["outcome"] == calls.INTERVIEW) | (rows["outcome"] == calls.PARTIAL)


def _draw_subsample(cases: np.ndarray, design: Design, fraction: float, random_start: float) -> np.ndarray:
    """Draw a systematic sample of the pool, sorted by screening status and territory."""
    in_pool = cases["active"].copy()
    for outcome in design.reissue:
        in_pool |= cases["outcome"] == OUTCOMES.index(outcome)
    pool = np.concatenate(
        [np.flatnonzero(in_pool & (cases["screened"] == is_screened)) for is_screened in (False, True)]
    )
    selection = np.full(len(cases), np.nan)
    selection[pool] = np.diff(np.floor(random_start + fraction * np.arange(len(pool) + 1))) > 0
    return selection
