"""Authentication and permission dependencies, shared by pages (session cookie) and the API (bearer token)."""

from typing import Annotated

from fastapi import Depends, Request
from sqlalchemy.orm import Session

from fieldcast.app.accounts.roles import (
    Access,
    Actor,
    find_access_by_survey_name,
    grant_role,
    list_accessible_surveys,
    list_members,
)
from fieldcast.app.accounts.sessions import authenticate_session, get_session_cookie_name
from fieldcast.app.accounts.tokens import authenticate_token
from fieldcast.app.core.errors import ForbiddenError, NotAuthenticatedError, NotFoundError
from fieldcast.app.surveys.service import find_survey, get_or_create_survey, lock_survey
from fieldcast.app.surveys.tables import SurveyRow
from fieldcast.app.web.dependencies import Db

__all__ = [
    "Access",
    "Actor",
    "AdministratorActor",
    "CurrentActor",
    "ImporterAccess",
    "ManagerAccess",
    "ReaderAccess",
    "list_accessible_surveys",
]

SAFE_METHODS = ("GET", "HEAD", "OPTIONS")


def authenticate_request(request: Request, session: Session) -> Actor:
    """Return the request's actor, or raise `NotAuthenticatedError`.

    API paths accept only a token and pages only a cookie, so neither credential can be used for the other.
    """
    if request.scope["path"].startswith("/api/"):
        scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
        actor = authenticate_token(session, secret.strip()) if scheme.lower() == "bearer" else None
        error_message = "Send a valid token as 'Authorization: Bearer TOKEN'. `fieldcast token create NAME` makes one."
    else:
        secret = request.cookies.get(get_session_cookie_name(), "")
        actor, error_message = authenticate_session(session, secret) if secret else None, "Sign in to see this page."
    if actor is None:
        raise NotAuthenticatedError(error_message, reason="invalid-credentials")
    return actor


def require_authenticated(request: Request, db: Db) -> Actor:
    """Accept any valid credential, including single-purpose tokens. Applied to every non-public route."""
    actor = request.state.actor = authenticate_request(request, db)
    if request.method not in SAFE_METHODS:
        require_scope(actor, "manage", "import")
    return actor


AuthenticatedActor = Annotated[Actor, Depends(require_authenticated)]


def require_scope(actor: Actor, *scopes: str) -> None:
    if actor.scope not in scopes:
        raise ForbiddenError(
            f"This token has scope {actor.scope!r}, and the request needs one of: {', '.join(scopes)}.",
            reason="insufficient-scope",
        )


async def require_read_scope(actor: AuthenticatedActor) -> Actor:
    """Accept a session or a general-purpose token; reject import-only and metrics-only tokens."""
    require_scope(actor, "manage", "read", "view")
    return actor


CurrentActor = Annotated[Actor, Depends(require_read_scope)]


async def require_administrator(actor: CurrentActor) -> Actor:
    if not actor.is_administrator or actor.restricted_survey_id is not None:
        raise ForbiddenError(
            f"This needs an administrator of the whole installation, which {actor.name} is not.",
            reason="administrator-required",
        )
    return actor


AdministratorActor = Annotated[Actor, Depends(require_administrator)]


def require_survey_reader(survey: str, request: Request, actor: CurrentActor, db: Db) -> Access:
    """Require any role in `survey`. A non-member gets the same 404 whether or not the survey exists."""
    if (access := find_access_by_survey_name(db, actor, survey)) is None:
        raise NotFoundError(f"There is no survey named {survey!r} that you have access to.", reason="survey-not-found")
    request.state.access = access
    # A detached copy for the logs, which are written after the row may have been rolled back or deleted.
    request.state.logged_survey = SurveyRow(id=access.survey.id, name=access.survey.name)
    return access


ReaderAccess = Annotated[Access, Depends(require_survey_reader)]


def require_survey_manager(access: ReaderAccess) -> Access:
    if not access.is_manager:
        raise ForbiddenError(
            f"This needs the manager role in survey {access.survey.name!r}. Your role is {access.role}.",
            reason="manager-required",
        )
    return access


ManagerAccess = Annotated[Access, Depends(require_survey_manager)]


def require_survey_importer(survey: str, request: Request, actor: AuthenticatedActor, db: Db) -> Access:
    """Require the manager role, also accepting import-only tokens.

    A POST creates a missing survey in the request's transaction, if the actor may create surveys.
    """
    require_scope(actor, "manage", "import", "read")
    if request.method == "POST" and actor.may_create_surveys and find_survey(db, survey) is None:
        new_survey = get_or_create_survey(db, survey)
        lock_survey(db, new_survey)
        # A concurrent request may have created the survey first; in that case no role is granted.
        if actor.user_id is not None and new_survey.data_version == 0 and not list_members(db, new_survey):
            grant_role(db, actor.user_id, new_survey, "manager")
    return require_survey_manager(require_survey_reader(survey, request, actor, db))


ImporterAccess = Annotated[Access, Depends(require_survey_importer)]
