"""Explicit lists of everything that the features contribute.

Each function imports on call, so that a command loads neither the web framework nor the numerical libraries.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fastapi import APIRouter
    from sqlalchemy import MetaData
    from typer import Typer

    from fieldcast.app.jobs.job_types import JobTypes, ScheduledTask


def load_api_routers() -> Sequence[APIRouter]:
    from fieldcast.app.alerts.api import router as alerts
    from fieldcast.app.areas.api import router as areas
    from fieldcast.app.datasets.api import router as datasets
    from fieldcast.app.digests.api import router as digests
    from fieldcast.app.fieldwork.api import router as fieldwork
    from fieldcast.app.forecasts.api import router as forecasts
    from fieldcast.app.imports.api import router as imports
    from fieldcast.app.interviewers.api import router as interviewers
    from fieldcast.app.operations.api import router as operations
    from fieldcast.app.overview.api import router as overview
    from fieldcast.app.plans.api import router as plans
    from fieldcast.app.records.api import router as records
    from fieldcast.app.surveys.api import router as surveys
    from fieldcast.app.weights.api import router as weights

    return [
        alerts,
        areas,
        datasets,
        digests,
        fieldwork,
        forecasts,
        imports,
        interviewers,
        operations,
        overview,
        plans,
        records,
        surveys,
        weights,
    ]


def load_page_routers() -> Sequence[APIRouter]:
    """Pages that require a signed-in user."""
    from fieldcast.app.accounts.administration_pages import router as administration
    from fieldcast.app.accounts.member_pages import router as member
    from fieldcast.app.accounts.profile_pages import router as profile
    from fieldcast.app.alerts.pages import router as alerts
    from fieldcast.app.areas.pages import router as areas
    from fieldcast.app.datasets.pages import router as datasets
    from fieldcast.app.digests.pages import router as digests
    from fieldcast.app.fieldwork.pages import router as fieldwork
    from fieldcast.app.forecasts.pages import router as forecasts
    from fieldcast.app.imports.pages import router as imports
    from fieldcast.app.interviewers.pages import router as interviewers
    from fieldcast.app.jobs.pages import router as jobs
    from fieldcast.app.mail.pages import router as mail
    from fieldcast.app.operations.pages import router as operations
    from fieldcast.app.overview.pages import router as overview
    from fieldcast.app.plans.pages import router as plans
    from fieldcast.app.records.pages import router as records
    from fieldcast.app.runs.pages import router as runs
    from fieldcast.app.survey_settings.mapping_pages import router as settings_mappings
    from fieldcast.app.survey_settings.pages import router as settings
    from fieldcast.app.survey_settings.row_pages import router as settings_rows
    from fieldcast.app.survey_settings.toml_pages import router as settings_file
    from fieldcast.app.weights.pages import router as weights

    return [
        profile,
        member,
        administration,
        alerts,
        areas,
        datasets,
        digests,
        fieldwork,
        forecasts,
        imports,
        interviewers,
        jobs,
        mail,
        operations,
        overview,
        plans,
        records,
        runs,
        weights,
        settings,
        settings_rows,
        settings_mappings,
        settings_file,
    ]


def load_public_routers() -> Sequence[APIRouter]:
    """Pages that are open to anyone."""
    from fieldcast.app.accounts.login_pages import router as login
    from fieldcast.app.accounts.oidc_pages import router as oidc
    from fieldcast.app.digests.pages import public_router as digests
    from fieldcast.app.operations.pages import public_router as operations

    return [login, oidc, digests, operations]


def load_command_groups() -> Sequence[Typer]:
    from fieldcast.app.accounts.commands import commands as accounts
    from fieldcast.app.areas.commands import commands as areas
    from fieldcast.app.demo.commands import commands as demo
    from fieldcast.app.forecasts.commands import commands as forecasts
    from fieldcast.app.imports.commands import commands as imports
    from fieldcast.app.operations.commands import commands as operations
    from fieldcast.app.plans.commands import commands as plans
    from fieldcast.app.records.commands import commands as records
    from fieldcast.app.weights.commands import commands as weights

    return [
        accounts,
        areas,
        demo,
        forecasts,
        imports,
        operations,
        plans,
        records,
        weights,
    ]


def load_metadata() -> MetaData:
    """The complete schema: importing a `tables` module registers its tables."""
    import fieldcast.app.accounts.tables
    import fieldcast.app.alerts.tables
    import fieldcast.app.areas.tables
    import fieldcast.app.datasets.tables
    import fieldcast.app.decisions.tables
    import fieldcast.app.digests.tables
    import fieldcast.app.imports.tables
    import fieldcast.app.jobs.tables
    import fieldcast.app.mail.tables
    import fieldcast.app.plans.tables
    import fieldcast.app.records.tables
    import fieldcast.app.runs.tables
    import fieldcast.app.surveys.tables
    import fieldcast.app.weights.tables  # noqa: F401
    from fieldcast.app.core.database import Base

    return Base.metadata


def load_job_types() -> JobTypes:
    from fieldcast.app.areas.tasks import AREAS_JOB
    from fieldcast.app.digests.tasks import DIGEST_JOB
    from fieldcast.app.imports.tasks import IMPORT_JOB
    from fieldcast.app.pipeline.tasks import BACKTEST_JOB, REFIT_JOB, TUNING_JOB
    from fieldcast.app.records.quality import QUALITY_JOB
    from fieldcast.app.weights.tasks import WEIGHTS_JOB

    job_types = [IMPORT_JOB, REFIT_JOB, BACKTEST_JOB, TUNING_JOB, QUALITY_JOB, WEIGHTS_JOB, AREAS_JOB, DIGEST_JOB]
    return {job_type.kind: job_type for job_type in job_types}


def load_scheduled_tasks() -> Sequence[ScheduledTask]:
    from fieldcast.app.digests.tasks import DIGEST_TASK, OUTBOX_TASK
    from fieldcast.app.imports.tasks import UPLOAD_CLEANUP_TASK
    from fieldcast.app.operations.cleanup import CLEANUP_TASK

    return [DIGEST_TASK, OUTBOX_TASK, UPLOAD_CLEANUP_TASK, CLEANUP_TASK]
