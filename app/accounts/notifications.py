"""Emails a survey's managers when a refit or an import has failed permanently."""

from sqlalchemy.orm import Session

from fieldcast.app.accounts.roles import list_members
from fieldcast.app.accounts.users import BOOTSTRAP_ADMIN_EMAIL, list_administrators
from fieldcast.app.core.database import utc_now
from fieldcast.app.core.urls import build_public_url, build_survey_url
from fieldcast.app.jobs.tables import Job
from fieldcast.app.mail.outbox import enqueue_mail, is_smtp_configured
from fieldcast.app.surveys.tables import SurveyRow


def send_failure_notice(session: Session, job: Job, error: str, *, headline: str, advice: str) -> None:
    """Email the managers, or the administrators if there are none; at most daily per refit or import."""
    if not is_smtp_configured():
        return
    survey = session.get_one(SurveyRow, job.survey_id)
    manager_emails = {access.actor.name for access in list_members(session, survey) if access.is_manager}
    manager_emails.discard(BOOTSTRAP_ADMIN_EMAIL)
    for email in manager_emails or {user.email for user in list_administrators(session)} - {BOOTSTRAP_ADMIN_EMAIL}:
        enqueue_mail(
            session,
            key=f"{job.kind}-failed:{survey.id}:{job.subject_id}:{utc_now().date()}:{email}",
            kind="failure notice",
            to=email,
            survey_id=survey.id,
            subject=f"{survey.name}: {headline}",
            text=f"The {job.kind} of {survey.name} failed, and Fieldcast has stopped trying.\n\n{error}\n\n"
            f"{advice} See the job and try again:\n\n"
            f"{build_public_url(build_survey_url(survey.name, 'jobs'))}\n",
        )
