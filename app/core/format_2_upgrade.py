"""Upgrades from format 1 to format 2, which renames fields of the planner's model and adds its calibration."""

import json
import re
from io import BytesIO
from zipfile import ZipFile

import numpy as np

CONSTRAINT_FIELDS = {
    "planned": "planned_design",
    "adopted": "is_adopted",
    "interviews": "interview_count",
    "open_cases": "open_case_count",
    "released_by": "last_release_week",
}
# By the format 1 path of the field, in which `*` stands for the name of a logit model.
PLANNER_MODEL_FIELDS = {
    **{f"situation.{old_name}": new_name for old_name, new_name in CONSTRAINT_FIELDS.items()},
    "situation": "constraints",
    "staff.field_share": "field_fraction",
    "staff.diligence": "productivity_factor",
    "staff.desk_of": "caseload_group",
    "staff.cases_held": "open_case_counts",
    "staff.hires": "hire_fraction",
    "staff.draw_of": "thinned_draw_index",
    "planned_hours.phase_two": "phase_two_hours",
    "caseload": "cohorts",
    "caseload.mass": "case_counts",
    "caseload.counts": "history_totals",
    "caseload.reissued_share": "reissue_fraction",
    "caseload.codes": "disposition_matrix",
    "caseload.settled": "resolved_totals",
    "rules": "transitions",
    "rules.chances": "logit_models",
    "rules.chances.*.by_group": "cohort_effects",
    "rules.chances.*.by_state": "state_effects",
    "rules.chances.*.history": "history_slopes",
    "rules.chances.*.phase_two": "phase_two_effect",
    "rules.chances.*.novelty": "novelty_slope",
    "rules.setbacks": "failed_contact_probabilities",
    "rules.on_the_spot": "immediate_interview_probability",
    "rules.priority": "attempt_priority",
    "rules.interview_work": "effort_per_interview",
    "rules.screener": "has_screener",
    "rules.desk": "caseload_group",
    "pace": "effort_function",
    "pace.per_hour": "effort_per_hour",
    "pace.phase_two": "phase_two_factor",
    "pace.per_case": "max_effort_per_case",
    "pace.interview_work": "effort_per_interview",
    "pace.load_power": "caseload_exponent",
    "pace.idle_hours": "idle_hours_fraction",
    "errors": "error_model",
    "errors.sample.tally": "respondent_totals",
    "errors.sample.means": "covariate_means",
    "errors.sample.squares": "sum_squared_weights",
    "errors.per_interview": "totals_per_interview",
    "errors.group_size": "cohort_size",
    "errors.moments": "slope_moments",
    "errors.unexplained": "residual_variance",
    "lasting_sd": "persistent_yield_sd",
    "weekly_sd": "weekly_yield_sd",
    "spent": "cost_to_date",
}


def upgrade_plan_constraints(body: bytes) -> bytes:
    fields = json.loads(body)
    return json.dumps({CONSTRAINT_FIELDS.get(name, name): value for name, value in fields.items()}).encode()


def upgrade_planner_model(body: bytes) -> bytes:
    """Rename the arrays of an npz archive, which are its `outlook.PATH.npy` members."""
    buffer = BytesIO()
    with ZipFile(BytesIO(body)) as source, ZipFile(buffer, "w") as target:
        for member_name in source.namelist():
            prefix, *path, extension = member_name.split(".")
            new_path = [_rename_field(path[: depth + 1]) for depth in range(len(path))]
            target.writestr(".".join([prefix, *new_path, extension]), source.read(member_name))
        # The identity calibration, under which a stored model gives the results that it always gave.
        arrays: dict[str, np.ndarray] = {"log_yield": np.frombuffer(b"0.0", np.uint8), "draw_factors": np.ones(1)}
        for name, array in arrays.items():
            with target.open(f"outlook.{name}.npy", "w") as member:
                np.save(member, array)
    return buffer.getvalue()


def _rename_field(path: list[str]) -> str:
    pattern = re.sub(r"^rules\.chances\.\w+", "rules.chances.*", ".".join(path))
    return PLANNER_MODEL_FIELDS.get(pattern, path[-1])
