"""A small simulated survey, with its planner model and recommendation as of week 7."""

import pytest

from fieldcast.models import simulation
from fieldcast.models.plans.recommendation import recommend_plan
from tests.models.plans.helpers import fit_test_planner

SMALL_DESIGN = simulation.Design(waves=3, interviewers=8, cases=1100, budget_ratio=1.3)


@pytest.fixture(scope="package")
def small_simulation():
    return simulation.simulate(SMALL_DESIGN, 11)


@pytest.fixture(scope="package")
def planner_model(small_simulation):
    return fit_test_planner(small_simulation.snapshot(7))


@pytest.fixture(scope="package")
def recommendation(planner_model):
    return recommend_plan(planner_model)
