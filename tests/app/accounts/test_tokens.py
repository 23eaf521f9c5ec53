import re
import subprocess

import pytest
from sqlalchemy import update

from fieldcast.app.accounts.roles import list_accessible_surveys
from fieldcast.app.accounts.tables import ApiToken
from fieldcast.app.accounts.tokens import authenticate_token
from fieldcast.app.core.database import begin_transaction, utc_now
from fieldcast.app.core.errors import InvalidInputError
from fieldcast.app.surveys.service import get_or_create_survey
from tests.support.accounts import get_user_id, read_audit_log
from tests.support.errors import raises_reason
from tests.support.web import FIELDCAST_EXECUTABLE, create_client, run_cli

WAVES_UPLOAD = {"file": ("waves.csv", "wave,start_date,weeks\nW1,2026-01-05,12\n")}


def create_cli_token_client(*options):
    return create_client(token=run_cli("token", "create", "script", *options).stdout.strip())


def create_personal_token(client, **form):
    return re.search(r'id="new-token">(\S+)<', client.post("/account/tokens", data={"name": "mine", **form}).text)[1]


def upload_waves(client, survey):
    return client.post(f"/api/v1/surveys/{survey}/imports", files=WAVES_UPLOAD).status_code


def list_token_roles(token):
    with begin_transaction() as session:
        return [
            (access.survey.name, access.role, access.team)
            for access in list_accessible_surveys(session, authenticate_token(session, token))
        ]


def test_token_create_prints_only_token_that_can_create_survey(sqlite):
    result = subprocess.run(
        [FIELDCAST_EXECUTABLE, "token", "create", "script"], capture_output=True, text=True, check=True
    )
    assert (re.fullmatch(r"fieldcast_[\w-]{43}\n", result.stdout) is not None, result.stderr) == (True, "")
    assert upload_waves(create_client(token=result.stdout.strip()), "new") == 202
    assert [entry[:2] for entry in read_audit_log()] == [("command line", None), ("token script", "new")]


@pytest.mark.parametrize(
    ("scope", "read_status", "import_status", "metrics_status"),
    [
        ("manage", 200, 202, 200),
        ("read", 200, 403, 200),
        ("view", 200, 403, 403),
        ("import", 403, 202, 403),
        ("metrics", 403, 403, 200),
    ],
)
def test_scope_restricts_token(users, scope, read_status, import_status, metrics_status):
    client = create_cli_token_client("--scope", scope)
    status_codes = (
        client.get("/api/v1/surveys").status_code,
        upload_waves(client, "study"),
        client.get("/api/v1/metrics").status_code,
    )
    assert status_codes == (read_status, import_status, metrics_status)


def test_survey_token_cannot_access_or_create_other_surveys(users):
    with begin_transaction() as session:
        get_or_create_survey(session, "other")
    client = create_cli_token_client("--survey", "study")
    assert [upload_waves(client, name) for name in ("study", "other", "new")] == [202, 404, 404]
    assert client.get("/api/v1/metrics").status_code == 403


def test_survey_creator_manages_only_created_surveys(users):
    assert upload_waves(users.outsider, "theirs") == 404
    users.administrator.post(
        f"/administration/accounts/{get_user_id('outsider@example.org')}", data={"may_create_surveys": "true"}
    )
    assert [upload_waves(users.outsider, name) for name in ("theirs", "study")] == [202, 404]
    assert list_token_roles(create_personal_token(users.outsider)) == [("theirs", "manager", None)]


def test_personal_token_follows_current_role(users):
    manage_token, view_token = (create_personal_token(users.manager, scope=scope) for scope in ("manage", "view"))
    assert list_token_roles(manage_token) + list_token_roles(view_token) == [
        ("study", "manager", None),
        ("study", "viewer", None),
    ]
    demotion = {"email": "manager@example.org", "role": "supervisor", "team": "South"}
    users.administrator.post("/surveys/study/people", data=demotion)
    assert list_token_roles(manage_token) == list_token_roles(view_token) == [("study", "supervisor", "South")]


def test_expired_or_revoked_token_is_rejected(database):
    revoked_client = create_cli_token_client()
    assert revoked_client.get("/api/v1/metrics").status_code == 200
    assert "script" in run_cli("token", "list").stdout
    run_cli("token", "revoke", "script")
    expired_client = create_cli_token_client()
    with begin_transaction() as session:
        session.execute(update(ApiToken).values(expires_at=utc_now()))
    assert [client.get("/api/v1/metrics").status_code for client in (revoked_client, expired_client)] == [401, 401]


def test_revoke_rejects_ambiguous_token_name(sqlite):
    create_cli_token_client(), create_cli_token_client()
    with raises_reason(InvalidInputError, "ambiguous-token") as error:
        run_cli("token", "revoke", "script")
    assert "2 tokens" in error.value.detail


def test_revoke_requires_owner_or_administrator(users):
    revoke_path = re.search(r"/account/tokens/\d+/revoke", users.viewer.get("/account").text)[0]
    assert [client.post(revoke_path).status_code for client in (users.manager, users.administrator)] == [404, 200]
    assert users.viewer.get("/api/v1/metrics").status_code == 401
