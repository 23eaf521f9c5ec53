"""Summary text and report tables for backtests, tuning and model diagnostics."""

from fieldcast.app.core import formatting
from fieldcast.app.core.report_tables import ReportColumn, ReportTable, drop_empty_columns
from fieldcast.models.hours.backtest_results import Backtest, BacktestScore
from fieldcast.models.hours.results import MemberWeight, MultilevelSummary, Tuning

MODEL_LABELS = {
    "ensemble": "Ensemble",
    "multilevel": "Multilevel",
    "bart": "BART",
    "ri-bart": "Random-intercept BART",
    "pymc-bart": "Random-intercept BART on pymc-bart",
    "paper": "The paper's set-up",
    "last-week": "Same as last week",
}
SCORE_COLUMNS = [
    ReportColumn("interviewer_weeks", "Interviewer-weeks", "number"),
    ReportColumn("mse", "MSE", "number", 1, help_text="Mean squared error of one interviewer's hours in one week."),
    ReportColumn("mae", "MAE", "number", 2, help_text="Mean absolute error of one interviewer's hours in one week."),
    ReportColumn("crps", "CRPS", "number", 2, help_text="Like MAE, but it judges the whole predicted distribution."),
    ReportColumn(
        "week_coverage", "Weeks covered", "percent", help_text="Interviewer-weeks inside their 95% intervals."
    ),
    ReportColumn(
        "interviewer_coverage", "People covered", "percent", help_text="Interviewers' sums inside their intervals."
    ),
    ReportColumn("total_coverage", "Totals covered", "percent", help_text="Waves' totals inside their 95% intervals."),
    ReportColumn(
        "total_interval_score", "Interval score", "number", help_text="A total's interval width plus 40 times any miss."
    ),
]


def summarize_backtest(backtest: Backtest, model: str) -> tuple[str, str] | None:
    """A headline and a sentence on the coverage and error of `model`; None if it was not scored."""
    score_by_model = {score.model: score for score in backtest.overall}
    if model not in score_by_model:
        return None
    model_score, naive_score = score_by_model[model], score_by_model.get("last-week")
    totals = [total for total in backtest.totals if total.model == model]
    covered_count = sum(total.hours.low <= total.observed <= total.hours.high for total in totals)
    detail = f"One interviewer's week was missed by {formatting.format_number(model_score.mae, 1)} hours on average"
    if naive_score:
        detail += f"; guessing “same as last week” missed by {formatting.format_number(naive_score.mae, 1)}"
    if model_score.interviewer_coverage is not None:
        coverage = formatting.format_percent(model_score.interviewer_coverage)
        detail += f". {coverage} of interviewers ended inside their own 95% interval"
    return f"The total fell inside its 95% interval in {covered_count} of {len(totals)} past waves", detail + "."


def build_score_tables(backtest: Backtest) -> list[ReportTable]:
    def build_table(name: str, title: str, scores: list[BacktestScore], *group_columns: ReportColumn) -> ReportTable:
        rows = [vars(score) | {"model": MODEL_LABELS[score.model]} for score in scores]
        return ReportTable(
            name,
            title,
            [*group_columns, ReportColumn("model", "Model"), *drop_empty_columns(SCORE_COLUMNS, rows)],
            rows,
        )

    return [
        build_table("scores", "Scores by model", backtest.overall),
        build_table(
            "scores-by-horizon", "By weeks ahead", backtest.by_horizon, ReportColumn("horizon", "Weeks ahead", "number")
        ),
        build_table("scores-by-wave", "By wave", backtest.by_wave, ReportColumn("wave", "Wave")),
    ]


def build_coefficient_table(model_summary: MultilevelSummary) -> ReportTable:
    columns = [
        ReportColumn("predictor", "Predictor"),
        ReportColumn("estimate", "Hours a week", "number", 2),
        ReportColumn("low", "95% from", "number", 2),
        ReportColumn("high", "to", "number", 2),
        ReportColumn("p_value", "p", "number", 3),
    ]
    return ReportTable(
        "coefficients",
        "The multilevel model's coefficients",
        columns,
        [vars(coefficient) for coefficient in model_summary.coefficients],
    )


def build_tuning_table(tuning: Tuning, include_all_trials: bool = True) -> ReportTable:
    columns = [
        ReportColumn("model", "Model"),
        ReportColumn("trees", "Trees", "number"),
        ReportColumn("k", "k", "number"),
        ReportColumn("sigma_df", "Variance prior: df", "number", 1),
        ReportColumn("sigma_quantile", "Quantile", "number", 2),
        ReportColumn("mean_rank", "Mean rank", "number", 1),
        ReportColumn("mse", "MSE", "number", 2),
        ReportColumn("chosen", "Chosen", "flag"),
    ]
    rows = [
        vars(trial.setting)
        | vars(trial)
        | {"model": MODEL_LABELS[tuned_model.model], "chosen": trial.setting == tuned_model.chosen}
        for tuned_model in tuning.models
        for trial in tuned_model.trials
    ]
    if include_all_trials:
        return ReportTable("tuning-trials", "Every setting tried", columns, rows)
    chosen_row_by_model = {row["model"]: row for row in rows if row["chosen"]}
    return ReportTable("tuning", "The priors in use", columns[:-1], list(chosen_row_by_model.values()))


def build_ensemble_weights_table(members: list[MemberWeight]) -> ReportTable:
    columns = [
        ReportColumn("member", "Member"),
        ReportColumn("weight", "Weight", "percent"),
        ReportColumn("mse", "MSE on earlier waves", "number", 1),
    ]
    return ReportTable("blend", "The ensemble's members", columns, [vars(member) for member in members])
