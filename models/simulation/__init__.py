"""Simulated surveys with known ground truth, for the demo, tests and benchmarks. Models must not import this."""

from fieldcast.models.simulation.design import Calling, Design, Plan, Staffing
from fieldcast.models.simulation.presets import (
    EXAMPLE_NAME,
    LARGE_STAFF,
    NO_SCREENER,
    NSFG,
    TELEPHONE,
    varied_design,
    write_example,
)
from fieldcast.models.simulation.replay import Replay
from fieldcast.models.simulation.survey import Simulation, simulate

__all__ = [
    "EXAMPLE_NAME",
    "LARGE_STAFF",
    "NO_SCREENER",
    "NSFG",
    "TELEPHONE",
    "Calling",
    "Design",
    "Plan",
    "Replay",
    "Simulation",
    "Staffing",
    "simulate",
    "varied_design",
    "write_example",
]
