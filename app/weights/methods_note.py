"""The methods note that accompanies delivered weights."""

import re
from dataclasses import replace

from fieldcast.app.core.report_tables import ReportTable
from fieldcast.app.weights import report_tables
from fieldcast.models.formatting import format_count
from fieldcast.models.weights.catalog import MODEL_LABELS
from fieldcast.models.weights.results import WeightingReport

BALANCING_TEXT = (
    "then tilted by entropy balancing, so that the respondents come near the whole sample on every predictor. "
    "A ridge penalty limits the tilt, and was chosen in the rehearsal."
)
IPW_TEXT = (
    "Each respondent's design weight was divided by their chance of responding, as predicted by the model “{model}”"
)
SCHEME_DESCRIPTIONS = {
    "unweighted": "Every respondent has the same weight.",
    "base": "The respondents' design weights were scaled up by one factor.",
    "existing": "The weight that came with the data was rescaled.",
    "raking": "The respondents' design weights were raked to the whole sample's totals of {raked_on}.",
    "balancing": f"The respondents started from their design weights, which were {BALANCING_TEXT}",
    "balancing_lasso": f"{IPW_TEXT}. The weights were {BALANCING_TEXT}",
    "population_raking": "The respondents' design weights were raked to the population margins that were supplied.",
    "population": "The weights that did best in the rehearsal were raked to the population margins that were supplied.",
    "ipw": f"{IPW_TEXT}.",
    "trimmed": f"{IPW_TEXT}. These adjustments were capped at their 1st and 99th percentiles.",
    "classes": "Cases were put in five classes by their chance of responding, as predicted by the model “{model}”. "
    "In each, the respondents' design weights were scaled up to the class's total.",
}


def build_note_sections(report: WeightingReport) -> dict[str, list[str]]:
    """Return the note's paragraphs by section heading."""
    delivered = report.get_scheme(report.delivered)
    adjustment, _, model = delivered.name.partition("_")
    description = SCHEME_DESCRIPTIONS.get(delivered.name, SCHEME_DESCRIPTIONS[adjustment]).format(
        model=MODEL_LABELS.get(model), raked_on=", ".join(report.raked_on)
    )
    if report.overshoot and report.delivered == report.recommended:
        description += (
            f" Since the penalty leaves predictors short, the balancing aimed {report.overshoot:.0%} past each target."
        )
    sample_text = (
        f"Of {format_count(report.cases, 'case')} in scope, {report.respondents:,} responded: "
        f"{report.response_rate:.1%} under the design weights. For variances the design has {report.strata:,} "
        f"{'stratum' if report.strata == 1 else 'strata'} and {format_count(report.clusters, 'sampling unit')}."
    )
    if report.two_phase:
        sample_text += (
            " Open cases were subsampled for a second phase. Those selected have their base weight divided by their "
            "chance of selection, and those left out have none."
        )
    sections = {
        "Sample": [sample_text],
        "Weights": [
            f"{description} The effective sample size (Kish) is {delivered.effective_n:,.0f}, and the largest weight "
            f"is {delivered.largest_to_median:.1f} times the median."
        ],
        "Choice of scheme": _describe_scheme_selection(report),
        "Variances": [
            "Standard errors come from linearisation. They allow for strata, clusters, any second phase, and the "
            "totals that raking or balancing holds fixed. Predicted chances of response are taken as known."
        ],
        "Limits": [
            "Weights remove only the bias that is related to what is known about nonrespondents. The gaps are to the "
            "whole sample, which has sampling error of its own.",
            *report.warnings,
            *report.notes,
        ],
    }
    if report.replicates:
        sections["Variances"].append(
            f"The {report.replicates} replicate weights are a Rao-Wu bootstrap of sampling units within strata, with "
            "any raking or balancing done again in each. A variance is the mean squared difference between the "
            f"replicates' estimates and the estimate. The seed was {report.seed}."
        )
    return sections


def _describe_scheme_selection(report: WeightingReport) -> list[str]:
    paragraphs = []
    if report.predictors:
        paragraphs.append(
            f"{len(report.schemes)} schemes were compared, using {format_count(len(report.predictors), 'predictor')}. "
            "In a rehearsal, groups of related predictors were hidden in turn, and each scheme was scored by how near "
            "its respondents came to the whole sample on them."
        )
    if report.models:
        paragraphs.append(
            f"The models of response were: {', '.join(model.label for model in report.models)}. Each case's chance "
            "came from five-fold cross-validation, with all coding and tuning inside the training folds."
        )
    if report.benchmarks:
        names = ", ".join(dict.fromkeys(benchmark.variable for benchmark in report.benchmarks))
        related = f" So were these related items: {', '.join(report.related)}." if report.related else ""
        paragraphs.append(
            f"These benchmarks were held out for the test: {names}.{related} Their intervals come from 1,000 "
            "resamples of sampling units within strata, with each scheme's adjustment held fixed."
        )
    paragraphs.append(f"“{report.get_scheme(report.recommended).label}” is recommended. {report.reason}")
    if report.delivered != report.recommended:
        paragraphs.append(f"“{report.get_scheme(report.delivered).label}” was asked for, and is delivered instead.")
    if leaking_variables := [exclusion.variable for exclusion in report.left_out if exclusion.gives_away_response]:
        paragraphs.append(
            f"These variables give away who responded, and were left out: {', '.join(leaking_variables)}."
        )
    return paragraphs


def build_note_tables(report: WeightingReport) -> list[ReportTable]:
    compared_schemes = report_tables.select_compared_schemes(report)
    schemes_table = report_tables.build_schemes_table(report, include_all=False)
    printed_columns = [
        column for column in schemes_table.columns if column.key not in ("against_recommended", "largest_to_median")
    ]
    scheme_tables = [
        replace(schemes_table, columns=printed_columns),
        report_tables.build_gaps_table(report, compared_schemes),
    ]
    tables = [*scheme_tables, *report_tables.build_estimate_tables(report, compared_schemes)]
    return [table for table in tables if table.rows]


def render_note_markdown(report: WeightingReport, source: str) -> str:
    def escape_markdown(text: str) -> str:
        return re.sub(r"([\\`*|<\[])", r"\\\1", text)

    def format_row(cells: list[str]) -> str:
        return f"| {' | '.join(map(escape_markdown, cells))} |"

    blocks = [f"# Weights for {escape_markdown(source)}: methods"]
    for heading, text in build_note_sections(report).items():
        blocks += [f"## {heading}", *map(escape_markdown, text)]
    for table in build_note_tables(report):
        lines = [format_row([column.label for column in table.columns]), format_row(["---"] * len(table.columns))]
        lines += [
            format_row([column.format_with_interval(record.get(column.key), "") for column in table.columns])
            for record in table.rows
        ]
        blocks += [f"## {table.title}", "\n".join(lines)]
    return "\n\n".join(blocks) + "\n"
