"""Loads the fixtures in `tests/support` for all tests."""

import os
from pathlib import Path

import pytest

# Tests run in parallel processes, so BLAS threads would only oversubscribe the cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

pytest.register_assert_rewrite("tests.support")
pytest_plugins = [
    "tests.support.crawler",
    "tests.support.databases",
    "tests.support.example_survey",
    "tests.support.field_office_fixtures",
    "tests.support.smtp",
    "tests.support.faulty_survey",
    "tests.support.web",
]

SHARED_DIRECTORY = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared_directory():
    """The directory of sample and real data next to the checkout. Skips the test if it does not exist."""
    if not SHARED_DIRECTORY.is_dir():
        pytest.skip("the sample and real data are not beside this checkout")
    return SHARED_DIRECTORY
