"""Simulates the remaining weeks of a wave on each posterior draw: hours, effort, interviews and pay.

All plans use common random numbers, and share the simulation of the phase-one weeks that they have in common.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fieldcast.models.plans.constraints import NEGLIGIBLE_UNRELEASED_FRACTION
from fieldcast.models.plans.markov_chain import INTERVIEWED, IS_ACTIVE, SUBSTATE_BY_STATE, ChainState, MarkovChain
from fieldcast.models.plans.planner_model import PlannerModel
from fieldcast.models.plans.results import PlanDesign
from fieldcast.models.plans.scenario import Scenario
from fieldcast.models.plans.staffing import allocate_staff, apply_staffing_scenario
from fieldcast.models.plans.trajectory import ChainTrajectory
from fieldcast.models.response.attempts import CLOSED, CONCERN, SCREENED_OFFSET, STATE_COUNT

# Three-point Gauss-Hermite quadrature over the phase-two effect. Draws are assigned to nodes as 1 : 4 : 1.
EFFECT_NODES = np.array([-np.sqrt(3), 0, np.sqrt(3)])
EFFECT_INDEX_BY_DRAW = np.array([1, 0, 1, 1, 2, 1, 1, 2, 1, 1, 0, 1])
EFFECT_WEIGHTS = np.bincount(EFFECT_INDEX_BY_DRAW) / len(EFFECT_INDEX_BY_DRAW)
COOPERATION_STEPS = ("screening", "interview")
# Variance-to-mean ratio of weekly interviews: below 1, since a case yields at most one.
INTERVIEW_DISPERSION = 0.8
CHAIN_STEPS_PER_WEEK = 5


@dataclass(frozen=True)
class SimulatedWeek:
    """One week's results. `hours`, `pay` and `interviews` are (draw,); the other arrays are (caseload group,)."""

    number: int
    phase: int
    hours: np.ndarray
    pay: np.ndarray
    interviews: np.ndarray
    open_cases: np.ndarray
    hours_ratio: np.ndarray
    """Hours relative to those worked with a full caseload."""
    hours_factor: np.ndarray
    """The multiplier that was applied to the forecast hours."""


@dataclass(frozen=True)
class SimulationResult:
    """The simulated weeks and final case counts of one design."""

    design: PlanDesign
    weeks: list[SimulatedWeek]
    selected_count: np.ndarray
    """(draw,): the number of cases that a future switch would select."""
    screened_count: np.ndarray
    """(draw,): the number of those that are screened and eligible."""
    non_pool_counts: np.ndarray
    """(row, cohort): the final counts of the cases that are not subject to subsampling."""
    pool_counts: np.ndarray
    """(row, effect, cohort): the final counts of the pool if all were selected, at the same effort per case."""
    fraction: float
    attempts: np.ndarray
    """(cohort,): the expected remaining attempts."""


@dataclass(frozen=True)
class _PhaseOneCheckpoint:
    """The simulation's state at the start of a phase-one week."""

    state: ChainState
    open_cases: np.ndarray
    """(draw, caseload group)."""
    weeks: list[SimulatedWeek]
    attempts: np.ndarray


class PlanSimulator:
    """Simulates designs from one planner model under one scenario."""

    def __init__(self, model: PlannerModel, scenario: Scenario) -> None:
        self.model, self.scenario, self.constraints = model, scenario, model.constraints
        self.prices = scenario.apply_prices(model.prices)
        self.staff = apply_staffing_scenario(model.staff, scenario, model.prices.overhead_rate)
        cohorts, transitions = model.cohorts, model.transitions
        self.group_staffing = allocate_staff(self.staff, transitions.count_open_cases(cohorts.case_counts))
        _, week_count, draw_count, group_count = self.group_staffing.hours.shape
        self.effect_index = np.resize(EFFECT_INDEX_BY_DRAW, draw_count)

        rng = np.random.default_rng([model.seed, 2])
        persistent_shock = model.persistent_yield_sd * _draw_standardised_normals(rng, 1, draw_count)
        weekly_shock = model.weekly_yield_sd * _draw_standardised_normals(rng, week_count, draw_count)
        yield_shock = np.exp(persistent_shock + weekly_shock)
        yield_shock *= np.exp(model.log_yield) / yield_shock.mean(axis=1, keepdims=True)
        self._yield_shock = yield_shock.astype(np.float32)
        self._interview_noise = _draw_standardised_normals(rng, week_count, draw_count)
        self._selection_noise = _draw_standardised_normals(rng, group_count, draw_count).T
        self._planned_chain: MarkovChain | None = None
        empty_state = ChainState(
            np.zeros_like(cohorts.case_counts[:, None]), np.zeros_like(cohorts.history_totals[:, :, None])
        )
        checkpoint = _PhaseOneCheckpoint(
            empty_state, np.zeros((draw_count, group_count)), [], np.zeros(len(transitions.caseload_group))
        )
        self._checkpoints = [self._release_cohorts(checkpoint, cohorts.release_week <= self.constraints.week + 1)]

    @property
    def assumed_effect(self) -> float | None:
        """The phase-two odds ratio set by the scenario or the settings, if any."""
        return self.scenario.phase2_effect or self.constraints.planner.phase2_effect

    def simulate(self, designs: list[PlanDesign]) -> list[SimulationResult]:
        """Return a result for each design. Designs that differ only in fraction share one chain."""
        fractions_by_schedule: dict[tuple[int | None, int], list[float]] = {}
        for design in designs:
            self.constraints.validate_design(design)
            fractions_by_schedule.setdefault((design.switch_week, design.end_week), []).append(design.fraction)
        result_by_design: dict[PlanDesign, SimulationResult] = {}
        for (switch_week, end_week), fractions in fractions_by_schedule.items():
            results = (
                [self._simulate_without_switch(end_week)]
                if switch_week is None
                else self._simulate_with_switch(switch_week, end_week, fractions, self._baseline_hours_ratio)
            )
            result_by_design |= {result.design: result for result in results}
        return [result_by_design[design] for design in designs]

    @cached_property
    def _baseline_hours_ratio(self) -> np.ndarray | None:
        """(phase-two week, caseload group): the planned design's hours ratio, which the forecast assumes."""
        planned = self.constraints.planned_design
        if planned.switch_week is None or self.constraints.in_phase_two:
            return None
        no_staff_changes = {"staff_leaving": (), "staff_added": 0}
        baseline_scenario = self.scenario.model_copy(update=no_staff_changes)
        simulator = self if baseline_scenario == self.scenario else PlanSimulator(self.model, baseline_scenario)
        (result,) = simulator._simulate_with_switch(planned.switch_week, planned.end_week, [planned.fraction], None)
        return np.array([week.hours_ratio for week in result.weeks if week.phase == 2])

    def _get_week_index(self, week: int) -> int:
        return week - self.constraints.week - 1

    def _get_checkpoint(self, week: int) -> _PhaseOneCheckpoint:
        """Return the state at the start of `week`, simulating and caching phase one up to it."""
        while len(self._checkpoints) <= self._get_week_index(week):
            checkpoint, week_number = self._checkpoints[-1], self.constraints.week + len(self._checkpoints)
            trajectory = ChainTrajectory(
                self._build_chain(checkpoint.state, week_number, 1),
                checkpoint.open_cases[None],
                np.zeros_like(self.effect_index),
            )
            (simulated_week,) = self._simulate_week(trajectory, week_number, 1, None)
            state = ChainState(trajectory.compute_case_counts()[0], trajectory.compute_history_totals())
            next_checkpoint = _PhaseOneCheckpoint(
                state,
                trajectory.get_open_cases()[0],
                [*checkpoint.weeks, simulated_week],
                checkpoint.attempts + trajectory.compute_attempts()[0, 0],
            )
            self._checkpoints.append(
                self._release_cohorts(next_checkpoint, self.model.cohorts.release_week == week_number + 1)
            )
        return self._checkpoints[self._get_week_index(week)]

    def _release_cohorts(self, checkpoint: _PhaseOneCheckpoint, is_released: np.ndarray) -> _PhaseOneCheckpoint:
        cohorts, state = self.model.cohorts, checkpoint.state
        case_counts, history_totals = cohorts.case_counts * is_released, cohorts.history_totals * is_released
        open_cases = checkpoint.open_cases + self.model.transitions.count_open_cases(case_counts)
        return replace(
            checkpoint,
            state=ChainState(
                state.case_counts + case_counts[:, None], state.history_totals + history_totals[:, :, None]
            ),
            open_cases=open_cases,
        )

    def _simulate_without_switch(self, end_week: int) -> SimulationResult:
        checkpoint = self._get_checkpoint(end_week + 1)
        case_counts, zero_counts = checkpoint.state.case_counts, np.zeros(len(self.effect_index))
        pool_counts = np.zeros_like(case_counts).repeat(len(EFFECT_NODES), axis=1)
        return SimulationResult(
            PlanDesign(None, end_week, 1.0),
            checkpoint.weeks,
            zero_counts,
            zero_counts,
            case_counts[:, 0],
            pool_counts,
            1.0,
            checkpoint.attempts,
        )

    def _simulate_with_switch(
        self, switch_week: int, end_week: int, fractions: list[float], baseline_hours_ratio: np.ndarray | None
    ) -> list[SimulationResult]:
        """Simulate phase two for each fraction, from `switch_week` or from next week if it has begun."""
        cohorts = self.model.cohorts
        transitions = self.model.transitions
        first_week = max(switch_week, self.constraints.week + 1)
        is_future_switch = first_week == switch_week
        release_week = cohorts.release_week
        planned = self.constraints.planned_design
        checkpoint = self._release_cohorts(
            self._get_checkpoint(first_week), (release_week > first_week) & (release_week <= end_week)
        )
        pool, non_pool_counts = (
            _split_subsampling_pool(checkpoint.state, cohorts.reissue_fraction)
            if is_future_switch
            else (checkpoint.state, 0 * cohorts.case_counts)
        )
        sampling_rates = np.array(fractions if is_future_switch else [1.0])[:, None, None]

        # Cases released after the switch are not subsampled, so the case mix depends on the fraction.
        is_released_late = (release_week >= switch_week) & (
            pool.case_counts[..., release_week >= switch_week].sum()
            > NEGLIGIBLE_UNRELEASED_FRACTION * pool.case_counts.sum()
        )
        if is_released_late.any() and len(fractions) > 1:
            return [
                self._simulate_with_switch(switch_week, end_week, [fraction], baseline_hours_ratio)[0]
                for fraction in fractions
            ]
        late_case_count = pool.case_counts[..., is_released_late].sum()
        late_case_scale = np.where(is_released_late, 1 / sampling_rates.max(), 1)
        screened_fraction = (
            transitions.has_screener
            * pool.case_counts[SCREENED_OFFSET:STATE_COUNT].sum()
            / max(pool.case_counts.sum() - late_case_count, 1e-9)
        )
        pool = ChainState(pool.case_counts * late_case_scale, pool.history_totals * late_case_scale)

        pool_by_group = transitions.count_open_cases(pool.case_counts)
        expected_open_cases = transitions.count_open_cases(checkpoint.state.case_counts)
        pool_size = np.maximum(checkpoint.open_cases + pool_by_group - expected_open_cases, 0)
        # Sampling variation in the number of cases selected in each caseload group.
        allocation_factor = np.maximum(
            1 + self._selection_noise * np.sqrt((1 - sampling_rates) / (sampling_rates * pool_by_group + 1)), 0
        )
        chain = self._build_chain(pool, first_week, 2)
        if (switch_week, end_week) == (planned.switch_week, planned.end_week) and not is_released_late.any():
            # Cached because `_baseline_hours_ratio` also simulates the planned design.
            chain = self._planned_chain = self._planned_chain or chain
        trajectory = ChainTrajectory(
            chain,
            sampling_rates * pool_size * allocation_factor / allocation_factor.mean(axis=1, keepdims=True),
            self.effect_index,
        )
        if is_future_switch and planned.switch_week is None:
            baseline_hours_ratio = self.model.effort_function.compute_hours_ratio(
                pool_by_group / self.group_staffing.headcount[self._get_week_index(first_week)]
            )
        weeks = []
        for index, week_number in enumerate(range(first_week, end_week + 1)):
            baseline = None
            if baseline_hours_ratio is not None:
                baseline = baseline_hours_ratio[min(index, len(baseline_hours_ratio) - 1)]
            weeks.append(self._simulate_week(trajectory, week_number, 2, baseline))
        selected_count = (
            np.maximum(sampling_rates[:, 0] * pool_size.sum(axis=1) - late_case_count, 0) * is_future_switch
        )
        return [
            SimulationResult(
                design=PlanDesign(switch_week, end_week, fraction),
                weeks=[*checkpoint.weeks, *(week[index] for week in weeks)],
                selected_count=selected_count[index],
                screened_count=selected_count[index] * screened_fraction,
                non_pool_counts=non_pool_counts + is_released_late * sampling_rate * (EFFECT_WEIGHTS @ case_counts),
                pool_counts=case_counts * ~is_released_late,
                fraction=sampling_rate,
                attempts=checkpoint.attempts + sampling_rate * EFFECT_WEIGHTS @ attempts,
            )
            for index, (fraction, sampling_rate, case_counts, attempts) in enumerate(
                zip(
                    fractions,
                    sampling_rates.ravel().tolist(),
                    trajectory.compute_case_counts(),
                    trajectory.compute_attempts(),
                    strict=True,
                )
            )
        ]

    def _build_chain(self, state: ChainState, week_number: int, phase: int) -> MarkovChain:
        transitions, logit_shifts = self.model.transitions, self._compute_logit_shifts(phase)
        logit_shifts["interview"] = logit_shifts["interview"] + self.model.log_yield
        hours = self.group_staffing.field_hours[phase - 1, self._get_week_index(week_number)].mean(axis=0).sum()
        attempts_per_case = (
            self.model.effort_function.effort_per_hour * hours / max(state.case_counts[IS_ACTIVE].sum(), 1)
        )
        estimated_steps = ("contact",) if self.assumed_effect else ("contact", *COOPERATION_STEPS)
        novelty_slopes = {step: transitions.logit_models[step].novelty_slope for step in estimated_steps if phase == 2}
        effect_count = len(logit_shifts["contact"])
        initial_state = ChainState(
            state.case_counts.repeat(effect_count, 1), state.history_totals.repeat(effect_count, 2)
        )
        return MarkovChain(
            transitions,
            initial_state,
            logit_shifts,
            novelty_slopes,
            max(attempts_per_case / CHAIN_STEPS_PER_WEEK, 0.05),
        )

    def _compute_logit_shifts(self, phase: int) -> dict[str, np.ndarray]:
        """Return each step's logit offset in `phase`, with one value for each quadrature node in phase two."""
        logit_models = self.model.transitions.logit_models
        if phase == 1:
            return {
                step: np.log([(self.scenario.phase1_effect or 1) if step == "interview" else 1])
                for step in logit_models
            }
        shifts = {
            step: np.full(len(EFFECT_NODES), logit_model.phase_two_effect) for step, logit_model in logit_models.items()
        }
        for step in (*COOPERATION_STEPS, "contact"):
            shifts[step] += EFFECT_NODES * logit_models[step].phase_two_sd * (0.5 if step == "contact" else 1)
        if self.assumed_effect:
            shifts |= {step: np.full(len(EFFECT_NODES), np.log(self.assumed_effect)) for step in COOPERATION_STEPS}
        return shifts

    def _simulate_week(
        self, trajectory: ChainTrajectory, week_number: int, phase: int, baseline_hours_ratio: np.ndarray | None
    ) -> list[SimulatedWeek]:
        """Advance `trajectory` by one week and return a `SimulatedWeek` for each of its fractions."""
        staffing = self.group_staffing
        index = self._get_week_index(week_number)
        open_cases = trajectory.get_open_cases()
        hours_ratio = self.model.effort_function.compute_hours_ratio(
            open_cases / staffing.headcount[index].astype(np.float32)
        ).mean(axis=1)
        hours_factor = np.ones_like(hours_ratio)
        if baseline_hours_ratio is not None:
            # Hours scale with the caseload, up to the phase-one total.
            phase_one_hours, phase_two_hours = staffing.hours[:, index].mean(axis=1).sum(axis=1)
            hours_factor = np.minimum(
                hours_ratio / np.maximum(baseline_hours_ratio, 1e-3),
                max(phase_one_hours / max(phase_two_hours, 1e-9), 1),
            ).astype(np.float32)
        field_hours = staffing.field_hours[phase - 1, index] * hours_factor[:, None]
        effort = self.model.effort_function.compute_effort(
            field_hours, open_cases, staffing.headcount[index].astype(np.float32), phase == 2
        )
        effort = effort * staffing.productivity_factor[index] * self._yield_shock[index][:, None]
        return_rate = 1 - float(1 - self.model.return_rates[phase - 1, index]) ** np.exp(self.model.log_yield)
        expected = trajectory.advance(effort, return_rate).sum(axis=2, dtype=float)
        interviews = np.maximum(expected + np.sqrt(INTERVIEW_DISPERSION * expected) * self._interview_noise[index], 0)
        interviews *= expected.mean(axis=1, keepdims=True) / np.maximum(interviews.mean(axis=1, keepdims=True), 1e-12)
        interviews *= self.model.draw_factors
        paid_hours, pay = (hours_factor @ values[phase - 1, index].T for values in (staffing.hours, staffing.pay))
        columns = (
            paid_hours.astype(float),
            pay.astype(float),
            interviews,
            open_cases.mean(axis=1, dtype=float),
            hours_ratio,
            hours_factor,
        )
        return [SimulatedWeek(week_number, phase, *row) for row in zip(*columns, strict=True)]


def _draw_standardised_normals(rng: np.random.Generator, row_count: int, draw_count: int) -> np.ndarray:
    """Return normal draws with a sample mean of 0 and a sample standard deviation of 1 in each row."""
    values = rng.standard_normal((row_count, draw_count))
    return (values - values.mean(axis=1, keepdims=True)) / values.std(axis=1, keepdims=True)


def _split_subsampling_pool(state: ChainState, reissue_fraction: np.ndarray) -> tuple[ChainState, np.ndarray]:
    """Return the pool that a switch samples from, with reissued cases reopened, and the other cases' counts."""
    closed_states = np.flatnonzero(SUBSTATE_BY_STATE == CLOSED)
    concern_states = np.flatnonzero(SUBSTATE_BY_STATE == CONCERN)
    case_counts, history_totals = state.case_counts.copy(), state.history_totals.copy()
    for values in (case_counts, *history_totals):
        values[concern_states] += values[closed_states] * reissue_fraction
        values[closed_states] = 0
    case_counts[INTERVIEWED:] = 0
    non_pool_counts = state.case_counts[:, 0] * ~IS_ACTIVE[:, None]
    non_pool_counts[closed_states] *= 1 - reissue_fraction
    return ChainState(case_counts, history_totals), non_pool_counts
