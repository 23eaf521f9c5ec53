"""Applies adopted switches as overrides of the imported rows. They are stored apart, so imports cannot revert them."""

from dataclasses import dataclass

import pandas as pd
from sqlalchemy import select
from sqlalchemy.orm import Session

from fieldcast.app.decisions.tables import Decision, PoolCase
from fieldcast.app.surveys.tables import SurveyRow
from fieldcast.models.plans.results import PlanDesign
from fieldcast.models.survey.columns import conform_to_schema
from fieldcast.models.survey.survey import infer_wave_names
from fieldcast.models.survey.wave import build_unlisted_cases

type FrameByTable = dict[str, pd.DataFrame]


@dataclass(frozen=True)
class AdoptedSwitch:
    """A committed phase-two design for `wave`, with its drawn subsample."""

    wave: str
    decided_in_week: int
    design: PlanDesign
    pool: pd.DataFrame
    """Columns `selected` and `probability`, indexed by `case_id`."""


def load_adopted_switches(session: Session, survey: SurveyRow) -> list[AdoptedSwitch]:
    switches = []
    for decision in session.scalars(select(Decision).filter_by(survey_id=survey.id, commits=True)):
        pool_query = select(PoolCase.case_id, PoolCase.selected, PoolCase.probability).filter_by(
            decision_id=decision.id
        )
        pool = pd.read_sql(pool_query, session.connection(), index_col="case_id").astype(float)
        design = PlanDesign(decision.switch_week, decision.end_week, decision.fraction)
        switches.append(AdoptedSwitch(decision.wave, decision.as_of_week, design, pool))
    return switches


def apply_switches(tables: FrameByTable, switches: list[AdoptedSwitch]) -> FrameByTable:
    """Return `tables` with each switch's design and subsample written into `waves` and `cases`."""
    if not switches:
        return tables
    updated_tables = {
        name: conform_to_schema(name, tables.get(name)) for name in ("waves", "cases", "calls", "timesheets")
    }
    waves = updated_tables["waves"].sort_values(["start_date", "wave"])
    # Assign waves by the planned dates first: work after an earlier adopted end still counts towards the wave's cost.
    for name, date_column in (("calls", "called_at"), ("timesheets", "date")):
        updated_tables[name]["wave"] = infer_wave_names(updated_tables[name], date_column, waves)
    for switch in switches:
        design = switch.design
        design_columns = ["phase2_week", "weeks", "phase2_fraction", "adopted"]
        waves.loc[waves["wave"] == switch.wave, design_columns] = [
            design.switch_week,
            design.end_week,
            design.fraction,
            1,
        ]
        updated_tables["cases"] = _apply_subsample(updated_tables["cases"], switch)
    return tables | updated_tables | {"waves": waves}


def _apply_subsample(cases: pd.DataFrame, switch: AdoptedSwitch) -> pd.DataFrame:
    wave_cases = cases[cases["wave"] == switch.wave]
    unlisted_ids = switch.pool.index.difference(wave_cases["case_id"])
    if len(unlisted_ids):
        cases = pd.concat([cases, build_unlisted_cases(switch.wave, unlisted_ids, wave_cases)], ignore_index=True)
    in_wave = cases["wave"] == switch.wave
    pool_rows = switch.pool.reindex(cases["case_id"][in_wave])
    cases.loc[in_wave, ["phase2_selected", "phase2_probability"]] = pool_rows[["selected", "probability"]].to_numpy()
    return cases
