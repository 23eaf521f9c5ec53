import pytest

from fieldcast.models.simulation import Design, simulate


@pytest.fixture(scope="session")
def simulation():
    return simulate(Design(waves=3, interviewers=8, cases=1100, reissue=("refusal",), late_share=0.2), seed=3)
