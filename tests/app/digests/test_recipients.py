from fieldcast.app.core.database import begin_transaction
from fieldcast.app.digests.recipients import add_recipient, build_recipient_response, list_recipients
from fieldcast.app.surveys.service import get_survey
from tests.support.accounts import get_user_id
from tests.support.web import run_cli


def test_recipient_has_no_access_after_account_is_created_and_deleted(sqlite, create_users):
    administrator = create_users("study").administrator
    with begin_transaction() as session:
        add_recipient(session, get_survey(session, "study"), "brief@example.org")
    run_cli("user", "add", "brief@example.org")
    administrator.post(f"/administration/accounts/{get_user_id('brief@example.org')}/delete")
    with begin_transaction() as session:
        survey = get_survey(session, "study")
        assert [
            build_recipient_response(session, survey, recipient).state for recipient in list_recipients(session, survey)
        ] == ["no_access"]
