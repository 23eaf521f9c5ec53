"""OpenID Connect sign-in (authorization code flow with PKCE), for existing accounts only."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Annotated, Any
from urllib.parse import parse_qsl, urlencode

from fastapi import APIRouter, Depends, Request, Response
from sqlalchemy import select
from sqlalchemy.orm import Session

from fieldcast.app.accounts.login_pages import complete_sign_in, sanitize_redirect_path
from fieldcast.app.accounts.sessions import get_session_cookie_name, revoke_all_sessions
from fieldcast.app.accounts.tables import User
from fieldcast.app.accounts.users import find_user
from fieldcast.app.core.errors import ForbiddenError, NotFoundError
from fieldcast.app.core.settings import get_settings
from fieldcast.app.core.urls import build_public_url
from fieldcast.app.web.dependencies import Db
from fieldcast.app.web.rendering import redirect_to

logger = logging.getLogger(__name__)
router = APIRouter()
CALLBACK_PATH = "/sign-in/oidc/callback"
FLOW_TIMEOUT_SECONDS = 600
FLOW_COOKIE_FIELDS = ("state", "nonce", "code_verifier")


@router.get("/sign-in/oidc")
async def start_oidc_flow(next: str = "/") -> Response:
    client = _get_oidc_client()
    with _translate_provider_errors():
        flow = await client.create_authorization_url(build_public_url(CALLBACK_PATH))
    response = redirect_to(flow["url"])
    # The cookie binds the callback to the browser that started the flow.
    cookie_value = urlencode({name: flow[name] for name in FLOW_COOKIE_FIELDS} | {"next": sanitize_redirect_path(next)})
    response.set_cookie(_get_flow_cookie_name(), cookie_value, FLOW_TIMEOUT_SECONDS, httponly=True)
    return response


def read_flow_cookie(request: Request, state: str = "") -> dict[str, str]:
    """Return the flow's state, nonce and code verifier; raise `ForbiddenError` unless its state equals `state`."""
    flow = dict(parse_qsl(request.cookies.get(_get_flow_cookie_name(), "")))
    if not all(name in flow for name in FLOW_COOKIE_FIELDS) or flow["state"] != state:
        raise ForbiddenError(
            f"This sign-in did not start in this browser, or took over {FLOW_TIMEOUT_SECONDS // 60} minutes. "
            "Start it again.",
            reason="oidc-state-mismatch",
        )
    return flow


OidcFlow = Annotated[dict[str, str], Depends(read_flow_cookie)]


async def fetch_verified_claims(flow: OidcFlow, code: str = "") -> dict[str, Any]:
    """Exchange the authorization `code` for an ID token, verify it and return its claims."""
    client = _get_oidc_client()
    if not code:
        raise ForbiddenError(
            "Your organisation did not sign you in: its response has no authorization code.", reason="oidc-denied"
        )
    with _translate_provider_errors():
        token = await client.fetch_access_token(
            build_public_url(CALLBACK_PATH), code=code, code_verifier=flow["code_verifier"]
        )
        expected_claims = {"iss": get_settings().oidc_issuer, "aud": get_settings().oidc_client_id}
        claims_options = {name: {"essential": True, "value": value} for name, value in expected_claims.items()}
        claims = token["userinfo"] = await client.parse_id_token(token, flow["nonce"], claims_options)
        if claims is None:
            raise ValueError("the token response has no id_token")
        # Some providers return the email only from the userinfo endpoint.
        return dict(claims) if "email" in claims else {**await client.userinfo(token=token), "iss": claims["iss"]}


@router.get(CALLBACK_PATH)
def complete_oidc_flow(
    request: Request, db: Db, flow: OidcFlow, claims: Annotated[dict[str, Any], Depends(fetch_verified_claims)]
) -> Response:
    response = complete_sign_in(request, db, _resolve_user(db, claims), "single sign-on", flow.get("next", "/"))
    response.delete_cookie(_get_flow_cookie_name())
    return response


def _resolve_user(session: Session, claims: dict[str, Any]) -> User:
    """Match by email on the first sign-in, and afterwards by issuer and subject, which are never reassigned."""
    subject, email = json.dumps([claims["iss"], claims["sub"]]), str(claims.get("email", ""))
    user = session.scalar(select(User).filter_by(oidc_subject=subject))
    if user is None:
        if claims.get("email_verified", get_settings().oidc_trust_email) not in (True, "true"):
            raise ForbiddenError(
                f"Your organisation's sign-in has not verified your email address ({email}). Ask an administrator.",
                reason="oidc-email-unverified",
            )
        user = find_user(session, email)
        if user and user.oidc_subject and json.loads(user.oidc_subject)[0] == claims["iss"]:
            user = None
    if user is None or user.disabled:
        raise ForbiddenError(
            f"You ({email}) have no account here. Ask a survey's manager or an administrator to invite you.",
            reason="oidc-account-not-found",
        )
    if not user.has_credentials:
        # Revokes the pending invitation link, whose holder could otherwise set a password.
        revoke_all_sessions(session, user)
    user.oidc_subject = subject
    return user


def _get_flow_cookie_name() -> str:
    return f"{get_session_cookie_name()}_oidc"


def _get_oidc_client() -> Any:
    issuer, client_secret = get_settings().oidc_issuer, get_settings().oidc_client_secret
    if issuer is None:
        raise NotFoundError(
            "This installation has no single sign-on: FIELDCAST_OIDC_ISSUER is not set.", reason="oidc-not-configured"
        )
    return _create_oidc_client(
        issuer, get_settings().oidc_client_id, client_secret.get_secret_value() if client_secret else None
    )


@cache
def _create_oidc_client(issuer: str, client_id: str | None, client_secret: str | None) -> Any:
    from authlib.integrations.starlette_client import OAuth

    return OAuth().register(
        "provider",
        client_id=client_id,
        client_secret=client_secret,
        server_metadata_url=f"{issuer.rstrip('/')}/.well-known/openid-configuration",
        client_kwargs={"scope": "openid email", "code_challenge_method": "S256", "timeout": 10},
    )


@contextmanager
def _translate_provider_errors() -> Iterator[None]:
    from authlib.common.errors import AuthlibBaseError
    from httpx2 import HTTPError

    try:
        yield
    except (AuthlibBaseError, HTTPError, ValueError, KeyError) as error:
        logger.exception("single sign-on failed", extra={"fields": {"code": getattr(error, "error", None)}})
        raise ForbiddenError(
            "Single sign-on failed. Try again; if it fails again, the server's log says why.", reason="oidc-failed"
        ) from None
