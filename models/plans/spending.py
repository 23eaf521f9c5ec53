"""A wave's actual cost and interviews by week."""

import numpy as np

from fieldcast.models.cache import Cache
from fieldcast.models.hours.work_to_date import compute_work_to_date
from fieldcast.models.plans.results import Spending, WeeklySpending
from fieldcast.models.survey.case_status import compute_case_status, compute_phase_two_selection
from fieldcast.models.survey.settings import Prices
from fieldcast.models.survey.snapshot import Snapshot
from fieldcast.models.survey.wave import Wave


def compute_wave_spending(snapshot: Snapshot, wave: Wave | None = None, cache: Cache | None = None) -> Spending:
    """Return the spending of `wave`, by default the snapshot's.

    Pay dated outside the wave counts from its start; interviews dated outside it count in the nearest week.
    """
    wave = wave or snapshot.wave
    work, prices = compute_work_to_date(snapshot, wave, cache), snapshot.settings.prices.get_wave_prices(wave.name)
    weeks = np.arange(1, wave.completed_weeks + 1)
    is_phase_two = wave.is_phase_two(weeks)
    interview_calls = wave.first_interview_calls
    interview_weeks = interview_calls["week"].clip(1, max(wave.completed_weeks, 1))
    interviews = np.bincount(interview_weeks, minlength=len(weeks) + 1)[weeks]
    incentives = interviews * np.where(is_phase_two, prices.phase_two_incentive, prices.interview)
    mailings = np.zeros(len(weeks))
    if wave.phase2_week is not None and wave.has_phase_two_started:
        is_selected = compute_phase_two_selection(wave, snapshot.settings.phase2.reissue)[0]
        is_screened = compute_case_status(wave, wave.phase2_week - 1)["screened"].to_numpy()
        mailings[wave.phase2_week - 1] = is_selected.sum() * prices.phase2_mailing
        incentives[wave.phase2_week - 1] += compute_prepaid_incentives(
            prices, is_selected.sum(), (is_selected & is_screened).sum()
        )

    has_costs, has_calls = work.total_cost is not None, not wave.calls.empty
    pay = work.cost.sum(axis=0)
    cost = pay + mailings + incentives
    pre_wave_incentives = (len(interview_calls) - interviews.sum()) * prices.interview
    initial_cost = wave.other_costs + work.outside_cost.sum() + pre_wave_incentives
    rows = [
        WeeklySpending(
            week=int(week),
            phase=1 + int(is_phase_two[index]),
            hours=float(work.hours[:, index].sum()),
            pay=float(pay[index]) if has_costs else None,
            mailings=float(mailings[index]),
            incentives=float(incentives[index]),
            cost=float(cost[index]) if has_costs else None,
            interviews=int(interviews[index]) if has_calls else None,
            cumulative_cost=float(initial_cost + cost[:week].sum()) if has_costs else None,
            cumulative_interviews=int(interviews[:week].sum()) if has_calls else None,
            marginal_cost=float(cost[index] / interviews[index]) if has_costs and interviews[index] else None,
        )
        for index, week in enumerate(weeks)
    ]
    total = float(initial_cost + cost.sum()) if has_costs else None
    return Spending(wave.name, rows, float(wave.other_costs), total, len(interview_calls) if has_calls else None)


def compute_prepaid_incentives(prices: Prices, selected_count: np.ndarray, screened_count: np.ndarray) -> np.ndarray:
    """Return the cost of prepaid incentives for `selected_count` cases, of which `screened_count` are screened."""
    unscreened_count = selected_count - screened_count
    return unscreened_count * prices.phase2_prepaid_unscreened + screened_count * prices.phase2_prepaid_screened
