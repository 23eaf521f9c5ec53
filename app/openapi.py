"""Public names in `/openapi.json`, independent of the names of Python classes and functions.

Generated clients depend on these names. Add an entry to `SCHEMA_NAMES` for each new API class, and never change one.
"""

import json
import re
from collections.abc import Mapping
from functools import cache
from typing import Any

from fastapi import FastAPI

from fieldcast.app.alerts.api import AcknowledgementRequest
from fieldcast.app.alerts.service import Acknowledgement, AlertSummary, AlertView
from fieldcast.app.areas.api import AreasOut, AreasWithReport, MapOut
from fieldcast.app.areas.service import AreaRequest
from fieldcast.app.datasets.api import DatasetColumn, DatasetResponse
from fieldcast.app.digests.api import DeliveryLogPage, EmailAddressRequest
from fieldcast.app.digests.recipients import RecipientResponse
from fieldcast.app.digests.schedule import Schedule, ScheduleResponse
from fieldcast.app.fieldwork.api import CaseList
from fieldcast.app.fieldwork.cases import CallRecord, CaseHistory, CaseSummary
from fieldcast.app.fieldwork.summaries import BalanceSummary, CallingPatterns, FieldworkSummary
from fieldcast.app.imports.api import ImportPage, RowBatch
from fieldcast.app.imports.history import ImportView
from fieldcast.app.imports.reports import FileReport, RowError
from fieldcast.app.interviewers.summaries import (
    InterviewerDetail,
    InterviewerSummary,
    StaffSummary,
    StaffWeekTotal,
    TeamSummary,
)
from fieldcast.app.mail.delivery_log import DeliveryLogEntry
from fieldcast.app.overview.summary import MissingTimesheet, WeekSummary
from fieldcast.app.plans.api import DecisionOut, Evidence, PlanForecastRequest, ScenarioOut, SpendingAndForecast
from fieldcast.app.plans.decisions import DecisionRequest
from fieldcast.app.plans.subsample import PhaseTwoCaseload, Subsample, SubsampleCase
from fieldcast.app.records.pagination import RowPage
from fieldcast.app.records.quality import QualityFinding
from fieldcast.app.runs.freshness import DataFreshness
from fieldcast.app.surveys.api import NewSurvey, RefitStatus, SurveyEntry, SurveyStatus
from fieldcast.app.web.error_handlers import PROBLEM_MEDIA_TYPE
from fieldcast.app.weights.api import WeightingOut, WeightingWithReport
from fieldcast.app.weights.service import WeightRequest
from fieldcast.models.areas.area_models.results import Parameter
from fieldcast.models.areas.results import (
    AreaEstimate,
    AreaReport,
    DirectEstimate,
    InterviewNeed,
    MethodSummary,
    ModelEstimate,
)
from fieldcast.models.bart.types import Convergence
from fieldcast.models.estimate import Estimate
from fieldcast.models.fieldwork.balance import Balance, WeekBalance
from fieldcast.models.fieldwork.effort import AttemptYield, CallingTime, EffortSummary, StateCount
from fieldcast.models.fieldwork.key_estimates import KeyEstimate, WeekEstimate
from fieldcast.models.fieldwork.phase_capacity import PhaseCapacity, ProspectiveTest
from fieldcast.models.fieldwork.phase_capacity import RetrospectiveTest as CapacityMovement
from fieldcast.models.fieldwork.r_indicator import GroupBalance, VariableBalance
from fieldcast.models.fieldwork.rates import Rate, RateTable
from fieldcast.models.fieldwork.subgroups import Subgroup
from fieldcast.models.hours.backtest_results import Backtest, BacktestScore, PredictionPoint, TotalForecast
from fieldcast.models.hours.backtest_results import ForecastRevision as ForecastMovement
from fieldcast.models.hours.results import (
    Calibration,
    Coefficient,
    HoursDiagnostics,
    Hyperparameters,
    MemberWeight,
    MultilevelSummary,
    SplitShare,
    TunedModel,
    Tuning,
    TuningTrial,
)
from fieldcast.models.hours.summary import InterviewerHours, WeekHours
from fieldcast.models.monitoring.staffing import CaseloadAssessment, StaffWeek
from fieldcast.models.monitoring.wave_progress import ProgressCurve, WaveProgress
from fieldcast.models.plans.cost_forecast import Forecast, ForecastTotal
from fieldcast.models.plans.results import (
    CostBreakdown,
    ForecastWeek,
    InterviewerLoad,
    PhaseTwoEffect,
    Plan,
    PlanDesign,
    PlanForecast,
    Recommendation,
    Spending,
    TieSummary,
    WeeklySpending,
    WeightingCheck,
)
from fieldcast.models.plans.scenario import Scenario
from fieldcast.models.response.diagnostics import CalibrationBin, StageValidation
from fieldcast.models.response.key_variable_predictions import KeyVariableBias
from fieldcast.models.survey.layout import FileLayout
from fieldcast.models.survey.settings import (
    CalendarSettings,
    CovariateSettings,
    ForecastSettings,
    PhaseTwoSettings,
    PlannerSettings,
    Prices,
    SurveyPrices,
    SurveySettings,
)
from fieldcast.models.weights.results import (
    Benchmark,
    ConfusionMatrix,
    ExcludedPredictor,
    ModelScore,
    OutcomeEstimate,
    SchemeEstimate,
    SchemeScore,
    WeightingReport,
)

SCHEMA_NAMES: dict[type, str] = {
    Acknowledgement: "Acknowledgement",
    AcknowledgementRequest: "Acknowledging",
    EmailAddressRequest: "Address",
    AreaEstimate: "Area",
    AreaReport: "AreaReport",
    AreaRequest: "AreaRequest",
    AreasOut: "AreasOut",
    AreasWithReport: "AreasWithReport",
    AttemptYield: "AttemptYield",
    AlertSummary: "Attention",
    Backtest: "Backtest",
    Balance: "Balance",
    BalanceSummary: "BalanceFigures",
    Benchmark: "Benchmark",
    Calibration: "Calibration",
    CalibrationBin: "CalibrationBin",
    CallRecord: "Call",
    CallingPatterns: "CallingPatterns",
    CallingTime: "CallingTime",
    PhaseCapacity: "Capacity",
    CaseSummary: "Case",
    CaseHistory: "CaseHistory",
    CaseList: "CaseList",
    DecisionRequest: "Choice",
    Coefficient: "Coefficient",
    ConfusionMatrix: "Confusion",
    Convergence: "Convergence",
    CostBreakdown: "CostParts",
    CovariateSettings: "Covariates",
    ProgressCurve: "Curve",
    DatasetColumn: "DatasetColumn",
    DatasetResponse: "DatasetOut",
    DecisionOut: "DecisionOut",
    PlanDesign: "Design",
    HoursDiagnostics: "Diagnostics",
    DirectEstimate: "DirectEstimate",
    SubsampleCase: "DrawnCase",
    EffortSummary: "Effort",
    Estimate: "Estimate",
    Evidence: "Evidence",
    RowError: "Fault",
    FieldworkSummary: "Fieldwork",
    FileReport: "FileReport",
    OutcomeEstimate: "Finding",
    Forecast: "Forecast",
    ForecastTotal: "ForecastTotal",
    ForecastWeek: "ForecastWeek",
    ForecastSettings: "Forecasting",
    DataFreshness: "Freshness",
    GroupBalance: "GroupBalance",
    ImportPage: "ImportPage",
    ImportView: "ImportView",
    InterviewerSummary: "Interviewer",
    InterviewerDetail: "InterviewerDetail",
    InterviewerHours: "InterviewerHours",
    InterviewerLoad: "InterviewerLoad",
    KeyEstimate: "KeyEstimate",
    KeyVariableBias: "KeyVariable",
    FileLayout: "Layout",
    ExcludedPredictor: "LeftOut",
    CaseloadAssessment: "Load",
    DeliveryLogPage: "LogPage",
    DeliveryLogEntry: "LoggedMail",
    MapOut: "MapOut",
    MemberWeight: "MemberWeight",
    MethodSummary: "Method",
    MissingTimesheet: "MissingTimesheet",
    ModelScore: "ModelScore",
    ModelEstimate: "Modelled",
    MultilevelSummary: "MultilevelTable",
    InterviewNeed: "Need",
    PhaseTwoCaseload: "NewLoad",
    NewSurvey: "NewSurvey",
    Parameter: "Parameter",
    PhaseTwoSettings: "PhaseTwo",
    PhaseTwoEffect: "PhaseTwoEffect",
    Plan: "Plan",
    PlanForecast: "PlanForecast",
    PlanForecastRequest: "PlanQuestion",
    PlannerSettings: "Planner",
    PredictionPoint: "Point",
    Prices: "Prices",
    WaveProgress: "Progress",
    ProspectiveTest: "Prospect",
    QualityFinding: "QualityFinding",
    Rate: "Rate",
    RateTable: "RateTable",
    Recommendation: "Recommendation",
    RefitStatus: "RefitStatus",
    WeightingReport: "Report",
    RowPage: "RowPage",
    RowBatch: "Rows",
    Scenario: "Scenario",
    ScenarioOut: "ScenarioOut",
    Schedule: "Schedule",
    SchemeEstimate: "SchemeEstimate",
    SchemeScore: "SchemeScore",
    BacktestScore: "Score",
    Hyperparameters: "Setting",
    AlertView: "ShownAlert",
    RecipientResponse: "ShownRecipient",
    ScheduleResponse: "ShownSchedule",
    Spending: "Spending",
    SpendingAndForecast: "SpendingAndForecast",
    WeeklySpending: "SpentWeek",
    SplitShare: "SplitShare",
    StaffSummary: "StaffFigures",
    StaffWeekTotal: "StaffTotal",
    StaffWeek: "StaffWeek",
    StageValidation: "StageCheck",
    StateCount: "StateCount",
    Subgroup: "Subgroup",
    Subsample: "Subsample",
    SurveyEntry: "SurveyEntry",
    SurveyPrices: "SurveyPrices",
    SurveySettings: "SurveySettings",
    SurveyStatus: "SurveyStatus",
    TeamSummary: "Team",
    TieSummary: "Tie",
    TotalForecast: "TotalForecast",
    TuningTrial: "Trial",
    TunedModel: "TunedModel",
    Tuning: "Tuning",
    VariableBalance: "VariableBalance",
    WeekBalance: "WeekBalance",
    WeekEstimate: "WeekEstimate",
    WeekHours: "WeekHours",
    WeekSummary: "WeekSummary",
    WeightRequest: "WeightRequest",
    WeightingCheck: "WeightingCheck",
    WeightingOut: "WeightingOut",
    WeightingWithReport: "WeightingWithReport",
    CalendarSettings: "WorkingDays",
    CapacityMovement: "fieldcast__models__fieldwork__capacity__Movement",
    ForecastMovement: "fieldcast__models__hours__backtest_results__Movement",
}


def apply_public_names(app: FastAPI, schema_names: Mapping[type, str] = SCHEMA_NAMES) -> None:
    """Make `app.openapi()` take schema names from `schema_names`."""
    generate_document = app.openapi

    @cache
    def build_document() -> dict[str, Any]:
        document = _rename_schemas(generate_document(), schema_names)
        for path_item in document["paths"].values():
            for operation in path_item.values():
                # The error schema is inline, so it has a title but no component name.
                if error_response := operation["responses"].get("4XX"):
                    error_response["content"][PROBLEM_MEDIA_TYPE]["schema"]["title"] = "ProblemBody"
        return document

    app.openapi = build_document  # type: ignore[method-assign]


def _rename_schemas(document: dict[str, Any], schema_names: Mapping[type, str]) -> dict[str, Any]:
    """Return a copy of `document` with public component keys, titles and references."""
    public_keys = {key: _get_public_key(key, schema_names) for key in document["components"]["schemas"]}
    reference_pattern = r"(?<=#/components/schemas/)[\w.-]+"
    document = json.loads(re.sub(reference_pattern, lambda match: public_keys[match[0]], json.dumps(document)))
    schemas = {}
    for key, schema in document["components"]["schemas"].items():
        public_key = public_keys[key]
        # Two public names contain a module path, which is not part of their title.
        title = re.sub(r"^fieldcast__.*__|-(Input|Output)$", "", public_key)
        schemas[public_key] = schema | {"title": title}
    document["components"]["schemas"] = dict(sorted(schemas.items()))
    return document


def _get_public_key(key: str, schema_names: Mapping[type, str]) -> str:
    """Map a component key to its public name.

    Pydantic's key is the class name, qualified by its module if ambiguous, plus `-Input` or `-Output` if the
    request and response schemas differ.
    """
    if key.startswith("Body_"):  # FastAPI names these after the operation id.
        return key
    class_name, separator, mode = key.partition("-")
    for schema_class, public_name in schema_names.items():
        qualified_name = f"{schema_class.__module__}.{schema_class.__qualname__}".replace(".", "__")
        if class_name in (schema_class.__name__, qualified_name):
            return public_name + separator + mode
    raise LookupError(f"API class {class_name!r} has no entry in SCHEMA_NAMES in {__name__}.")
