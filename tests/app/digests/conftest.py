import pytest
from sqlalchemy import delete

from fieldcast.app.core.database import begin_transaction
from fieldcast.app.jobs.tables import Job
from fieldcast.app.records.queries import list_current_rows
from fieldcast.app.surveys.service import get_survey


@pytest.fixture
def users(example_survey, create_users):
    with begin_transaction() as session:
        session.execute(delete(Job))
        team = list_current_rows(session, get_survey(session, "example"), "interviewers")[0]["team"]
    return create_users("example", team)
