"""The hours forecast, forecast accuracy and model diagnostics pages."""

from functools import partial

from fastapi import APIRouter, Request, Response

from fieldcast.app.forecasts import accuracy, charts
from fieldcast.app.forecasts.report_tables import build_hours_forecast_table, format_forecast_headline
from fieldcast.app.interviewers.report_tables import build_interviewer_url
from fieldcast.app.jobs.queue import enqueue_job, find_latest_job
from fieldcast.app.runs.artifacts import ForecastSpan
from fieldcast.app.runs.redaction import load_redacted_backtest, load_redacted_forecast
from fieldcast.app.runs.studies import load_tuning
from fieldcast.app.web.dependencies import Db
from fieldcast.app.web.permissions import ManagerAccess, ReaderAccess
from fieldcast.app.web.rendering import build_page_url, redirect_to, render_page
from fieldcast.app.web.run_dependencies import SelectedRun

router = APIRouter(prefix="/surveys/{survey}")


@router.get("/hours")
def show_hours_forecast(
    request: Request, access: ReaderAccess, run: SelectedRun, span: ForecastSpan = "phase-two"
) -> Response:
    forecast = load_redacted_forecast(access, run, span)
    return render_page(
        request,
        "forecasts/hours.html",
        forecast=forecast,
        span=span,
        headline=format_forecast_headline(forecast),
        model_label=accuracy.MODEL_LABELS[forecast.model],
        chart=charts.build_hours_forecast_chart(forecast) if forecast.weeks and forecast.interviewers else None,
        table=build_hours_forecast_table(forecast, partial(build_interviewer_url, request)),
    )


@router.get("/accuracy")
def show_accuracy(request: Request, access: ReaderAccess, db: Db) -> Response:
    backtest = load_redacted_backtest(db, access)
    return render_page(
        request,
        "forecasts/accuracy.html",
        backtest=backtest,
        job=find_latest_job(db, "backtest", access.survey.id),
        summary=backtest and accuracy.summarize_backtest(backtest, access.survey.settings.forecast.model),
        score_tables=accuracy.build_score_tables(backtest) if backtest else [],
        charts=charts,
        model_labels=accuracy.MODEL_LABELS,
    )


@router.get("/accuracy/model")
def show_model_diagnostics(request: Request, access: ReaderAccess, run: SelectedRun, db: Db) -> Response:
    forecast, tuning = load_redacted_forecast(access, run), load_tuning(db, access.survey.id)
    multilevel = forecast.diagnostics.multilevel
    return render_page(
        request,
        "forecasts/model_diagnostics.html",
        forecast=forecast,
        coefficient_table=multilevel and accuracy.build_coefficient_table(multilevel),
        ensemble_table=accuracy.build_ensemble_weights_table(forecast.diagnostics.blend),
        tuning=tuning,
        tuning_tables=[accuracy.build_tuning_table(tuning, include_all) for include_all in (False, True)]
        if tuning
        else [],
        job=find_latest_job(db, "tuning", access.survey.id),
        charts=charts,
        model_labels=accuracy.MODEL_LABELS,
    )


@router.post("/accuracy/tuning", name="Start tuning")
def start_tuning(request: Request, access: ManagerAccess, db: Db) -> Response:
    enqueue_job(db, "tuning", access.survey.id)
    return redirect_to(build_page_url(request, "accuracy/model"))
