import pytest
from pwdlib import PasswordHash
from pwdlib.hashers.argon2 import Argon2Hasher

from fieldcast.app.accounts import passwords


@pytest.fixture(autouse=True)
def fast_password_hasher(monkeypatch):
    """Argon2 at its minimum cost, because the rate limit tests verify many passwords."""
    monkeypatch.setattr(passwords, "PASSWORD_HASHER", PasswordHash([Argon2Hasher(1, 8, 1)]))


@pytest.fixture
def users(sqlite, create_users):
    return create_users("study")
