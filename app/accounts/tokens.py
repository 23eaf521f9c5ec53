"""API tokens: hashed, scoped, expiring and revocable."""

from dataclasses import replace
from datetime import timedelta
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from fieldcast.app.accounts.roles import Actor, build_actor
from fieldcast.app.accounts.scopes import DEFAULT_TOKEN_LIFETIME_DAYS, Scope
from fieldcast.app.accounts.secrets import generate_secret, hash_secret
from fieldcast.app.accounts.tables import ApiToken, User
from fieldcast.app.core.database import utc_now
from fieldcast.app.core.errors import InvalidInputError
from fieldcast.app.surveys.tables import SurveyRow

TOKEN_PREFIX = "fieldcast_"
"""Lets secret scanners recognise a token that was committed by mistake."""
MAX_TOKEN_NAME_LENGTH = 100
USED_AT_UPDATE_INTERVAL = timedelta(hours=1)


def create_token(
    session: Session,
    name: str,
    user_id: int | None = None,
    survey_id: int | None = None,
    scope: Scope = "manage",
    lifetime_days: int = DEFAULT_TOKEN_LIFETIME_DAYS,
) -> str:
    """Store a new token's hash and return the plaintext token, which cannot be retrieved later."""
    name = name.strip()
    if not (0 < len(name) <= MAX_TOKEN_NAME_LENGTH and name.isprintable()):
        raise InvalidInputError(
            f"The token name {name[:MAX_TOKEN_NAME_LENGTH]!r} must have 1 to {MAX_TOKEN_NAME_LENGTH} printable "
            "characters. Name it after what will use it.",
            reason="invalid-token-name",
        )
    secret = TOKEN_PREFIX + generate_secret()
    restrictions = {
        "user_id": user_id,
        "survey_id": survey_id,
        "scope": scope,
        "expires_at": utc_now() + timedelta(days=lifetime_days),
    }
    session.add(ApiToken(name=name, secret_hash=hash_secret(secret), **restrictions))
    return secret


def authenticate_token(session: Session, secret: str) -> Actor | None:
    """Return the actor for a valid token, or None. A user's token never exceeds that user's current rights."""
    is_valid = (ApiToken.secret_hash == hash_secret(secret)) & (ApiToken.expires_at > utc_now())
    token, owner = session.execute(select(ApiToken, User).outerjoin(User).where(is_valid)).first() or (None, None)
    if token is None or (owner is not None and owner.disabled):
        return None
    if token.used_at is None or utc_now() - token.used_at > USED_AT_UPDATE_INTERVAL:
        token.used_at = utc_now()
        session.commit()
    unrestricted_actor = build_actor(owner) if owner else Actor("", is_administrator=True, may_create_surveys=True)
    return replace(
        unrestricted_actor,
        name=f"token {token.name}" + (f" of {owner.email}" if owner else ""),
        may_create_surveys=unrestricted_actor.may_create_surveys and token.survey_id is None,
        scope=token.scope,
        restricted_survey_id=token.survey_id,
    )


def list_tokens(session: Session, user_id: int | None = None) -> list[tuple[ApiToken, Any, Any]]:
    """Return (token, owner email or None, survey name or None) for the tokens of `user_id`, or for all tokens."""
    query = select(ApiToken, User.email, SurveyRow.name).select_from(ApiToken).outerjoin(User).outerjoin(SurveyRow)
    query = query if user_id is None else query.where(ApiToken.user_id == user_id)
    return [
        (token, owner_email, survey_name)
        for token, owner_email, survey_name in session.execute(query.order_by(ApiToken.id))
    ]
