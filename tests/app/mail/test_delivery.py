import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from sqlalchemy import event, select, update
from sqlalchemy.orm import selectinload, undefer_group

from fieldcast.app.core.database import begin_transaction, get_engine, utc_now
from fieldcast.app.core.errors import ConflictError, InvalidInputError
from fieldcast.app.digests.tasks import flush_outbox
from fieldcast.app.mail.addresses import normalize_email
from fieldcast.app.mail.outbox import enqueue_mail, requeue_mail
from fieldcast.app.mail.tables import Mail
from tests.support.databases import run_postgres, use_installation
from tests.support.errors import raises_reason
from tests.support.web import wait_until

SENDER_COMMAND = [sys.executable, "-c", "from fieldcast.app.digests.tasks import flush_outbox; flush_outbox()"]


def enqueue_test_mail(key="one", **overrides):
    with begin_transaction() as session:
        defaults = {"kind": "notice", "to": "manager@example.org", "subject": "Hello", "text": "A line."}
        return enqueue_mail(session, key=key, **defaults | overrides)


def load_mail(key="one"):
    with begin_transaction() as session:
        return session.scalar(select(Mail).filter_by(key=key).options(undefer_group("body"), selectinload(Mail.events)))


def update_all_mail(**values):
    with begin_transaction() as session:
        session.execute(update(Mail).values(**values))


def test_mail_is_sent_once_per_key_and_logged(database, smtp_server):
    assert enqueue_test_mail()
    assert not enqueue_test_mail(subject="Again")
    smtp_server.flush_outbox()
    assert not enqueue_test_mail()
    [message] = smtp_server.flush_outbox()
    assert (message["Subject"], message["To"]) == ("Hello", "manager@example.org")
    assert message["Message-ID"] == load_mail().message_id
    assert [(entry.state, "queued as 17" in entry.detail) for entry in load_mail().events] == [("sent", True)]


def test_rolled_back_mail_is_not_sent(database, smtp_server):
    with pytest.raises(ZeroDivisionError), begin_transaction() as session:
        enqueue_mail(session, key="one", kind="notice", to="manager@example.org", subject="Hello", text="A line.")
        raise ZeroDivisionError
    assert smtp_server.flush_outbox() == []


@pytest.mark.parametrize("security", ["tls", "plain"])
def test_implicit_tls_and_plain_connections_deliver(sqlite, smtp_server, security):
    smtp_server.start(security)
    smtp_server.configure(security=security)
    enqueue_test_mail()
    assert len(smtp_server.flush_outbox()) == 1


@pytest.mark.parametrize(
    ("server_options", "client_settings", "reason"),
    [
        ({}, {"ca_file": ""}, "certificate is not trusted"),
        ({"security": "tls"}, {"security": "tls", "ca_file": ""}, "certificate is not trusted"),
        ({"certificate_host": "elsewhere.example.org"}, {}, "certificate is not trusted"),
        ({"security": "plain"}, {}, "STARTTLS"),
        ({"security": "plain"}, {"security": "plain", "username": "fieldcast"}, "never sent unencrypted"),
        ({"password": "right"}, {"username": "fieldcast", "password": "wrong"}, "name and password"),
        ({"password": "right"}, {}, "530"),
        ({}, {"ca_file": "absent.pem"}, "does not exist"),
    ],
)
def test_insecure_or_unauthenticated_connection_defers_mail(
    sqlite, smtp_server, server_options, client_settings, reason
):
    smtp_server.start(**server_options)
    smtp_server.configure(**client_settings)
    enqueue_test_mail()
    assert smtp_server.flush_outbox() == []
    assert load_mail().state == "waiting"
    assert reason in load_mail().detail


def test_client_authenticates_and_uses_configured_sender(sqlite, smtp_server):
    smtp_server.start(password="right")
    smtp_server.configure(username="fieldcast", password="right", **{"from": '"Enquêtes, Nord" <field@example.org>'})
    enqueue_test_mail()
    [author] = smtp_server.flush_outbox()[0]["From"].addresses
    assert (author.display_name, author.addr_spec) == ("Enquêtes, Nord", "field@example.org")


def test_retries_back_off_until_server_recovers(database, smtp_server):
    smtp_server.stop()
    enqueue_test_mail(), enqueue_test_mail("two")
    delay_minutes = []
    for _ in range(7):
        update_all_mail(due_at=utc_now())
        flush_outbox()
        delay_minutes.append(round((load_mail("two").due_at - utc_now()) / timedelta(minutes=1)))
    assert delay_minutes == [1, 2, 4, 8, 16, 30, 30]
    smtp_server.start()
    assert smtp_server.flush_outbox() == []
    update_all_mail(due_at=utc_now())
    assert [message["Message-ID"] for message in smtp_server.flush_outbox()] == [
        load_mail().message_id,
        load_mail("two").message_id,
    ]


@pytest.mark.parametrize(
    ("smtp_command", "reply", "expected_state"),
    [
        ("RCPT", "550 no such user", "refused"),
        ("RCPT", "451 greylisted", "waiting"),
        ("DATA", "554 looks like spam", "refused"),
        ("DATA", "452 disk full", "waiting"),
        ("MAIL", "553 sender not allowed", "waiting"),
    ],
)
def test_reply_is_classified_as_permanent_or_transient(sqlite, smtp_server, smtp_command, reply, expected_state):
    smtp_server.reply_overrides[smtp_command] = reply
    enqueue_test_mail()
    flush_outbox()
    assert (load_mail().state, reply in load_mail().detail) == (expected_state, True)
    smtp_server.reply_overrides.clear()
    update_all_mail(due_at=utc_now())
    assert len(smtp_server.flush_outbox()) == (expected_state == "waiting")


def test_rejected_recipient_blocks_no_other_mail_and_is_retryable(sqlite, smtp_server):
    smtp_server.reply_overrides["gone@example.org"] = "550 no such user"
    enqueue_test_mail(to="gone@example.org"), enqueue_test_mail("two")
    smtp_server.flush_outbox()
    smtp_server.reply_overrides.clear()
    with begin_transaction() as session:
        requeue_mail(session, load_mail())
    smtp_server.flush_outbox()
    assert smtp_server.envelope_recipients == [["manager@example.org"], ["gone@example.org"]]
    with raises_reason(ConflictError, "mail-not-retryable"), begin_transaction() as session:
        requeue_mail(session, load_mail())


def test_concurrent_threads_send_each_mail_once(database, smtp_server):
    addresses = [f"person{index:02}@example.org" for index in range(30)]
    for address in addresses:
        enqueue_test_mail(address, to=address)
    with ThreadPoolExecutor(3) as pool:
        for future in [pool.submit(flush_outbox) for _ in range(3)]:
            future.result()
    assert sorted(message["To"] for message in smtp_server.messages) == addresses


def test_sender_with_expired_lease_does_not_send(database, smtp_server):
    smtp_server.pause_at = "RCPT"
    enqueue_test_mail()
    with ThreadPoolExecutor(1) as pool:
        stalled_sender = pool.submit(flush_outbox)
        assert smtp_server.paused_event.wait(5)
        assert smtp_server.flush_outbox() == []
        update_all_mail(due_at=utc_now())
        assert len(smtp_server.flush_outbox()) == 1
        smtp_server.resume_event.set()
        stalled_sender.result()
    assert len(smtp_server.messages) == 1


@pytest.mark.parametrize("final_state", ["sent", "refused", "expired"])
def test_secret_body_is_erased_in_every_final_state(database, smtp_server, final_state):
    enqueue_test_mail(is_secret=True, text="Open /reset/s3cret", html="<p>Open /reset/s3cret</p>")
    if final_state == "refused":
        smtp_server.reply_overrides["RCPT"] = "550 no such user"
    if final_state == "expired":
        update_all_mail(expires_at=utc_now())
    assert [b"s3cret" in raw for raw in smtp_server.flush_outbox() and smtp_server.raw_messages] == [True] * (
        final_state == "sent"
    )
    assert (load_mail().state, load_mail().text, load_mail().html) == (final_state, None, None)


def test_only_non_secret_mail_is_kept_without_smtp(sqlite):
    enqueue_test_mail(), enqueue_test_mail("two", is_secret=True)
    flush_outbox()
    assert (load_mail().state, load_mail().text, load_mail().attempts) == ("waiting", "A line.", 0)
    assert (load_mail("two").state, load_mail("two").text) == ("withdrawn", None)


def test_mail_is_purged_after_180_days(database, smtp_server):
    enqueue_test_mail()
    flush_outbox()
    update_all_mail(created_at=utc_now() - timedelta(days=179))
    flush_outbox()
    assert load_mail()
    update_all_mail(created_at=utc_now() - timedelta(days=181))
    flush_outbox()
    assert load_mail() is None


@pytest.mark.parametrize(
    "subject",
    [
        "Q1\r\nBcc: other@example.org",
        "=?utf-8?q?Q1=0D=0ABcc:_other@example.org?=",
        "Enquête 調査 \u2028 " * 12,
        "x" * 1200,
    ],
)
def test_user_text_cannot_inject_headers_or_commands(sqlite, smtp_server, subject):
    text = "First\n.\nMAIL FROM:<other@example.org>\nÉté " + "long" * 400 + "\n"
    enqueue_test_mail(subject=subject, text=text)
    [message] = smtp_server.flush_outbox()
    assert message["Subject"] == " ".join(subject.split())
    assert "Bcc" not in message
    assert message.get_content().replace("\r\n", "\n") == text
    assert smtp_server.raw_messages[0].isascii()
    assert max(map(len, smtp_server.raw_messages[0].splitlines())) < 998


def test_long_unsubscribe_url_is_not_encoded(sqlite, smtp_server):
    link = "https://fieldcast.example.org/unsubscribe/" + "t" * 80
    enqueue_test_mail(unsubscribe_url=link)
    smtp_server.flush_outbox()
    assert (
        f"List-Unsubscribe: <{link}>\r\nList-Unsubscribe-Post: List-Unsubscribe=One-Click".encode()
        in smtp_server.raw_messages[0]
    )


def test_normalize_email_lowercases_and_encodes_domain():
    assert normalize_email(" O'Neil+Field@Example.ORG ") == "o'neil+field@example.org"
    assert normalize_email("team@straße.example") == "team@xn--strae-oqa.example"


@pytest.mark.parametrize(
    "address",
    ["root@localhost", "a@corp.local", "a@mail.test", "a@10.0.0.1", "a--b@eu--west.example", "x" * 70 + "@b.org"],
)
def test_normalize_email_accepts_intranet_addresses(address):
    assert normalize_email(address) == address


@pytest.mark.parametrize(
    "text",
    [
        "",
        "name",
        "a@",
        "a b@example.org",
        "a@example.org\r\nBcc: b@example.org",
        "a@b@c",
        "A <a@b.org>",
        "a@--b.org",
        "é@b.org",
        "=?utf-8?q?a?=@b.org",
    ],
)
def test_normalize_email_rejects_invalid_address(text):
    with raises_reason(InvalidInputError, "invalid-email"):
        normalize_email(text)


@pytest.mark.long
@pytest.mark.parametrize(("step", "expected_count"), [("RCPT", 1), ("DATA", 1), ("ACCEPTED", 2)])
def test_mail_is_delivered_after_sender_is_killed(database, smtp_server, step, expected_count):
    """A sender killed between DATA and the reply causes a duplicate, which has the same Message-ID."""
    smtp_server.configure(timeout=1)
    smtp_server.pause_at = step
    enqueue_test_mail()
    with subprocess.Popen(SENDER_COMMAND) as sender:
        assert smtp_server.paused_event.wait(60)
        sender.kill()
    assert load_mail().state == "sending"
    wait_until(lambda: smtp_server.flush_outbox() and load_mail().state == "sent", 30)
    assert [message["Message-ID"] for message in smtp_server.messages] == [load_mail().message_id] * expected_count
    assert load_mail().events[0].detail == "A worker stopped while sending."


@pytest.mark.long
def test_concurrent_processes_send_each_mail_once(database, smtp_server):
    for index in range(200):
        enqueue_test_mail(str(index))
    smtp_server.configure(timeout=60)
    smtp_server.pause_at = "DATA"
    with subprocess.Popen(SENDER_COMMAND) as first, subprocess.Popen(SENDER_COMMAND) as second:
        # One process is paused at its first mail until the other has sent one, which guarantees overlap.
        wait_until(lambda: smtp_server.messages, 50)
        smtp_server.resume_event.set()
    assert (first.returncode, second.returncode) == (0, 0)
    assert len(smtp_server.messages) == len({message["Message-ID"] for message in smtp_server.messages}) == 200


@pytest.mark.long
def test_delivery_during_database_restart_is_recorded_once(tmp_path, request):
    with run_postgres() as postgres, use_installation(tmp_path, postgres.create_database()):
        smtp_server = request.getfixturevalue("smtp_server")
        smtp_server.configure(timeout=30)
        smtp_server.pause_at = "ACCEPTED"
        enqueue_test_mail()
        with ThreadPoolExecutor(1) as pool:
            sender = pool.submit(flush_outbox)
            assert smtp_server.paused_event.wait(10)
            postgres.stop()
            database_errors = []
            event.listen(get_engine(), "handle_error", database_errors.append)
            smtp_server.resume_event.set()
            wait_until(lambda: any(not error.is_pre_ping for error in database_errors))
            postgres.start()
            sender.result()
        assert (load_mail().state, len(smtp_server.flush_outbox())) == ("sent", 1)
