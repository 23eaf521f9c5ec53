"""Models weekly attempts as a function of field hours, saturating when the caseload is small."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fieldcast.models.response.history import TrainingHistory, WaveRecord
from fieldcast.models.response.priority import has_shared_queue
from fieldcast.models.stats.convergence import label_model, report_convergence
from fieldcast.models.stats.glm import Prior, fit_glm

REFERENCE_CASELOAD = 50.0
MAX_ITERATIONS = 20
PRIOR_IDLE_HOURS = 60.0
# For the logs of the first five fields of `EffortFunction`, and for `caseload_exponent`.
PRIOR_MEAN = np.array([np.log(2.5), 0.0, np.log(5.0), np.log(2.5), np.log(2.0), 0.05])
PRIOR_SD = np.array([1.5, 0.02, 0.7, 0.4, 0.8, 0.1])


@dataclass(frozen=True)
class EffortFunction:
    """Maps hours and open cases to effort, in effective attempts; an interview adds `effort_per_interview`."""

    effort_per_hour: float
    phase_two_factor: float
    max_effort_per_case: float
    """The maximum weekly effort on one open case."""
    sharpness: float
    """The exponent of the smooth minimum."""
    effort_per_interview: float
    caseload_exponent: float
    """Elasticity of effort per hour to cases per interviewer: fewer cases need more travel each."""
    hours_elasticity: float = 0.0
    idle_hours_fraction: float = 1.0
    """The fraction of their hours that interviewers work with no open cases."""

    @classmethod
    def from_parameters(cls, parameters: np.ndarray) -> EffortFunction:
        return cls(*np.append(np.exp(parameters[:5]), parameters[5]).tolist())

    def compute_effort(
        self, hours: np.ndarray, open_cases: np.ndarray, headcount: np.ndarray, is_phase_two: np.ndarray | bool
    ) -> np.ndarray:
        """Return a week's effort: a smooth minimum of the limit set by hours and the limit set by open cases."""
        density_factor = ((open_cases / headcount + 1) / REFERENCE_CASELOAD) ** self.caseload_exponent
        available_effort = self.effort_per_hour * hours * density_factor * self.phase_two_factor**is_phase_two
        saturation = np.minimum(available_effort / (self.max_effort_per_case * open_cases + 1e-6), 1e3)
        return np.minimum(
            available_effort * (1 + saturation**self.sharpness) ** (-1 / self.sharpness),
            self.max_effort_per_case * open_cases,
        )

    def compute_hours_ratio(self, cases_per_interviewer: np.ndarray) -> np.ndarray:
        """Return the hours worked relative to those of an interviewer with a full caseload."""
        p_no_cases = np.exp(-cases_per_interviewer)
        idle_factor = 1 - p_no_cases * (1 - self.idle_hours_fraction)
        return _compute_utilisation(cases_per_interviewer) ** self.hours_elasticity * idle_factor


@dataclass(frozen=True)
class EffortModel:
    """The fitted effort function and its random effects."""

    function: EffortFunction
    interviewer_effects: pd.Series
    """Log effort relative to the average, indexed by interviewer id."""
    wave_sd: float
    week_sd: float


@label_model("The model of attempts per hour")
def fit_effort_model(
    history: TrainingHistory, field_hours: list[pd.Series], interview_probability: np.ndarray
) -> EffortModel:
    """Fit the effort function by iteratively linearised Poisson regression on interviewer-weeks.

    `field_hours` has, for each training wave, the hours indexed by `interviewer_id` and `week`. Each attempt's
    `interview_probability` replaces its outcome, because observed interviews share noise with the attempt count.
    """
    probabilities_by_wave = np.split(
        interview_probability, np.cumsum([len(record.attempts.case) for record in history.records])[:-1]
    )
    frames = [
        _build_interviewer_weeks(*wave)
        for wave in zip(history.records, field_hours, probabilities_by_wave, strict=True)
    ]
    rows = pd.concat([frame.assign(wave=index) for index, frame in enumerate(frames)], ignore_index=True)
    interviewer_index, interviewer_ids = pd.factorize(rows["interviewer_id"], sort=True)
    wave = rows["wave"].to_numpy(dtype=int)
    week = np.unique(wave * 1000 + rows["week"].to_numpy(dtype=int), return_inverse=True)[1]
    hours, open_cases, headcount, attempts, interviews, is_phase_two = (
        rows[name].to_numpy(dtype=float)
        for name in ("hours", "open_cases", "headcount", "attempts", "interviews", "phase_two")
    )
    interview_rate = (interviews + 5 * interviews.sum() / (attempts.sum() + 1)) / (attempts + 5)

    def predict_log_attempts(parameters: np.ndarray) -> np.ndarray:
        function = EffortFunction.from_parameters(parameters)
        return np.log(
            function.compute_effort(hours, open_cases, headcount, is_phase_two)
            / (1 + function.effort_per_interview * interview_rate)
        )

    factors = {"interviewer": interviewer_index, "wave": wave, "week": week}
    random_priors = {
        "interviewer": Prior(len(interviewer_ids), 0.15, is_random=True),
        "wave": Prior(len(frames), 0.05, is_random=True),
        "week": Prior(int(week.max(initial=-1)) + 1, 0.03, is_random=True),
    }
    prior_mean = PRIOR_MEAN.copy()
    prior_mean[0] = np.log((attempts.sum() + 2.5) / (hours.sum() + 1))
    parameters, previous_step, step_scale = prior_mean, np.zeros(len(prior_mean)), 1.0
    for _ in range(MAX_ITERATIONS):
        offset = predict_log_attempts(parameters)
        jacobian = np.column_stack(
            [
                (predict_log_attempts(parameters + 1e-4 * unit_vector) - offset) / 1e-4
                for unit_vector in np.eye(len(parameters))
            ]
        )
        priors = {"parameters": Prior(len(parameters), PRIOR_SD, prior_mean - parameters), **random_priors}
        model = fit_glm({"parameters": jacobian, **factors}, attempts, priors, "poisson", offset, tol=0.1)
        step = model["parameters"].clip(-0.6, 0.6)
        converged = np.abs(step).max() < 0.05
        # Full Gauss-Newton steps can oscillate in `sharpness`, so damp them once one undoes half of the previous one.
        if not converged and step @ previous_step < -previous_step @ previous_step / 2:
            step_scale /= 2
        parameters, previous_step = parameters + step_scale * step, step
        if converged:
            break
    report_convergence(converged)

    function, wave_factor = EffortFunction.from_parameters(parameters), float(np.exp(model["wave"][-1]))
    priors = {
        "trend": Prior(3, [2.0, 0.2, 0.25], [np.log((hours.sum() + 20) / (len(hours) + 1)), 0, 0.25]),
        "interviewer": Prior(len(interviewer_ids), 0.3, is_random=True),
    }
    trend = np.column_stack([np.ones(len(hours)), is_phase_two, np.log(_compute_utilisation(open_cases / headcount))])
    elasticity = fit_glm({"trend": trend, "interviewer": interviewer_index}, hours, priors, "poisson")["trend"][2]
    return EffortModel(
        replace(
            function,
            effort_per_hour=function.effort_per_hour * wave_factor,
            max_effort_per_case=function.max_effort_per_case * wave_factor,
            hours_elasticity=float(np.clip(elasticity, 0, 1.5)),
            idle_hours_fraction=_estimate_idle_hours_fraction(history, field_hours),
        ),
        pd.Series(model["interviewer"], index=interviewer_ids),
        model.random_effect_sd["wave"],
        model.random_effect_sd.get("week", 0.03),
    )


def _compute_utilisation(cases_per_interviewer: np.ndarray) -> np.ndarray:
    return (cases_per_interviewer + 1) / (cases_per_interviewer + 20)


def _estimate_idle_hours_fraction(history: TrainingHistory, field_hours: list[pd.Series]) -> float:
    """Return hours in the week after an interviewer's last case closes over the week before's (prior 0.5)."""
    hours_before, hours_after = PRIOR_IDLE_HOURS, PRIOR_IDLE_HOURS / 2
    for record, hours in zip(history.records, field_hours, strict=True):
        attempts, weekly_hours = record.attempts, _pivot_hours(record, hours)
        interviewer_by_case = pd.Index(attempts.interviewers).get_indexer(record.wave.cases["interviewer_id"])
        for week in range(1, 0 if has_shared_queue(record) else record.wave.completed_weeks):
            interviewer_by_case[attempts.case[attempts.week == week]] = attempts.interviewer[attempts.week == week]
            assignees = interviewer_by_case[attempts.is_active[week]]
            open_cases = np.bincount(assignees + 1, minlength=weekly_hours.shape[1] + 1)[1:]
            is_idle = (open_cases == 0) & (weekly_hours[week - 1] > 0)
            hours_before += weekly_hours[week - 1, is_idle].sum()
            hours_after += weekly_hours[week, is_idle].sum()
    return float(min(hours_after / hours_before, 1))


def _pivot_hours(record: WaveRecord, hours: pd.Series) -> np.ndarray:
    """Return (week, interviewer) hours for the interviewers in `record.attempts`."""
    weeks = range(1, record.wave.completed_weeks + 1)
    return (
        hours.unstack("interviewer_id")
        .reindex(index=weeks, columns=record.attempts.interviewers)
        .fillna(0)
        .to_numpy(float)
    )


def _build_interviewer_weeks(record: WaveRecord, hours: pd.Series, interview_probability: np.ndarray) -> pd.DataFrame:
    """Return a row for each interviewer-week with both hours and open cases."""
    wave, attempts = record.wave, record.attempts
    interviewer_ids = pd.Index(attempts.interviewers)
    shape = (wave.completed_weeks, len(interviewer_ids))
    in_complete_week = attempts.week <= wave.completed_weeks
    week = attempts.week[in_complete_week] - 1
    interviewer_index = attempts.interviewer[in_complete_week]
    case = attempts.case[in_complete_week]
    effective_attempts, interviews, open_cases, headcount = np.zeros((4, *shape))
    np.add.at(effective_attempts, (week, interviewer_index), attempts.effectiveness[in_complete_week])
    np.add.at(interviews, (week, interviewer_index), interview_probability[in_complete_week])
    weekly_hours = _pivot_hours(record, hours)

    if has_shared_queue(record):
        hours_fraction = weekly_hours / np.maximum(weekly_hours.sum(axis=1, keepdims=True), 1e-9)
        open_cases = attempts.is_active.sum(axis=1, keepdims=True) * hours_fraction
        headcount = hours_fraction * (weekly_hours > 0).sum(axis=1, keepdims=True)
    else:
        headcount += 1
        # A case is attributed to the interviewer of its next attempt, which captures unrecorded transfers.
        interviewer_by_case = interviewer_ids.get_indexer(wave.cases["interviewer_id"])
        interviewer_by_case[attempts.case] = attempts.interviewer
        for week_index in reversed(range(wave.completed_weeks)):
            interviewer_by_case[case[week == week_index]] = interviewer_index[week == week_index]
            open_cases[week_index] = np.bincount(
                interviewer_by_case[attempts.is_active[week_index]] + 1, minlength=len(interviewer_ids) + 1
            )[1:]
    # Weeks with no attempts by anyone are excluded as probably missing data.
    week, interviewer_index = np.nonzero(
        (weekly_hours > 0) & (open_cases > 0) & effective_attempts.any(axis=1, keepdims=True)
    )
    columns = {
        "hours": weekly_hours,
        "open_cases": open_cases,
        "headcount": headcount,
        "attempts": effective_attempts,
        "interviews": interviews,
    }
    return pd.DataFrame(
        {
            "interviewer_id": interviewer_ids[interviewer_index],
            "week": week + 1,
            "phase_two": wave.is_phase_two(week + 1),
            **{name: values[week, interviewer_index] for name, values in columns.items()},
        }
    )
