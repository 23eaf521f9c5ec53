"""The weekly email's job type, and the scheduled tasks that queue it and empty the outbox."""

from fieldcast.app.core.database import begin_transaction
from fieldcast.app.digests.delivery import enqueue_weekly_digests
from fieldcast.app.digests.recipients import find_withdrawal_reason
from fieldcast.app.digests.schedule import enqueue_due_digest_jobs
from fieldcast.app.jobs.job_types import JobType, ScheduledTask
from fieldcast.app.jobs.tables import Job
from fieldcast.app.mail.delivery import send_due_mail
from fieldcast.app.surveys.tables import SurveyRow
from fieldcast.models.progress import ProgressCallback


def run_digest_job(job: Job, progress: ProgressCallback) -> None:
    with begin_transaction() as session:
        enqueue_weekly_digests(session, session.get_one(SurveyRow, job.survey_id))


def flush_outbox() -> None:
    send_due_mail(find_withdrawal_reason)


DIGEST_JOB = JobType("digest", "Weekly email", run_digest_job, is_listed=False)
DIGEST_TASK = ScheduledTask("digests", enqueue_due_digest_jobs)
OUTBOX_TASK = ScheduledTask("mail", flush_outbox)
