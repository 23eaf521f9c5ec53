import pytest

from fieldcast.app.core.errors import InvalidInputError
from fieldcast.app.core.settings import get_settings
from fieldcast.app.core.urls import build_public_url
from tests.support.accounts import is_signed_in, set_test_password, sign_in
from tests.support.errors import raises_reason
from tests.support.web import create_client

PUBLIC_URL = "https://fieldcast.example.org"


@pytest.mark.parametrize(
    ("headers", "is_accepted"),
    [
        ({"Sec-Fetch-Site": "same-origin"}, True),
        ({"Origin": "http://localhost"}, True),
        ({}, True),
        ({"Sec-Fetch-Site": "cross-site"}, False),
        ({"Sec-Fetch-Site": "same-site", "Origin": "http://localhost:9000"}, False),
        ({"Origin": "http://localhost:9000"}, False),
        ({"Origin": "http://localhost.example.org"}, False),
        ({"Origin": "null"}, False),
    ],
)
def test_cross_site_post_is_rejected(users, headers, is_accepted):
    response = users.viewer.post("/sign-out", headers=headers, follow_redirects=False)
    assert (response.status_code, is_signed_in(users.viewer)) == ((303, False) if is_accepted else (403, True))


def test_unknown_host_header_is_rejected(sqlite, override_settings):
    override_settings(base_url=PUBLIC_URL, allowed_hosts="web, Inside.example.org")
    allowed_hosts = [
        "localhost:8000",
        "127.0.0.1",
        "[::1]:80",
        "Fieldcast.example.org",
        "web:8000",
        "inside.example.org",
    ]
    unknown_hosts = ["example.org", "fieldcast.example.org.example.com", "127.0.0.1.example.com", "[", ""]
    statuses = [
        create_client().get("/healthz", headers={"Host": host}).status_code for host in allowed_hosts + unknown_hosts
    ]
    assert statuses == [200] * len(allowed_hosts) + [400] * len(unknown_hosts)


def test_cookie_and_token_are_not_interchangeable(users):
    token = users.administrator.headers["Authorization"].split()[1]
    assert create_client(session_secret=users.administrator.session_secret).get("/api/v1/metrics").status_code == 401
    assert not is_signed_in(create_client(token=token))
    assert not is_signed_in(create_client(session_secret=token))


def test_https_base_url_sets_secure_cookies_and_public_links(sqlite, override_settings):
    override_settings(base_url=f"{PUBLIC_URL}/")
    set_test_password("viewer@example.org")
    client, response = sign_in("viewer@example.org")
    cookie = response.headers["Set-Cookie"]
    assert cookie.startswith("__Host-")
    assert {"HttpOnly", "Secure", "SameSite=lax", "Path=/"} <= set(cookie.split("; "))
    assert "max-age" in response.headers["Strict-Transport-Security"]
    proxied_response = client.get("http://fieldcast.example.org/sign-in/", follow_redirects=False)
    assert proxied_response.headers["Location"] == build_public_url("/sign-in") == f"{PUBLIC_URL}/sign-in"
    assert client.post("/sign-out", headers={"Origin": PUBLIC_URL, "Host": "localhost"}).status_code == 200


def test_base_url_with_path_is_rejected(sqlite, override_settings):
    override_settings(base_url=f"{PUBLIC_URL}/fieldcast")
    with raises_reason(InvalidInputError, "invalid-fields") as error:
        get_settings()
    assert [field_error["field"] for field_error in error.value.errors] == ["FIELDCAST_BASE_URL"]


@pytest.mark.parametrize("path", ["/account", "/missing", "/api/v1/metrics", "/docs"])
def test_responses_have_security_headers(users, path):
    headers = users.viewer.get(path).headers
    policy = headers["Content-Security-Policy"]
    assert ("script-src 'self';" in policy, "frame-ancestors 'none'" in policy, "unsafe" in policy) == (
        True,
        True,
        False,
    )
    assert (headers["Cache-Control"], headers["X-Content-Type-Options"]) == ("no-store", "nosniff")


def test_anonymous_upload_is_rejected_before_body_is_read(users):
    body_reads = []

    def generate_body():
        body_reads.append(True)
        yield b"x"

    assert users.anonymous.post("/api/v1/surveys/study/imports", content=generate_body()).status_code == 401
    assert body_reads == []
