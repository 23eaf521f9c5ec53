from threading import Thread

import httpx2
import pytest
from joserfc.jwk import RSAKey

from tests.app.accounts.oidc_provider import CLIENT_ID, CLIENT_SECRET, SIGNING_KEY, OidcProvider
from tests.support.accounts import get_user_id, is_signed_in
from tests.support.errors import get_error_reason
from tests.support.web import create_client, find_free_port


@pytest.fixture(scope="module")
def oidc_provider():
    with OidcProvider() as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def start_flow(users, override_settings, oidc_provider):
    """Factory that starts a flow and authorises `subject`; it returns the client and the callback URL."""
    override_settings(base_url="http://localhost", oidc_issuer=oidc_provider.issuer)
    override_settings(oidc_client_id=CLIENT_ID, oidc_client_secret=CLIENT_SECRET)

    def authorize_subject(subject, key=SIGNING_KEY, userinfo=None, **claims):
        client = create_client()
        authorization_url = client.get("/sign-in/oidc?next=/account", follow_redirects=False).headers["Location"]
        return client, oidc_provider.authorize(authorization_url, {"sub": subject} | claims, key, userinfo)

    return authorize_subject


def sign_in_with_oidc(start_flow, subject, email="viewer@example.org", **claims):
    client, callback_url = start_flow(subject, email=email, **claims)
    return client.get(callback_url)


def assert_forbidden(response, reason):
    assert (response.status_code, get_error_reason(response)) == (403, reason)


def test_user_is_matched_by_email_then_by_subject(start_flow):
    assert "Sign in with your organisation" in create_client().get("/sign-in").text
    first_response = sign_in_with_oidc(start_flow, "v1", "Viewer@example.org", email_verified=True)
    changed_email_response = sign_in_with_oidc(start_flow, "v1", "manager@example.org", email_verified=True)
    for response in (first_response, changed_email_response):
        assert (response.url.path, "viewer@example.org" in response.text) == ("/account", True)


def test_reassigned_email_does_not_match_existing_account(start_flow):
    sign_in_with_oidc(start_flow, "leaver", email_verified=True)
    assert_forbidden(sign_in_with_oidc(start_flow, "successor", email_verified=True), "oidc-account-not-found")


def test_missing_or_disabled_account_is_rejected(start_flow, users):
    assert_forbidden(
        sign_in_with_oidc(start_flow, "x", "stranger@example.org", email_verified=True), "oidc-account-not-found"
    )
    users.administrator.post(f"/administration/accounts/{get_user_id('viewer@example.org')}", data={"disabled": "true"})
    assert_forbidden(sign_in_with_oidc(start_flow, "v1", email_verified=True), "oidc-account-not-found")


def test_email_must_be_verified_or_trusted(start_flow, override_settings):
    assert_forbidden(sign_in_with_oidc(start_flow, "silent"), "oidc-email-unverified")
    override_settings(oidc_trust_email="true")
    assert_forbidden(sign_in_with_oidc(start_flow, "unverified", email_verified=False), "oidc-email-unverified")
    assert sign_in_with_oidc(start_flow, "silent").status_code == 200


def test_callback_is_bound_to_initiating_browser(start_flow):
    _, callback_url = start_flow("v1", email="viewer@example.org", email_verified=True)
    other_client, other_callback_url = start_flow("m1", email="manager@example.org", email_verified=True)
    assert_forbidden(create_client().get(callback_url), "oidc-state-mismatch")
    assert_forbidden(other_client.get(callback_url), "oidc-state-mismatch")
    # Even with this browser's state, the other flow's code fails the PKCE check.
    swapped_state_url = httpx2.URL(callback_url).copy_set_param("state", httpx2.URL(other_callback_url).params["state"])
    assert_forbidden(other_client.get(str(swapped_state_url)), "oidc-failed")
    assert not is_signed_in(other_client)


@pytest.mark.parametrize(
    "invalid_claim", [{"aud": "another"}, {"iss": "http://127.0.0.1"}, {"nonce": "old"}, {"exp": 1}]
)
def test_id_token_with_invalid_claim_is_rejected(start_flow, invalid_claim):
    assert_forbidden(sign_in_with_oidc(start_flow, "v1", email_verified=True, **invalid_claim), "oidc-failed")


def test_id_token_with_wrong_signature_is_rejected(start_flow):
    assert_forbidden(
        sign_in_with_oidc(start_flow, "v1", email_verified=True, key=RSAKey.generate_key(2048)), "oidc-failed"
    )


@pytest.mark.parametrize(("subject", "status"), [("v1", 200), ("someone else", 403)])
def test_missing_email_is_fetched_from_userinfo(start_flow, subject, status):
    client, callback_url = start_flow(
        "v1", userinfo={"sub": subject, "email": "viewer@example.org", "email_verified": True}
    )
    assert client.get(callback_url).status_code == status


def test_unreachable_provider_shows_error_page(sqlite, override_settings):
    override_settings(oidc_issuer=f"http://127.0.0.1:{find_free_port()}", oidc_client_id="fieldcast")
    assert get_error_reason(create_client().get("/sign-in/oidc")) == "oidc-failed"


def test_oidc_only_user_gets_no_password_reset(start_flow, smtp_server):
    sign_in_with_oidc(start_flow, "v1", email_verified=True)
    create_client().post("/forgot-password", data={"email": "viewer@example.org"})
    assert smtp_server.flush_outbox() == []
