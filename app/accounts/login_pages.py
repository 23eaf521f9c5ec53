"""Public pages for sign-in, password reset and one-time links."""

import re
from typing import Annotated

from fastapi import APIRouter, BackgroundTasks, Depends, Form, Request, Response
from sqlalchemy.orm import Session

from fieldcast.app.accounts.audit import record_audit_entry
from fieldcast.app.accounts.invitations import send_password_reset
from fieldcast.app.accounts.one_time_links import consume_link, get_link_user
from fieldcast.app.accounts.passwords import (
    MIN_PASSWORD_LENGTH,
    authenticate_password,
    enforce_rate_limit,
    set_password,
)
from fieldcast.app.accounts.sessions import (
    authenticate_session,
    create_browser_session,
    get_session_cookie_name,
    get_session_lifetime,
    revoke_session,
)
from fieldcast.app.accounts.tables import User
from fieldcast.app.accounts.users import BOOTSTRAP_ADMIN_EMAIL, find_user
from fieldcast.app.core.errors import ForbiddenError, InvalidInputError, NotFoundError, RateLimitError
from fieldcast.app.core.settings import get_settings
from fieldcast.app.mail.addresses import normalize_email
from fieldcast.app.mail.outbox import is_smtp_configured
from fieldcast.app.web.dependencies import Db
from fieldcast.app.web.rendering import redirect_to, render_page

router = APIRouter()
FormText = Annotated[str, Form(max_length=2000)]
MAX_RESETS_PER_ACCOUNT, MAX_RESETS_PER_IP = 3, 30


def require_password_sign_in() -> None:
    if not get_settings().password_sign_in:
        raise ForbiddenError(
            "This installation has no passwords (FIELDCAST_PASSWORD_SIGN_IN is false). Use single sign-on.",
            reason="password-sign-in-disabled",
        )


PASSWORD_ROUTE_DEPENDENCIES = [Depends(require_password_sign_in)]


def get_client_ip(request: Request) -> str:
    return request.client.host if request.client else ""


def sanitize_redirect_path(url: str) -> str:
    """Return `url` if it is a path on this site and "/" otherwise, which prevents open redirects."""
    return url if re.fullmatch(r"/(?![/\\])[!-~]*", url) else "/"


def complete_sign_in(
    request: Request, session: Session, user: User, sign_in_method: str, next_path: str, message: str = ""
) -> Response:
    """Replace the browser's session with a new one for the authenticated `user`, and redirect to `next_path`."""
    revoke_session(session, request.cookies.get(get_session_cookie_name(), ""))
    record_audit_entry(session, user.email, None, "Sign in", f"{sign_in_method}, from {get_client_ip(request)}")
    response = redirect_to(sanitize_redirect_path(next_path), message)
    max_age_seconds, secret = int(get_session_lifetime().total_seconds()), create_browser_session(session, user)
    response.set_cookie(get_session_cookie_name(), secret, max_age_seconds, httponly=True, samesite="lax")
    return response


@router.get("/sign-in")
def show_sign_in(request: Request, next: str = "/") -> Response:
    return _render_sign_in_form(request, next)


@router.post("/sign-in", dependencies=PASSWORD_ROUTE_DEPENDENCIES, name="Sign in")
def sign_in(request: Request, db: Db, email: FormText = "", password: FormText = "", next: FormText = "/") -> Response:
    try:
        user = authenticate_password(db, email, password, get_client_ip(request))
    except RateLimitError as error:
        return _render_sign_in_form(request, next, 429, email, error.detail)
    if user is not None:
        return complete_sign_in(request, db, user, "password", next)
    # An unknown email may be a mistyped password, so only existing accounts are logged.
    if existing_user := find_user(db, email):
        record_audit_entry(db, existing_user.email, None, "Failed sign-in", f"from {get_client_ip(request)}")
    return _render_sign_in_form(request, next, 422, email, "That email address and password do not match an account.")


@router.get("/forgot-password", dependencies=PASSWORD_ROUTE_DEPENDENCIES)
def show_forgot_password(request: Request) -> Response:
    return render_page(request, "accounts/forgot_password.html", is_smtp_configured=is_smtp_configured())


@router.post("/forgot-password", dependencies=PASSWORD_ROUTE_DEPENDENCIES, name="Ask for reset")
def request_password_reset(
    request: Request, db: Db, background_tasks: BackgroundTasks, email: FormText = ""
) -> Response:
    """Look up the account after responding, so that neither content nor timing reveals whether it exists."""
    normalized_email, client_ip = normalize_email(email), get_client_ip(request)
    enforce_rate_limit(
        db, {f"reset {normalized_email}": MAX_RESETS_PER_ACCOUNT, f"reset from {client_ip}": MAX_RESETS_PER_IP}
    )
    background_tasks.add_task(send_password_reset, normalized_email)
    return redirect_to("/sign-in", "If that address has an account, a link is on its way. It works for an hour.")


@router.get("/enter/{secret}")
def sign_in_with_link(request: Request, db: Db, secret: str, next: str = "/") -> Response:
    """Consume the link on GET. Such links are only printed to a terminal, so no mail scanner can prefetch one."""
    try:
        return complete_sign_in(request, db, consume_link(db, secret, "sign-in"), "one-time link", next)
    except NotFoundError:
        if authenticate_session(db, request.cookies.get(get_session_cookie_name(), "")):
            return redirect_to(sanitize_redirect_path(next))
        raise


@router.get("/welcome/{secret}", dependencies=PASSWORD_ROUTE_DEPENDENCIES)
def show_set_password(request: Request, db: Db, secret: str) -> Response:
    return _render_set_password_form(request, get_link_user(db, secret, "password"))


@router.post("/welcome/{secret}", dependencies=PASSWORD_ROUTE_DEPENDENCIES, name="Choose password")
def set_password_with_link(
    request: Request, db: Db, secret: str, email: FormText = "", password: FormText = ""
) -> Response:
    user = consume_link(db, secret, "password")
    try:
        if user.email == BOOTSTRAP_ADMIN_EMAIL:
            if find_user(db, email) not in (None, user):
                raise InvalidInputError(f"{email.strip()} already has an account.", reason="account-exists")
            user.email = normalize_email(email)
        set_password(db, user, password)
    except InvalidInputError as error:
        db.rollback()
        return _render_set_password_form(request, user, 422, email, error.detail)
    record_audit_entry(db, user.email, None, "Choose password")
    return complete_sign_in(request, db, user, "one-time link", "/", "Your password is set.")


def _render_sign_in_form(
    request: Request, next_path: str, status_code: int = 200, email: str = "", error: str = ""
) -> Response:
    sign_in_methods = {
        "allows_passwords": get_settings().password_sign_in,
        "allows_oidc": get_settings().oidc_issuer is not None,
    }
    return render_page(
        request,
        "accounts/sign_in.html",
        status_code,
        next=sanitize_redirect_path(next_path),
        email=email,
        error=error,
        **sign_in_methods,
    )


def _render_set_password_form(
    request: Request, user: User, status_code: int = 200, email: str = "", error: str = ""
) -> Response:
    is_bootstrap_user = user.email == BOOTSTRAP_ADMIN_EMAIL
    context = {
        "is_bootstrap_user": is_bootstrap_user,
        "email": email if is_bootstrap_user else user.email,
        "error": error,
        "min_password_length": MIN_PASSWORD_LENGTH,
    }
    return render_page(request, "accounts/set_password.html", status_code, **context)
