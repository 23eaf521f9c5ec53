"""Fixtures that import files into a survey: `field_office` on SQLite, `any_field_office` on both databases."""

import pytest

from tests.support.databases import use_installation
from tests.support.field_office import FieldOffice


@pytest.fixture(scope="session")
def field_office_home(tmp_path_factory):
    """One data directory for all tests, since migrating takes longer than most of them. Each has its own survey."""
    return tmp_path_factory.mktemp("offices")


@pytest.fixture
def field_office(field_office_home, tmp_path):
    with use_installation(field_office_home):
        yield FieldOffice(tmp_path)


@pytest.fixture(scope="session")
def field_office_postgres_url(postgres_server):
    return postgres_server.create_database()


@pytest.fixture(params=["sqlite", "postgres"])
def any_field_office(request, field_office_home, tmp_path):
    database_url = request.getfixturevalue("field_office_postgres_url") if request.param == "postgres" else None
    with use_installation(field_office_home, database_url):
        yield FieldOffice(tmp_path)
