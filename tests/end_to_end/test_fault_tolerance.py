"""Fault injection in one installation with Postgres and two workers, while weekly data are uploaded."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from threading import Event

import httpx2
import pytest
from sqlalchemy import func, select, text, update

from fieldcast.app.core.database import begin_transaction, utc_now
from fieldcast.app.jobs.queue import trigger_scheduled_task
from fieldcast.app.jobs.tables import Job
from fieldcast.app.mail.outbox import enqueue_mail
from fieldcast.app.mail.tables import Mail
from fieldcast.app.records.row_counts import count_rows
from fieldcast.app.runs.queries import is_refit_current
from fieldcast.app.runs.tables import RunArtifact
from fieldcast.app.surveys.service import get_survey
from fieldcast.models.simulation import Design, simulate
from tests.support.cluster import Cluster, list_active_jobs, upload_tables
from tests.support.databases import run_postgres, use_installation
from tests.support.example_survey import import_and_refit_simulation
from tests.support.smtp import SmtpServer
from tests.support.web import create_client, run_cli, wait_until

pytestmark = pytest.mark.long
SURVEY, FIRST_WEEK = "study", 2
TAKEOVER_SECONDS = 4
FORECAST_URL = f"/surveys/{SURVEY}/waves/Q2/forecast"


class SurveyCluster(Cluster):
    """A cluster with an active survey, and a client that polls its forecast throughout."""

    def __init__(self, directory, postgres, smtp):
        super().__init__(directory)
        self.postgres, self.smtp, self.week, self.forecast_responses = postgres, smtp, FIRST_WEEK, []
        self.simulation = simulate(Design(waves=2, interviewers=5, cases=400), seed=3)
        import_and_refit_simulation(self.simulation, self.week, directory / "files", SURVEY)

    def poll_forecast(self, stop_event):
        while not stop_event.wait(0.2):
            with suppress(httpx2.TransportError):
                self.forecast_responses.append(self.api.get(FORECAST_URL))

    def upload_week(self, week, client=None):
        self.simulation.write(self.directory / "files", week)
        return upload_tables(client or self.api, SURVEY, self.directory / "files")

    def upload_next_week(self, client=None):
        self.week += 1
        assert self.upload_week(self.week, client).status_code == 202

    def wait_for_running_refit(self):
        return wait_until(lambda: [job for job in list_active_jobs("refit") if job.progress > 0])[0]

    def assert_consistent(self):
        """Wait for all refits, then assert that every acknowledged row is stored and no run was ever partial."""
        wait_until(lambda: not list_active_jobs("refit", "import"), 180)
        tables = self.simulation.tables(self.week)
        with begin_transaction() as session:
            survey = get_survey(session, SURVEY)
            counts = count_rows(session, survey)
            assert (counts["calls"], counts["timesheets"]) == (len(tables["calls"]), len(tables["timesheets"]))
            assert is_refit_current(session, survey)
            # A slow backtest can be hit by three tests' faults in a row, which exhausts its attempts.
            failed_jobs = session.execute(select(Job.kind, Job.attempts).filter_by(state="failed"))
            assert set(map(tuple, failed_jobs)) <= {("backtest", 3)}
            assert (
                len(set(session.scalars(select(func.count()).select_from(RunArtifact).group_by(RunArtifact.run_id))))
                == 1
            )
        assert self.api.get(FORECAST_URL).json()["as_of_week"] == self.week
        assert {response.status_code for response in self.forecast_responses} <= {200, 503}
        weeks = [response.json()["as_of_week"] for response in self.forecast_responses if response.is_success]
        assert weeks == sorted(weeks) != []


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    directory, stop_event = tmp_path_factory.mktemp("faults"), Event()
    with (
        run_postgres(options="-c fsync=on") as postgres,
        use_installation(directory / "home", postgres.create_database()),
        pytest.MonkeyPatch.context() as monkeypatch,
    ):
        monkeypatch.setenv("FIELDCAST_TAKEOVER_SECONDS", str(TAKEOVER_SECONDS))
        smtp_server = SmtpServer(directory, monkeypatch)
        smtp_server.start()
        with SurveyCluster(directory, postgres, smtp_server) as cluster, ThreadPoolExecutor() as pool:
            cluster.start_web()
            polling_future = pool.submit(cluster.poll_forecast, stop_event)
            yield cluster
            stop_event.set()
            polling_future.result()
        smtp_server.stop()


@pytest.fixture(autouse=True)
def two_workers(cluster):
    while len(cluster.workers) < 2:
        cluster.start_worker()


@contextmanager
def block_table_writes(table):
    """Lock `table` against writes, and yield a function that waits until a writer is blocked."""
    blocked_count_query = text(
        "SELECT count(*) FROM pg_locks WHERE NOT granted AND relation = CAST(:table AS regclass)"
    )
    with begin_transaction() as session:
        session.execute(text(f"LOCK TABLE {table} IN SHARE MODE"))
        yield lambda: wait_until(lambda: session.scalar(blocked_count_query, {"table": table}), 120)


def enqueue_test_mail(key):
    with begin_transaction() as session:
        enqueue_mail(session, key=key, kind="test", to="manager@example.org", subject=key, text="A line.")
        trigger_scheduled_task(session, "mail")


def load_mail_state(key):
    with begin_transaction() as session:
        return session.execute(select(Mail.state, Mail.attempts).filter_by(key=key)).one()


def assert_delivered_once(cluster, key):
    with begin_transaction() as session:
        # Skips the retry delay, which is minutes long.
        session.execute(update(Mail).filter_by(key=key).values(due_at=utc_now()))
        trigger_scheduled_task(session, "mail")
    wait_until(lambda: load_mail_state(key).state == "sent")
    assert [message["Subject"] for message in cluster.smtp.messages].count(key) == 1


def test_upload_during_refit_enqueues_another_refit(cluster):
    cluster.upload_next_week()
    first_job = cluster.wait_for_running_refit()
    cluster.upload_next_week()
    assert list_active_jobs("refit")[-1].id > first_job.id
    cluster.assert_consistent()


def test_worker_killed_while_storing_run_leaves_no_partial_run(cluster):
    with block_table_writes("run_parts") as wait_for_blocked_writer:
        cluster.upload_next_week()
        wait_for_blocked_writer()
        job = cluster.wait_for_running_refit()
        cluster.kill_workflow_worker(job.ticket)
        assert cluster.api.get(FORECAST_URL).json()["as_of_week"] == cluster.week - 1
    cluster.assert_consistent()
    with begin_transaction() as session:
        assert session.get(Job, job.id).attempts == 2


def test_server_killed_during_import_stores_nothing_and_retry_succeeds(cluster):
    with block_table_writes("timesheets") as wait_for_blocked_writer, ThreadPoolExecutor() as pool:
        upload_future = pool.submit(cluster.upload_week, cluster.week + 1)
        wait_for_blocked_writer()
        cluster.web_process.kill()
        assert isinstance(upload_future.exception(), httpx2.TransportError)
    cluster.start_web()
    cluster.assert_consistent()
    cluster.upload_next_week()
    cluster.assert_consistent()


def test_worker_killed_during_acknowledged_import_loses_no_rows(cluster, monkeypatch):
    # Uses an in-process server, patched to hand every upload to a worker.
    monkeypatch.setattr("fieldcast.app.imports.archives.MAX_INLINE_BYTES", 0)
    in_process_client = create_client(token=cluster.api.headers["Authorization"].split()[1])
    in_process_client.base_url = "http://localhost/api/v1"
    with block_table_writes("timesheets") as wait_for_blocked_writer:
        cluster.upload_next_week(in_process_client)
        wait_for_blocked_writer()
        cluster.kill_workflow_worker(list_active_jobs("import")[0].ticket)
    cluster.assert_consistent()


def test_database_crash_during_refit_recovers_without_restart(cluster):
    cluster.upload_next_week()
    cluster.wait_for_running_refit()
    cluster.postgres.stop()
    assert [httpx2.get(cluster.url + path).status_code for path in ("/healthz", "/readyz")] == [200, 503]
    assert cluster.api.get(FORECAST_URL).json()["code"] == "unavailable"
    # The injected outage outlasts the takeover timeout.
    time.sleep(TAKEOVER_SECONDS + 1)
    cluster.postgres.start("-c fsync=on")
    cluster.assert_consistent()
    assert [process.poll() for process in (cluster.web_process, *cluster.workers.values())] == [None] * 3


def test_smtp_outage_defers_mail_and_does_not_block_refits(cluster):
    cluster.smtp.stop()
    enqueue_test_mail("while down")
    cluster.upload_next_week()
    cluster.assert_consistent()
    wait_until(lambda: load_mail_state("while down").attempts and load_mail_state("while down").state == "waiting")
    cluster.smtp.start()
    assert_delivered_once(cluster, "while down")


def test_worker_killed_during_send_is_replaced_by_other_worker(cluster):
    cluster.smtp.pause_at = "RCPT"
    enqueue_test_mail("cut off")
    assert cluster.smtp.paused_event.wait(60)
    cluster.kill_workflow_worker("sched-mail-%")
    cluster.smtp.resume_event.set()
    assert load_mail_state("cut off").state == "sending"
    assert_delivered_once(cluster, "cut off")


def test_backup_after_faults_restores_same_forecast(cluster, tmp_path):
    wait_until(lambda: not list_active_jobs("refit", "backtest"), 180)
    expected_forecast = run_cli("forecast", SURVEY, "--seed", "7", "--json").stdout
    run_cli("backup", tmp_path / "backup")
    with use_installation(tmp_path / "restored", cluster.postgres.create_database()):
        run_cli("restore", tmp_path / "backup")
        assert run_cli("forecast", SURVEY, "--seed", "7", "--json").stdout == expected_forecast
    assert '"interviewers"' in expected_forecast
