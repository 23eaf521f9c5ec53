import pytest

from fieldcast.app.accounts.roles import build_actor, find_access_by_email, list_accessible_surveys, list_members
from fieldcast.app.accounts.users import get_user
from fieldcast.app.core.database import begin_transaction
from fieldcast.app.surveys.service import get_or_create_survey, get_survey
from tests.support.accounts import PASSWORD, extract_welcome_path, get_user_id, is_signed_in, read_audit_log
from tests.support.errors import get_error_reason
from tests.support.web import create_client

MEMBERS_URL = "/surveys/study/people"


def find_role(email):
    with begin_transaction() as session:
        access = find_access_by_email(session, email, get_survey(session, "study"))
        return access and (access.role, access.team)


def test_user_lists_only_accessible_surveys(database, create_users):
    create_users("study")
    with begin_transaction() as session:
        get_or_create_survey(session, "other")
        surveys_by_role = {
            role: [
                (access.survey.name, access.role)
                for access in list_accessible_surveys(session, build_actor(get_user(session, f"{role}@example.org")))
            ]
            for role in ("administrator", "supervisor", "outsider")
        }
        assert [access.role for access in list_members(session, get_survey(session, "study"))] == [
            "manager",
            "supervisor",
            "viewer",
        ]
    assert surveys_by_role == {
        "administrator": [("other", "manager"), ("study", "manager")],
        "supervisor": [("study", "supervisor")],
        "outsider": [],
    }


def test_non_member_gets_same_404_for_existing_and_missing_survey(users):
    existing_response, missing_response = (users.outsider.get(f"/surveys/{name}/people") for name in ("study", "other"))
    assert (existing_response.status_code, existing_response.text.replace("study", "other")) == (
        404,
        missing_response.text,
    )


def test_invited_user_gets_assigned_role(users, smtp_server):
    response = users.manager.post(MEMBERS_URL, data={"email": "New@example.org", "role": "supervisor", "team": "South"})
    [mail] = smtp_server.flush_outbox()
    assert "/welcome/" not in response.text
    invitee = create_client()
    link = extract_welcome_path(mail.get_body(["plain"]).get_content())
    invitee.post(link, data={"email": "chosen@example.org", "password": PASSWORD}, follow_redirects=False)
    assert "Supervisor of team South" in invitee.get("/account").text
    assert find_role("new@example.org") == ("supervisor", "South")


def test_invitation_link_without_smtp_is_shown_only_to_administrator(users):
    form = {"email": "new@example.org", "role": "viewer"}
    response = users.manager.post(MEMBERS_URL, data=form)
    assert ("ask an administrator" in response.text, "/welcome/" in response.text) == (True, False)
    welcome_path = extract_welcome_path(
        users.administrator.post(f"/administration/accounts/{get_user_id('new@example.org')}/link").text
    )
    assert "new@example.org" in create_client().get(welcome_path).text
    assert extract_welcome_path(users.administrator.post(MEMBERS_URL, data=form | {"email": "second@example.org"}).text)


def test_role_change_applies_on_next_request(users):
    users.manager.post(MEMBERS_URL, data={"email": "viewer@example.org", "role": "manager", "team": "ignored"})
    assert (find_role("viewer@example.org"), users.viewer.get(MEMBERS_URL).status_code) == (("manager", None), 200)
    users.manager.post(f"{MEMBERS_URL}/{get_user_id('viewer@example.org')}/remove")
    assert users.viewer.get(MEMBERS_URL).status_code == 404
    assert read_audit_log() == [
        ("manager@example.org", "study", "Give role", "viewer@example.org: manager"),
        ("manager@example.org", "study", "Remove role", "viewer@example.org"),
    ]


@pytest.mark.parametrize(
    ("form", "status_code", "reason"),
    [
        ({"email": "new@example.org", "role": "supervisor", "team": " "}, 422, "invalid-team"),
        ({"email": "new@example.org", "role": "administrator"}, 422, "invalid-fields"),
        ({"email": "new@example.org\nBcc: other@example.org", "role": "viewer"}, 422, "invalid-email"),
        ({"email": "manager@example.org", "role": "viewer"}, 409, "own-role"),
    ],
)
def test_invalid_role_assignment_changes_nothing(users, form, status_code, reason):
    response = users.manager.post(MEMBERS_URL, data=form)
    assert (response.status_code, get_error_reason(response)) == (status_code, reason)
    assert (read_audit_log(), "new@" in users.administrator.get("/administration").text) == ([], False)
    assert find_role("manager@example.org") == ("manager", None)


@pytest.mark.parametrize(("action", "form"), [("", {"disabled": "true"}), ("/delete", {})])
def test_disabled_or_deleted_account_loses_sessions_tokens_and_role(users, action, form):
    users.administrator.post(f"/administration/accounts/{get_user_id('manager@example.org')}{action}", data=form)
    assert not is_signed_in(users.manager)
    assert users.manager.get("/api/v1/metrics").status_code == 401
    assert find_role("manager@example.org") is None


@pytest.mark.parametrize("action", ["", "/delete"])
def test_administrator_cannot_demote_or_delete_self(users, action):
    path = f"/administration/accounts/{get_user_id('administrator@example.org')}{action}"
    assert get_error_reason(users.administrator.post(path)) == "own-account"


def test_audit_log_records_downloads_and_is_scoped_to_survey(users, create_users):
    users.administrator.post("/administration/accounts", data={"email": "new@example.org", "is_administrator": "true"})
    users.manager.get(f"{MEMBERS_URL}/audit?download=audit-log.csv")
    assert read_audit_log() == [
        ("administrator@example.org", None, "Create account", "new@example.org: administrator"),
        ("manager@example.org", "study", "Download", "audit-log.csv"),
    ]
    assert "new@example.org" not in users.manager.get(f"{MEMBERS_URL}/audit").text
    csv_lines = users.administrator.get("/administration/audit?search=NEW@&download=audit-log.csv").text.splitlines()
    assert [line.split(",")[3] for line in csv_lines] == ["action", "Create account"]
