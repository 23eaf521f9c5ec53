"""Report tables, rendered from the same rows as HTML, CSV or xlsx."""

import csv
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from html import escape
from io import BytesIO, StringIO
from typing import Any, Literal
from urllib.parse import quote

from markupsafe import Markup
from starlette.responses import Response

from fieldcast.app.core import formatting
from fieldcast.models.formatting import format_probability

ColumnType = Literal["text", "number", "percent", "chance", "money", "date", "flag"]
XLSX_MEDIA_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
MAX_NOWRAP_LENGTH = 16
FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r", "\n")


@dataclass(frozen=True)
class ReportColumn:
    """A column of a `ReportTable`: the row key that it reads and how its values are formatted."""

    key: str
    """Key of the value in each row, and the column header in downloads."""
    label: str
    column_type: ColumnType = "text"
    decimal_places: int = 0
    link_key: str | None = None
    """Key of the row's URL that the cell links to."""
    has_interval: bool = False
    """Whether values have `mean`, `low` and `high`, which are exported as three columns."""
    help_text: str | None = None

    @property
    def is_numeric(self) -> bool:
        return self.column_type in ("number", "percent", "chance", "money")

    def format_value(self, value: Any, currency: str) -> str:
        if formatting.is_missing(value):
            return formatting.MISSING_VALUE_TEXT
        match self.column_type:
            case "number":
                return formatting.format_number(value, self.decimal_places)
            case "percent":
                return formatting.format_percent(value, self.decimal_places)
            case "chance":
                return format_probability(value)
            case "money":
                return formatting.format_currency(value, currency, self.decimal_places)
            case "date":
                return formatting.format_date(value)
            case "flag":
                return "Yes" if value else "No"
        return str(value)

    def format_with_interval(self, value: Any, currency: str) -> str:
        """Format `value` as plain text, followed by its interval if the column has one."""
        if not self.has_interval or value is None:
            return self.format_value(value, currency)
        mean, low, high = (self.format_value(number, currency) for number in (value.mean, value.low, value.high))
        return f"{mean} ({low} to {high})"


@dataclass(frozen=True)
class ReportTable:
    """A titled table that a page displays and offers for download."""

    name: str
    """File name stem of the download; unique within a page."""
    title: str
    columns: Sequence[ReportColumn]
    rows: Sequence[Mapping[str, Any]]
    empty_message: str = "Nothing to show."
    total_row_count: int | None = None
    """Row count of the full table, if `rows` holds only its first rows."""

    def iter_export_rows(self) -> Iterator[list[Any]]:
        """Yield the header, then each row, with intervals expanded to three columns and missing values as None."""
        attributes_by_suffix: dict[bool, dict[str, str]] = {
            False: {"": ""},
            True: {"": "mean", "_low": "low", "_high": "high"},
        }
        yield [column.key + suffix for column in self.columns for suffix in attributes_by_suffix[column.has_interval]]
        for row in self.rows:
            values = (
                getattr(row.get(column.key), attribute, None) if attribute else row.get(column.key)
                for column in self.columns
                for attribute in attributes_by_suffix[column.has_interval].values()
            )
            yield [None if formatting.is_missing(value) else value for value in values]


def render_row_cells(row: Mapping[str, Any], columns: Sequence[ReportColumn], currency: str) -> Markup:
    """Render a row's `<td>` elements. Written in Python because a Jinja macro per cell is several times slower."""
    cells = []
    for column in columns:
        value = row.get(column.key)
        estimate = value if column.has_interval else None
        value = estimate.mean if estimate else value
        text = escape(column.format_value(value, currency))
        css_class = "num" if column.is_numeric else "nowrap" if len(text) <= MAX_NOWRAP_LENGTH else ""
        if column.link_key and row.get(column.link_key):
            text = f'<a href="{escape(row[column.link_key])}">{text}</a>'
        if estimate:
            low, high = column.format_value(estimate.low, currency), column.format_value(estimate.high, currency)
            text += f' <span class="range">{escape(low)} to {escape(high)}</span>'
        sort_value = "" if column.column_type == "text" or formatting.is_missing(value) else escape(str(value))
        cells.append(f'<td class="{css_class}" data-order="{sort_value}">{text}</td>')
    return Markup("".join(cells))


def escape_formula(value: Any) -> Any:
    """Prefix text that a spreadsheet would evaluate as a formula with an apostrophe (CSV injection)."""
    return "'" + value if isinstance(value, str) and value.startswith(FORMULA_PREFIXES) else value


def to_csv(table: ReportTable) -> bytes:
    buffer = StringIO()
    csv.writer(buffer).writerows(map(escape_formula, row) for row in table.iter_export_rows())
    # Without the byte-order mark, Excel reads UTF-8 as the local code page.
    return buffer.getvalue().encode("utf-8-sig")


def to_xlsx(table: ReportTable) -> bytes:
    from xlsxwriter import Workbook

    buffer = BytesIO()
    options = {"in_memory": True, "nan_inf_to_errors": True, "remove_timezone": True}
    with Workbook(buffer, options) as workbook:
        worksheet = workbook.add_worksheet()
        # By default `write` converts strings that look like formulas or URLs.
        worksheet.add_write_handler(str, lambda worksheet, *cell_arguments: worksheet.write_string(*cell_arguments))
        for value_type, number_format in ((date, "yyyy-mm-dd"), (datetime, "yyyy-mm-dd hh:mm")):
            cell_format = workbook.add_format({"num_format": number_format})
            worksheet.add_write_handler(
                value_type,
                lambda worksheet, cell_row, cell_column, value, _=None, date_format=cell_format: (
                    worksheet.write_datetime(cell_row, cell_column, value, date_format)
                ),
            )
        for row_index, row in enumerate(table.iter_export_rows()):
            worksheet.write_row(row_index, 0, row)
        worksheet.freeze_panes(1, 0)
        worksheet.autofit()
    return buffer.getvalue()


def build_attachment_response(body: bytes, file_name: str, media_type: str) -> Response:
    content_disposition = f"attachment; filename*=UTF-8''{quote(file_name, safe='')}"
    return Response(body, media_type=media_type, headers={"Content-Disposition": content_disposition})


def build_download_response(table: ReportTable, extension: Literal["csv", "xlsx"]) -> Response:
    body, media_type = (to_csv(table), "text/csv") if extension == "csv" else (to_xlsx(table), XLSX_MEDIA_TYPE)
    return build_attachment_response(body, f"{table.name}.{extension}", media_type)


def drop_empty_columns(columns: Sequence[ReportColumn], rows: Sequence[Mapping[str, Any]]) -> list[ReportColumn]:
    """Return the columns that have a non-missing value in at least one row."""
    return [column for column in columns if any(not formatting.is_missing(row.get(column.key)) for row in rows)]
