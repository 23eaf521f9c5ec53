"""Logs, metrics and health checks."""

import logging
import socket

from prometheus_client.parser import text_string_to_metric_families

from fieldcast.app.core.database import begin_transaction
from fieldcast.app.core.errors import ConflictError
from fieldcast.app.core.log_config import JsonFormatter
from fieldcast.app.server import run_server
from fieldcast.app.surveys.service import get_survey, mark_survey_changed
from tests.support.errors import raises_reason


def test_metrics_count_requests_and_jobs_without_survey_names(database, create_users):
    administrator = create_users("secret study").administrator
    with begin_transaction() as session:
        mark_survey_changed(session, get_survey(session, "secret study"))
    administrator.get("/surveys/secret study/jobs")
    text = administrator.get("/api/v1/metrics").text
    samples = {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    assert samples["fieldcast_request_seconds_count", "GET", "/surveys/{survey}/jobs", "200"] >= 1
    assert samples["fieldcast_jobs", "refit", "queued"] == samples["fieldcast_surveys_behind",] == 1
    assert (samples["fieldcast_workers",], "secret" in text.replace("{secret}", "")) == (0, False)


def test_log_omits_emails_secrets_queries_and_exception_text(sqlite, create_users, caplog, monkeypatch):
    manager = create_users("private-survey").manager
    with caplog.at_level(logging.INFO, "fieldcast"):
        manager.get("/surveys/private-survey/people/audit?search=private-name")
        manager.get("/welcome/private-secret")
        manager.get("/private-path")
        manager.post("/sign-in", data={"email": "private@example.org", "password": "private-password"})
        try:
            {}["-".join(["private", "case"])]
        except KeyError:
            logging.getLogger("fieldcast").exception("failed")
    log = "\n".join(JsonFormatter().format(record) for record in caplog.records if record.name.startswith("fieldcast"))
    assert ('"route": "/welcome/{secret}"' in log, '"user_id": 2' in log, "KeyError" in log) == (True, True, True)
    assert ("private" in log.replace("/private/", ""), "example.org" in log) == (False, False)


def test_port_in_use_raises_conflict(sqlite):
    with socket.create_server(("127.0.0.1", 0)) as bound_socket, raises_reason(ConflictError, "cannot-listen"):
        run_server(port=bound_socket.getsockname()[1])
