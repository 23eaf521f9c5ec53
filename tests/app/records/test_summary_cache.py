"""Row counts and quality findings that a worker precomputes."""

import pytest

from fieldcast.app.core.database import begin_transaction
from fieldcast.app.core.memory_cache import CACHE
from fieldcast.app.jobs.queue import enqueue_job
from fieldcast.app.records import quality, row_counts
from fieldcast.app.records.summary_cache import load_summary, store_summaries
from fieldcast.app.surveys.service import get_survey, mark_survey_changed
from tests.support.web import run_queued_jobs


def test_large_survey_findings_and_counts_are_precomputed_by_worker(example_survey, create_users, monkeypatch):
    manager, api_url = create_users(example_survey.name).manager, f"/api/v1/surveys/{example_survey.name}"
    out_of_range_call = {"rows": [{"case_id": "nobody", "called_at": "1970-01-01T10:00", "outcome": "contact"}]}
    manager.post(f"{api_url}/tables/calls/rows", json=out_of_range_call).raise_for_status()
    findings, table_counts = manager.get(f"{api_url}/quality").json(), manager.get(api_url).json()["rows"]
    assert "held-calls" in [finding["code"] for finding in findings]

    monkeypatch.setattr(quality, "MAX_CALLS_FOR_INLINE_CHECK", 100)
    with begin_transaction() as session:
        quality.enqueue_quality_check(session, example_survey.id)
        enqueue_job(session, "refit", example_survey.id).state = "cancelled"
    assert [(job.kind, job.state) for job in run_queued_jobs()] == [("quality", "done")]
    CACHE.clear()
    for module, function_name in ((quality, "_compute_findings"), (row_counts, "_build_count_subqueries")):
        monkeypatch.setattr(module, function_name, lambda *_: pytest.fail("the request recomputed a cached summary"))
    assert (manager.get(f"{api_url}/quality").json(), manager.get(api_url).json()["rows"]) == (findings, table_counts)


def test_summary_for_stale_data_version_is_neither_stored_nor_loaded(database, create_users):
    create_users("study")
    with begin_transaction() as session:
        survey = get_survey(session, "study")
        old_version = survey.data_version
        store_summaries(session, survey.id, old_version, {"counts": b"old"})
        assert load_summary(session, survey, "counts") == b"old"
        mark_survey_changed(session, survey)
    with begin_transaction() as session:
        store_summaries(session, survey.id, old_version, {"counts": b"late"})
        assert load_summary(session, get_survey(session, "study"), "counts") is None
        assert load_summary(session, type(survey)(id=survey.id, data_version=old_version), "counts") == b"old"
