"""Generation and hashing of the random secrets in session cookies, one-time links and API tokens."""

import hashlib
import secrets


def generate_secret() -> str:
    return secrets.token_urlsafe(32)


def hash_secret(secret: str) -> str:
    """Return the SHA-256 hex digest. A 256-bit random secret needs no slow hash."""
    return hashlib.sha256(secret.encode()).hexdigest()
