from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from sqlalchemy import delete

from fieldcast.app.accounts.roles import grant_role
from fieldcast.app.accounts.tables import Membership, User
from fieldcast.app.accounts.users import get_user
from fieldcast.app.core.database import begin_transaction, utc_now
from fieldcast.app.digests.delivery import enqueue_weekly_digests
from fieldcast.app.digests.schedule import enqueue_due_digest_jobs
from fieldcast.app.jobs.queue import enqueue_job, find_latest_job
from fieldcast.app.surveys.service import get_survey, mark_survey_changed
from tests.app.digests.helpers import (
    API_URL,
    add_recipients,
    enqueue_digests,
    extract_body_texts,
    make_digest_due,
    send_digests,
)
from tests.support.web import FIELDCAST_EXECUTABLE, run_process, run_queued_jobs, wait_until


@pytest.mark.parametrize("is_already_queued", [False, True])
@pytest.mark.parametrize("removal", ["role", "disabled", "account", "list"])
def test_recipient_without_access_gets_no_new_or_pending_digest(users, smtp_server, removal, is_already_queued):
    add_recipients(users, "manager", "viewer")
    if is_already_queued:
        enqueue_digests()
    with begin_transaction() as session:
        viewer = get_user(session, "viewer@example.org")
        viewer.disabled = removal == "disabled"
        if removal == "role":
            session.execute(delete(Membership).filter_by(user_id=viewer.id))
        if removal == "account":
            session.execute(delete(User).filter_by(id=viewer.id))
    if removal == "list":
        users.manager.delete(f"{API_URL}/recipients/{users.manager.get(API_URL + '/recipients').json()[1]['id']}")
    assert list(send_digests(smtp_server)) == ["manager"]


def test_pending_digest_is_withdrawn_after_demotion(users, smtp_server):
    add_recipients(users, "manager")
    enqueue_digests()
    with begin_transaction() as session:
        grant_role(session, get_user(session, "manager@example.org").id, get_survey(session, "example"), "viewer")
    assert smtp_server.flush_outbox() == []
    assert [mail["state"] for mail in users.administrator.get(API_URL + "/log").json()["mails"]] == ["withdrawn"]


def test_concurrent_workers_enqueue_one_digest_per_recipient(users, smtp_server):
    def enqueue_in_transaction():
        with begin_transaction() as session:
            enqueue_weekly_digests(session, get_survey(session, "example"))

    add_recipients(users, "manager", "client")
    make_digest_due()
    with ThreadPoolExecutor(2) as pool:
        for future in [pool.submit(enqueue_in_transaction), pool.submit(enqueue_in_transaction)]:
            future.result()
    enqueue_due_digest_jobs()
    assert run_queued_jobs() == []
    enqueue_digests()
    assert sorted(message["To"] for message in smtp_server.flush_outbox()) == [
        "client@example.org",
        "manager@example.org",
    ]


def test_paused_schedule_sends_nothing(users, smtp_server):
    add_recipients(users, "manager")
    assert users.manager.put(API_URL + "/schedule", json={"enabled": False}).json()["next_at"] is None
    assert send_digests(smtp_server) == {}


def test_digest_waits_one_hour_for_refit_then_warns(example_survey, users, smtp_server):
    add_recipients(users, "manager")
    with begin_transaction() as session:
        survey = get_survey(session, "example")
        survey.stored_settings = survey.stored_settings | {"timezone": "UTC"}
        mark_survey_changed(session, survey)
    for minutes, expects_job in ((10, False), (70, True)):
        due_at = utc_now() - timedelta(minutes=minutes)
        users.manager.put(API_URL + "/schedule", json={"weekday": f"{due_at:%A}".lower(), "time": f"{due_at:%H:%M}"})
        make_digest_due()
        enqueue_due_digest_jobs()
        with begin_transaction() as session:
            assert (find_latest_job(session, "digest", example_survey.id) is not None) == expects_job
    with begin_transaction() as session:
        enqueue_weekly_digests(session, get_survey(session, "example"))
    assert all("no refit has brought" in text for text in extract_body_texts(smtp_server.flush_outbox()[0]))


def test_failed_digest_job_is_retried_after_one_hour(example_survey, users):
    add_recipients(users, "manager")
    make_digest_due()
    for age, state in ((timedelta(minutes=5), "failed"), (timedelta(minutes=65), "queued")):
        with begin_transaction() as session:
            job = enqueue_job(session, "digest", example_survey.id)
            job.state, job.created_at = "failed", utc_now() - age
        enqueue_due_digest_jobs()
        with begin_transaction() as session:
            assert find_latest_job(session, "digest", example_survey.id).state == state


@pytest.mark.long
def test_two_worker_processes_send_missed_digest_once(users, smtp_server, tmp_path):
    add_recipients(users, "manager", "viewer", "client")
    make_digest_due()
    with (
        run_process([FIELDCAST_EXECUTABLE, "worker"], tmp_path / "one.log"),
        run_process([FIELDCAST_EXECUTABLE, "worker"], tmp_path / "two.log"),
    ):
        wait_until(
            lambda: [entry["state"] for entry in users.manager.get(API_URL + "/log").json()["mails"]] == ["sent"] * 3,
            150,
        )
    assert sorted(message["To"] for message in smtp_server.flush_outbox()) == [
        f"{name}@example.org" for name in ("client", "manager", "viewer")
    ]
