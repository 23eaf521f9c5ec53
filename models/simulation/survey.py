"""A complete simulated survey: its tables, CSV export, and replays of its last wave."""

import json
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from fieldcast.models.simulation.design import Design, Plan
from fieldcast.models.simulation.fieldwork import WaveSetup, build_initial_state, simulate_remaining_weeks
from fieldcast.models.simulation.replay import Replay, replay_wave
from fieldcast.models.simulation.sample import OBSERVED_COVARIATES, draw_sample
from fieldcast.models.simulation.staff import advance_staff, create_vacant_staff
from fieldcast.models.simulation.tables import SimulatedWave, build_interviewers_table, build_wave_tables
from fieldcast.models.survey.settings import CovariateSettings, PhaseTwoSettings, SurveySettings
from fieldcast.models.survey.snapshot import Snapshot, truncate_survey
from fieldcast.models.survey.survey import Survey, build_survey

# The last element of a seed tuple selects the random stream, so that different uses are independent.
GENERATION_STREAM, REPLAY_STREAM, BUDGET_STREAM = 1, 2, 3
BUDGET_REPLICATES = 20


@dataclass(frozen=True, eq=False)
class Simulation:
    """A simulated survey with the true state of every week."""

    design: Design
    waves: list[SimulatedWave]

    @cached_property
    def settings(self) -> SurveySettings:
        design, plan = self.design, self.design.plan
        phase_two_weeks = plan.end_week - plan.switch_week + 1 if plan.switch_week else 2
        return SurveySettings(
            timezone="America/Detroit",
            prices=design.prices,
            phase2=PhaseTwoSettings(weeks=phase_two_weeks, fixed_end=design.fixed_end, reissue=design.reissue),
            covariates=CovariateSettings(observed=() if design.telephone else OBSERVED_COVARIATES),
        )

    @cached_property
    def budget(self) -> float | None:
        """The last wave's budget, to three significant figures. Earlier waves have none."""
        if self.design.budget_ratio is None:
            return None
        last_wave = self.waves[-1]
        seeds = [(*last_wave.seed, replicate, BUDGET_STREAM) for replicate in range(BUDGET_REPLICATES)]
        expected_cost = replay_wave(last_wave.setup, last_wave.states[:1], last_wave.plan, seeds).cost.mean()
        return float(f"{expected_cost * self.design.budget_ratio:.3g}")

    def tables(self, week: int | None = None, days: int = 0) -> dict[str, pd.DataFrame]:
        """Return the survey's tables up to `days` days after the end of `week` of the last wave; by default all."""
        last_wave = self.waves[-1]
        day_count = 7 * last_wave.plan.end_week if week is None else min(7 * week + days, 7 * last_wave.plan.end_week)
        tables_by_wave = [
            build_wave_tables(wave, day_count if wave is last_wave else 7 * wave.plan.end_week) for wave in self.waves
        ]
        waves = pd.DataFrame(
            {
                "wave": wave.name,
                "start_date": pd.Timestamp(wave.setup.start_date),
                "weeks": wave.plan.end_week,
                "phase2_week": wave.plan.switch_week,
                "phase2_fraction": wave.plan.fraction,
                "budget": self.budget if wave is last_wave else None,
                "other_costs": self.design.other_costs,
                "target_interviews": self.design.target_interviews,
            }
            for wave in self.waves
        )
        return {
            "waves": waves,
            "interviewers": build_interviewers_table(self.waves, last_wave.to_dates(np.array(day_count))),
            **{
                name: pd.concat([tables[name] for tables in tables_by_wave], ignore_index=True)
                for name in tables_by_wave[0]
            },
        }

    @cached_property
    def survey(self) -> Survey:
        """The survey with its last wave completed under the design's plan."""
        return build_survey(self.tables(), self.settings)

    def snapshot(self, week: int) -> Snapshot:
        """Return the snapshot as of `week` of the last wave."""
        return truncate_survey(self.survey, self.waves[-1].name, week)

    def write(self, folder: Path, week: int | None = None, days: int = 0) -> None:
        """Save `tables` as CSV files, with `survey.toml`."""
        folder.mkdir(parents=True, exist_ok=True)
        for name, table in self.tables(week, days).items():
            if len(table):
                date_format = "%Y-%m-%dT%H:%M" if name == "calls" else "%Y-%m-%d"
                table.to_csv(folder / f"{name}.csv", index=False, date_format=date_format, float_format=_format_float)
        settings = self.settings.model_dump(exclude_defaults=True)
        lines = ["# A simulated survey: none of its people or answers are real."]
        lines.append(f"timezone = {json.dumps(settings.pop('timezone'))}")
        for section, values in settings.items():
            lines += ["", f"[{section}]", *(f"{key} = {json.dumps(value)}" for key, value in values.items())]
        (folder / "survey.toml").write_text("\n".join(lines) + "\n", "utf-8")

    def replay(self, week: int, plan: Plan | None = None, replicates: int = 200, seed: int = 0) -> Replay:
        """Simulate the last wave from the end of `week`. Plans with the same `seed` use common random numbers."""
        return self._replay_with_seeds(
            week, plan, [(*self.waves[-1].seed, seed, replicate, REPLAY_STREAM) for replicate in range(replicates)]
        )

    def actual(self, week: int = 0, plan: Plan | None = None) -> Replay:
        """Return one replicate with the wave's original seed. Under the original plan it reproduces `tables`."""
        return self._replay_with_seeds(week, plan, [self.waves[-1].seed])

    def _replay_with_seeds(self, week: int, plan: Plan | None, seeds: list[tuple[int, ...]]) -> Replay:
        last_wave = self.waves[-1]
        original_plan, plan = last_wave.plan, plan or last_wave.plan
        max_week = min(original_plan.end_week, plan.end_week)
        if not 0 <= week <= max_week:
            raise ValueError(f"week must be between 0 and {max_week} for {plan}, got week {week}.")
        if not 0 < plan.fraction <= 1:
            raise ValueError(f"plan.fraction must be in (0, 1], got {plan.fraction}.")
        has_switched = any(
            candidate.switch_week is not None and candidate.switch_week <= week for candidate in (original_plan, plan)
        )
        if has_switched and (plan.switch_week, plan.fraction) != (original_plan.switch_week, original_plan.fraction):
            raise ValueError(
                f"Cannot replay {plan} from week {week}: its phase two differs from that of {original_plan} "
                "in weeks that are already complete."
            )
        return replay_wave(last_wave.setup, last_wave.states[: week + 1], plan, seeds)


def _format_float(number: float) -> str:
    return str(number).removesuffix(".0")


def simulate(design: Design | None = None, seed: int = 0) -> Simulation:
    """Simulate all waves of `design`. The result is deterministic given `seed`."""
    design = design or Design()
    rng = np.random.default_rng(seed)
    territory_urbanicity = rng.standard_normal(design.interviewers)
    staff, waves = create_vacant_staff(design.interviewers), []
    for wave_index in range(design.waves):
        start_date = design.first_day + timedelta(weeks=wave_index * (design.plan.end_week + 1))
        setup = WaveSetup(design, draw_sample(design, territory_urbanicity, rng), start_date)
        plan = _draw_earlier_plan(design, rng) if wave_index < design.waves - 1 else design.plan
        initial_state = build_initial_state(setup, advance_staff(staff, design, rng, is_between_waves=True))
        wave_seed = (seed, wave_index, GENERATION_STREAM)
        states = [initial_state, *simulate_remaining_weeks(setup, initial_state, plan, wave_seed)]
        waves.append(SimulatedWave(f"Q{wave_index + 1}", setup, plan, wave_seed, states))
        staff = states[-1].staff
    return Simulation(design, waves)


def _draw_earlier_plan(design: Design, rng: np.random.Generator) -> Plan:
    plan = design.plan
    if not design.varied_history or plan.switch_week is None:
        return plan
    weeks_earlier = int(rng.integers(min(4, plan.switch_week - 1)))
    end_week = plan.end_week - weeks_earlier * (not design.fixed_end)
    return Plan(plan.switch_week - weeks_earlier, end_week, round(rng.uniform(0.2, 0.8), 2))
