"""Simulated interviewers: hiring, attrition, absence and hours worked."""

from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import cache

import numpy as np

from fieldcast.models.simulation.design import Design, Staffing

VACANT = -1
TRAINING_HOURS = 16
MAX_DAILY_HOURS = 14
INTERVIEWER_DTYPE = np.dtype(
    [("number", "i8"), ("is_absent", "?"), ("is_new", "?")]
    + [
        (name, "f8")
        for name in (
            "level",
            "drift",
            "noise_sd",
            "attrition_factor",
            "rate",
            "skill",
            "duration_factor",
            "expense_rate",
        )
    ],
    align=True,
)


@dataclass(frozen=True)
class Staff:
    """The interviewers in all posts, and the current shared shock to their hours."""

    posts: np.ndarray
    """One `INTERVIEWER_DTYPE` record per post. Interviewers are numbered in order of hiring."""
    hired_count: int = 0
    shock: float = 0.0


@dataclass(frozen=True)
class Timesheets:
    """One week's hours and expenses, each with shape (post, day)."""

    field: np.ndarray
    other: np.ndarray
    travel: np.ndarray
    expenses: np.ndarray


def create_vacant_staff(post_count: int) -> Staff:
    posts = np.zeros(post_count, INTERVIEWER_DTYPE)
    posts["number"] = VACANT
    return Staff(posts)


def advance_staff(staff: Staff, design: Design, rng: np.random.Generator, is_between_waves: bool = False) -> Staff:
    """Return the staff one week later, after attrition, absence, drift and hiring."""
    staffing, posts = design.staffing, staff.posts.copy()
    leave_draws, hire_draws, absence_draws = rng.random((3, len(posts)))
    leave_probability = staffing.leaving_between_waves if is_between_waves else staffing.leaving
    is_vacant = posts["number"] == VACANT
    has_left = leave_draws < leave_probability * posts["attrition_factor"]
    posts["number"][has_left] = VACANT
    posts["is_absent"] = np.where(
        posts["is_absent"], absence_draws > staffing.returning, absence_draws < staffing.absence
    )
    posts["drift"] = _step_ar1(posts["drift"], staffing.drift_memory, staffing.drift_sd, rng)
    posts["is_new"] &= is_between_waves
    shock = float(_step_ar1(np.array(staff.shock), staffing.shock_memory, staffing.shock_sd, rng))

    is_refilled = (
        is_vacant | has_left
        if is_between_waves or (is_vacant | has_left).all()
        else is_vacant & (hire_draws < staffing.hiring)
    )
    if hire_count := int(is_refilled.sum()):
        posts[is_refilled] = _draw_new_hires(hire_count, staff.hired_count, design, rng)
    return replace(staff, posts=posts, hired_count=staff.hired_count + hire_count, shock=shock)


def _step_ar1(value: np.ndarray, autocorrelation: float, sd: float, rng: np.random.Generator) -> np.ndarray:
    return autocorrelation * value + sd * (1 - autocorrelation**2) ** 0.5 * rng.standard_normal(value.shape)


def _draw_new_hires(count: int, first_number: int, design: Design, rng: np.random.Generator) -> np.ndarray:
    staffing, hires = design.staffing, np.zeros(count, INTERVIEWER_DTYPE)
    level, drift, log_noise_sd, rate, skill, duration, expense_rate = rng.standard_normal((7, count))
    hires["number"] = first_number + np.arange(count)
    hires["is_new"] = True
    hires["level"] = staffing.mean_hours + staffing.level_sd * np.maximum(level, -2.5)
    hires["drift"] = staffing.drift_sd * drift
    hires["noise_sd"] = staffing.noise_sd * np.exp(staffing.noise_variety * log_noise_sd - staffing.noise_variety**2)
    hires["attrition_factor"] = rng.gamma(2, 0.5, count)
    hires["rate"] = np.round((design.prices.hourly_rate or 0) * np.exp(0.1 * rate) * 4) / 4
    hires["skill"] = staffing.skill_sd * skill
    hires["duration_factor"] = np.exp(0.15 * duration)
    hires["expense_rate"] = staffing.expenses_per_hour * np.exp(0.3 * expense_rate)
    return hires


def simulate_timesheets(
    staff: Staff, staffing: Staffing, monday: date, is_phase_two: bool, caseload: np.ndarray, rng: np.random.Generator
) -> Timesheets:
    """Simulate one week's timesheets. The random numbers do not depend on `caseload` or `is_phase_two`."""
    posts, post_count = staff.posts, len(staff.posts)
    is_holiday = compute_holiday_mask(monday)
    is_employed = posts["number"] != VACANT
    is_present = is_employed & ~posts["is_absent"]
    noise = rng.standard_t(staffing.tail_df, post_count) * (1 - 2 / staffing.tail_df) ** 0.5
    hours = (
        posts["level"] + posts["drift"] + staff.shock + staffing.phase2_hours * is_phase_two + posts["noise_sd"] * noise
    )
    holiday_factor = 1 - staffing.holiday_loss * is_holiday.any()
    hours *= np.sqrt(np.minimum(1, (caseload + 0.5) / staffing.light_load)) * holiday_factor
    hours = np.maximum(hours - TRAINING_HOURS * posts["is_new"], 0) * is_present

    workday_draws, length_draws, expense_draws = rng.random((3, post_count, 7))
    trip_draws, trip_length_draws, paid_time_draws = rng.random((3, post_count))
    workday_score = (
        np.where(is_holiday, 0.1, staffing.workdays) * np.sqrt(hours / staffing.mean_hours)[:, None] - workday_draws
    )
    is_workday = (workday_score > 0) | (workday_score == workday_score.max(axis=1, keepdims=True))
    day_weights = is_workday * (0.6 + length_draws)
    field = _round_to_quarter_hour(
        np.minimum(day_weights * (hours / day_weights.sum(axis=1))[:, None], MAX_DAILY_HOURS)
    )
    travel = _round_to_quarter_hour(
        field * ((trip_draws < staffing.travel) * np.minimum(1, 0.3 + trip_length_draws))[:, None]
    )

    # Training and paid leave fall on weekdays without fieldwork, since a day has one activity.
    other = np.zeros((post_count, 7))
    has_other_hours = is_employed & (paid_time_draws < np.where(posts["is_absent"], 0.3, 0.04))
    other[:, :5] = (has_other_hours * np.where(posts["is_absent"], 4.0, 2.0))[:, None] * ~(
        is_workday[:, :5] & is_present[:, None]
    )
    other[posts["is_new"], :2] = TRAINING_HOURS / 2
    field[posts["is_new"], :2] = travel[posts["is_new"], :2] = 0
    is_closed = [monday + timedelta(offset) in staffing.closed_days for offset in range(7)]
    field[:, is_closed] = travel[:, is_closed] = other[:, is_closed] = 0
    expenses = np.round(field * posts["expense_rate"][:, None] * (0.5 + expense_draws) + 12 * travel, 2)
    return Timesheets(field, other, travel, expenses)


def _round_to_quarter_hour(hours: np.ndarray) -> np.ndarray:
    return np.rint(hours * 4) / 4


@cache
def compute_holiday_mask(monday: date) -> np.ndarray:
    """Return a mask of the week's days that are New Year's Day, Independence Day, Thanksgiving or Christmas."""
    days = [monday + timedelta(offset) for offset in range(7)]
    is_fixed_holiday = [(day.month, day.day) in ((1, 1), (7, 4), (12, 25)) for day in days]
    return np.array(is_fixed_holiday) | [day.month == 11 and day.weekday() == 3 and 22 <= day.day <= 28 for day in days]
