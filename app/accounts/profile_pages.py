"""The signed-in user's account page: password, sessions and API tokens."""

from typing import Annotated

from fastapi import APIRouter, Form, Request, Response

from fieldcast.app.accounts import tokens
from fieldcast.app.accounts.audit import set_audit_detail
from fieldcast.app.accounts.login_pages import PASSWORD_ROUTE_DEPENDENCIES, FormText, complete_sign_in, get_client_ip
from fieldcast.app.accounts.one_time_links import PASSWORD_RESET_TTL, create_one_time_link
from fieldcast.app.accounts.passwords import MIN_PASSWORD_LENGTH, authenticate_password, set_password
from fieldcast.app.accounts.roles import Actor, list_accessible_surveys
from fieldcast.app.accounts.scopes import DEFAULT_TOKEN_LIFETIME_DAYS, MAX_TOKEN_LIFETIME_DAYS, SCOPE_LABELS, Scope
from fieldcast.app.accounts.sessions import get_session_cookie_name, revoke_all_sessions, revoke_session
from fieldcast.app.accounts.tables import ApiToken, User
from fieldcast.app.accounts.users import BOOTSTRAP_ADMIN_EMAIL, needs_first_administrator
from fieldcast.app.core.database import utc_now
from fieldcast.app.core.errors import ForbiddenError, InvalidInputError, NotFoundError
from fieldcast.app.core.settings import get_settings
from fieldcast.app.web.dependencies import Db, RowId
from fieldcast.app.web.permissions import CurrentActor
from fieldcast.app.web.rendering import redirect_to, render_page

router = APIRouter()


@router.get("/account")
def show_account(request: Request, actor: CurrentActor, db: Db) -> Response:
    return _render_account_page(request, actor, db)


@router.post("/sign-out", name="Sign out")
def sign_out(request: Request, db: Db) -> Response:
    revoke_session(db, request.cookies[get_session_cookie_name()])
    return _build_sign_out_response("You are signed out.")


@router.post("/account/sign-out-everywhere", name="Sign out everywhere")
def sign_out_everywhere(actor: CurrentActor, db: Db) -> Response:
    revoke_all_sessions(db, db.get_one(User, actor.user_id))
    return _build_sign_out_response("You are signed out in every browser.")


@router.post("/account/password", dependencies=PASSWORD_ROUTE_DEPENDENCIES, name="Change password")
def change_password(
    request: Request, actor: CurrentActor, db: Db, current: FormText = "", password: FormText = ""
) -> Response:
    try:
        if (user := authenticate_password(db, actor.name, current, get_client_ip(request))) is None:
            raise InvalidInputError(f"That is not the current password of {actor.name}.", reason="wrong-password")
        set_password(db, user, password)
    except InvalidInputError as error:
        return _render_account_page(request, actor, db, 422, error=error.detail)
    return complete_sign_in(
        request, db, user, "new password", "/account", "Your password is changed, and other browsers are signed out."
    )


@router.post("/account/claim", dependencies=PASSWORD_ROUTE_DEPENDENCIES, name="Claim first account")
def claim_bootstrap_account(actor: CurrentActor, db: Db) -> Response:
    """Let the demo's user set an email and password for the bootstrap administrator account."""
    if actor.name != BOOTSTRAP_ADMIN_EMAIL:
        raise ForbiddenError(f"The account {actor.name} already has an owner.", reason="account-already-claimed")
    if not needs_first_administrator(db):
        raise ForbiddenError(
            "This installation already has an administrator. Create your account under Administration.",
            reason="administrator-exists",
        )
    return redirect_to(create_one_time_link(db, db.get_one(User, actor.user_id), "password", PASSWORD_RESET_TTL))


@router.post("/account/tokens", name="Create token")
def create_token(
    request: Request,
    actor: CurrentActor,
    db: Db,
    name: FormText = "",
    scope: Annotated[Scope, Form()] = "read",
    survey: FormText = "",
    days: Annotated[int, Form(ge=1, le=MAX_TOKEN_LIFETIME_DAYS)] = DEFAULT_TOKEN_LIFETIME_DAYS,
) -> Response:
    survey_id_by_name = {access.survey.name: access.survey.id for access in list_accessible_surveys(db, actor)}
    if survey and survey not in survey_id_by_name:
        raise InvalidInputError(
            f"You have no survey named {survey!r}. Choose one of your surveys, or all of them.",
            reason="survey-not-found",
        )
    secret = tokens.create_token(db, name, actor.user_id, survey_id_by_name.get(survey), scope, days)
    set_audit_detail(request, f"{name}, scope {scope}, {survey or 'all surveys'}, {days} days")
    return _render_account_page(request, actor, db, new_token=secret)


@router.post("/account/tokens/{token_id}/revoke", name="Revoke token")
def revoke_token(request: Request, actor: CurrentActor, db: Db, token_id: RowId, back: FormText = "") -> Response:
    token = db.get(ApiToken, token_id)
    if token is None or not (actor.is_administrator or token.user_id == actor.user_id):
        raise NotFoundError(f"You have no token with id {token_id}.", reason="token-not-found")
    db.delete(token)
    set_audit_detail(request, token.name)
    return redirect_to("/administration/tokens" if back else "/account", f"The token {token.name} no longer works.")


def _build_sign_out_response(message: str) -> Response:
    response = redirect_to("/sign-in", message)
    response.delete_cookie(get_session_cookie_name())
    return response


def _render_account_page(
    request: Request, actor: Actor, db: Db, status_code: int = 200, error: str = "", new_token: str = ""
) -> Response:
    return render_page(
        request,
        "accounts/account.html",
        status_code,
        has_password=get_settings().password_sign_in and db.get_one(User, actor.user_id).password_hash is not None,
        is_bootstrap_user=get_settings().password_sign_in and actor.name == BOOTSTRAP_ADMIN_EMAIL,
        min_password_length=MIN_PASSWORD_LENGTH,
        survey_accesses=list_accessible_surveys(db, actor),
        tokens=tokens.list_tokens(db, actor.user_id),
        scope_labels=SCOPE_LABELS,
        now=utc_now(),
        error=error,
        new_token=new_token,
    )
