"""Tables of a weighting report."""

from dataclasses import asdict, replace

from fieldcast.app.core.report_tables import ReportColumn, ReportTable, drop_empty_columns
from fieldcast.models.estimate import Estimate
from fieldcast.models.weights.catalog import PROPENSITY_ADJUSTMENT_LABELS, SCHEME_LABELS
from fieldcast.models.weights.results import OutcomeEstimate, SchemeScore, WeightingReport

SCHEME_NAME_COLUMN = ReportColumn("scheme", "Name")


def select_main_schemes(report: WeightingReport) -> list[SchemeScore]:
    """Return all model-free schemes, and the best cross-validated variant of each propensity adjustment."""
    selected_names = {report.recommended, report.delivered}
    for adjustment in PROPENSITY_ADJUSTMENT_LABELS:
        if variants := [score for score in report.schemes if score.name.startswith(f"{adjustment}_")]:
            selected_names.add(min(variants, key=lambda score: score.rehearsal_gap or 0).name)
    return [
        score
        for score in report.schemes
        if score.name in selected_names or score.name.partition("_")[0] not in PROPENSITY_ADJUSTMENT_LABELS
    ]


def build_schemes_table(report: WeightingReport, include_all: bool = True) -> ReportTable:
    rows = [
        {
            "label": scheme.label + " (recommended)" * (scheme.name == report.recommended),
            "scheme": scheme.name,
            "mean_abs_gap": scheme.gap_interval,
            "against_base": scheme.against_base if scheme.name != "base" else None,
            "against_recommended": scheme.against_recommended if scheme.name != report.recommended else None,
            "effective_n": scheme.effective_n,
            "largest_to_median": scheme.largest_to_median,
            "rehearsal_gap": scheme.rehearsal_gap,
        }
        for scheme in (report.schemes if include_all else select_main_schemes(report))
    ]
    columns = [
        ReportColumn("label", "Scheme"),
        *([SCHEME_NAME_COLUMN] if include_all else []),
        ReportColumn(
            "mean_abs_gap", "Mean gap, points", "number", 2, has_interval=True, help_text="On the held-out benchmarks."
        ),
        ReportColumn("against_base", "Against base", "number", 2, has_interval=True),
        ReportColumn("against_recommended", "Against recommended", "number", 2, has_interval=True),
        ReportColumn("effective_n", "Effective size", "number", help_text="Kish's effective sample size."),
        ReportColumn("largest_to_median", "Largest over median", "number", 1, help_text="Of the weights."),
        ReportColumn(
            "rehearsal_gap", "Rehearsal", "number", 2, help_text="The gap on hidden predictors, by which we choose."
        ),
    ]
    name, title = ("schemes", "Every scheme") if include_all else ("main-schemes", "The main schemes")
    return ReportTable(name, title, drop_empty_columns(columns, rows), rows)


def select_compared_schemes(report: WeightingReport, other_scheme: str | None = None) -> list[SchemeScore]:
    """Return the schemes shown as columns: base, recommended, delivered and one for comparison."""
    names = (
        "base",
        other_scheme or ("existing" if "existing" in {scheme.name for scheme in report.schemes} else "raking"),
    )
    return [scheme for scheme in report.schemes if scheme.name in (*names, report.recommended, report.delivered)]


def build_gaps_table(report: WeightingReport, schemes: list[SchemeScore]) -> ReportTable:
    schemes = [scheme for scheme in schemes if scheme.gaps]
    rows = [
        {"benchmark": benchmark.label, "whole_sample": benchmark.target}
        | {scheme.name: scheme.gaps[index] for scheme in schemes}
        for index, benchmark in enumerate(report.benchmarks)
    ]
    columns = [ReportColumn("benchmark", "Benchmark"), ReportColumn("whole_sample", "Whole sample, %", "number", 1)]
    columns += [ReportColumn(scheme.name, scheme.label, "number", 1, has_interval=True) for scheme in schemes]
    return ReportTable("gaps", "Gap on each benchmark, in points", columns, rows)


def build_models_table(report: WeightingReport) -> ReportTable:
    columns = [
        ReportColumn("label", "Model"),
        ReportColumn(
            "auc", "AUC", "number", 3, help_text="0.5 is chance; 1 ranks every respondent above every nonrespondent."
        ),
        ReportColumn(
            "brier", "Brier score", "number", 4, help_text="The mean squared error of the chances. Lower is better."
        ),
        ReportColumn(
            "calibration_slope", "Calibration slope", "number", 2, help_text="Below 1, the chances are too extreme."
        ),
    ]
    return ReportTable(
        "models", "How well each model predicts response", columns, [vars(model) for model in report.models]
    )


def build_confusion_table(report: WeightingReport) -> ReportTable:
    count_keys = ("true_positives", "false_negatives", "false_positives", "true_negatives")
    rate_keys = ("accuracy", "sensitivity", "specificity", "balanced_accuracy")
    columns = [ReportColumn("label", "Model")]
    columns += [ReportColumn(key, key.replace("_", " ").capitalize(), "number") for key in count_keys]
    columns += [ReportColumn(key, key.replace("_", " ").capitalize(), "percent", 1) for key in rate_keys]
    rows = [{"label": model.label} | asdict(model.confusion) for model in report.models]
    return ReportTable("confusion", "Confusion matrices", columns, rows)


def _to_percentages(outcome: OutcomeEstimate) -> OutcomeEstimate:
    if not outcome.is_share:
        return outcome
    by_scheme = [
        replace(
            result,
            estimate=Estimate(*(100 * value for value in vars(result.estimate).values())),
            standard_error=100 * result.standard_error,
        )
        for result in outcome.by_scheme
    ]
    return replace(outcome, label=f"{outcome.label} (%)", by_scheme=by_scheme)


def build_estimate_tables(report: WeightingReport, schemes: list[SchemeScore]) -> list[ReportTable]:
    columns = [ReportColumn("variable", "Variable"), ReportColumn("respondents", "Answers", "number")]
    columns += [ReportColumn(scheme.name, scheme.label, "number", 2, has_interval=True) for scheme in schemes]
    columns.append(
        ReportColumn("standard_error", "Standard error", "number", 3, help_text="Under the delivered weights.")
    )
    sections = (("estimates", "Key estimates", report.estimates), ("changes", "Change within persons", report.changes))
    tables = []
    for name, title, outcomes in sections:
        rows = [
            {"variable": outcome.label, "respondents": outcome.respondents}
            | {result.scheme: result.estimate for result in outcome.by_scheme}
            | {
                "standard_error": {result.scheme: result.standard_error for result in outcome.by_scheme}[
                    report.delivered
                ]
            }
            for outcome in map(_to_percentages, outcomes)
        ]
        tables += [ReportTable(name, title, columns, rows)] if rows else []
    return tables


def build_all_estimates_table(report: WeightingReport) -> ReportTable:
    rows = [
        {"variable": outcome.label, "label": SCHEME_LABELS[result.scheme]} | vars(result)
        for outcome in map(_to_percentages, [*report.estimates, *report.changes])
        for result in outcome.by_scheme
    ]
    columns = [
        ReportColumn("variable", "Variable"),
        ReportColumn("label", "Scheme"),
        ReportColumn("estimate", "Estimate", "number", 2, has_interval=True),
        ReportColumn("standard_error", "Standard error", "number", 3),
    ]
    return ReportTable("every-estimate", "Under every scheme", columns, rows)


def build_terminal_tables(report: WeightingReport) -> list[ReportTable]:
    schemes_table, compared_schemes = build_schemes_table(report), select_compared_schemes(report)
    keys = ("scheme", "mean_abs_gap", "effective_n", "rehearsal_gap")
    tables = [
        replace(schemes_table, columns=[column for column in schemes_table.columns if column.key in keys]),
        build_gaps_table(report, compared_schemes),
        build_models_table(report),
        build_confusion_table(report),
        *build_estimate_tables(report, compared_schemes),
    ]
    return [table for table in tables if table.rows]
