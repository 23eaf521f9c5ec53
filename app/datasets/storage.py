"""Storage of datasets in the database, the only storage that all workers share."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC, date, datetime, time
from typing import TYPE_CHECKING, BinaryIO

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from fieldcast.app.core.errors import LimitExceededError, NotFoundError
from fieldcast.app.datasets.tables import Dataset
from fieldcast.app.imports.upload_storage import enable_secure_delete, spool_uploads

if TYPE_CHECKING:
    from fieldcast.app.datasets.data_table import DataTable

MAX_CELLS = 50_000_000
# A column with fewer distinct values is treated as categorical codes, whatever its heading.
MIN_DISTINCT_PERSONAL_VALUES = 20
LINE_NUMBER_COLUMN = "#line"


def store_dataset(
    session: Session,
    survey_id: int,
    file_name: str | None,
    file: BinaryIO,
    uploaded_by: str,
    worksheet: str | None = None,
    keep_columns: Iterable[str] = (),
) -> Dataset:
    """Parse and store an uploaded file, omitting personal-looking columns that are not in `keep_columns`."""
    import pyarrow as pa

    from fieldcast.app.datasets.data_table import DataTable
    from fieldcast.app.datasets.reader import read_table
    from fieldcast.app.imports.privacy import is_personal_column
    from fieldcast.app.records.arrays import serialize_table

    with spool_uploads([(file_name, file)]) as (source,):
        table = read_table(source, worksheet=worksheet)
    grid, exempt_headings = table.grid, table.match_headings(keep_columns)
    if (cell_count := len(grid) * len(grid.columns)) > MAX_CELLS:
        raise LimitExceededError(
            f"{grid.name} has {cell_count:,} cells, which exceeds the limit of {MAX_CELLS:,}. Remove unused columns.",
            reason="limit-exceeded",
        )
    personal_headings = [
        heading
        for key, heading in grid.headings.items()
        if heading not in exempt_headings
        and len(grid.columns[key].dictionary) >= min(MIN_DISTINCT_PERSONAL_VALUES, len(grid) / 2)
        and is_personal_column(key, heading, grid.columns[key])
    ]
    headings = {key: heading for key, heading in grid.headings.items() if heading not in personal_headings}
    grid = replace(grid, headings=headings, columns={key: grid.columns[key] for key in headings})
    dataset = Dataset(
        survey_id=survey_id,
        name=grid.name,
        rows=len(grid),
        columns=[
            {
                "name": name,
                "numeric": series.dtype.kind == "f",
                "distinct": series.nunique(),
                "blank": int(series.isna().sum()),
            }
            for name, series in DataTable(grid).frame.items()
        ],
        left_out=personal_headings,
        layout={
            "headings": list(headings.items()),
            "decimal_point": grid.prefers_decimal_point,
            "labels": {key: labels for key, labels in grid.labels.items() if key in headings},
        },
        body=serialize_table(pa.table(grid.columns | {LINE_NUMBER_COLUMN: grid.line_numbers})),
        uploaded_by=uploaded_by,
    )
    session.add(dataset)
    session.flush()
    return dataset


def load_dataset_table(dataset: Dataset) -> DataTable:
    """Decode the dataset's cells. Its session must be open, because `body` and `layout` are deferred columns."""
    from fieldcast.app.datasets.data_table import DataTable
    from fieldcast.app.imports.grid import Grid
    from fieldcast.app.records.arrays import deserialize_table, to_array

    cells, layout = deserialize_table(dataset.body), dataset.layout
    headings = dict(layout["headings"])
    columns, line_numbers = {key: to_array(cells[key]) for key in headings}, cells[LINE_NUMBER_COLUMN].to_numpy()
    return DataTable(
        Grid(
            dataset.name,
            headings,
            columns,
            line_numbers,
            prefers_decimal_point=layout["decimal_point"],
            labels=layout["labels"],
        )
    )


def load_dataset_tables(session: Session, *dataset_ids: int | None) -> list[DataTable | None]:
    """Return the table of each id in `dataset_ids`, with None for an id of None."""
    return [
        load_dataset_table(session.get_one(Dataset, dataset_id)) if dataset_id else None for dataset_id in dataset_ids
    ]


def list_datasets(session: Session, survey_id: int) -> list[Dataset]:
    return list(session.scalars(select(Dataset).filter_by(survey_id=survey_id).order_by(Dataset.id.desc())))


def get_dataset(session: Session, survey_id: int, dataset_id: int) -> Dataset:
    dataset = session.get(Dataset, dataset_id)
    if dataset is None or dataset.survey_id != survey_id:
        raise NotFoundError(f"Uploaded table {dataset_id} does not exist in this survey.", reason="dataset-not-found")
    return dataset


def delete_permanently(session: Session, row: object) -> None:
    """Delete `row` and, by foreign-key cascade, everything derived from it."""
    enable_secure_delete(session)
    session.delete(row)


def erase_datasets(session: Session, survey_id: int, before: date) -> int:
    """Delete the datasets uploaded before the date `before` (UTC), and return their count."""
    is_expired = Dataset.created_at < datetime.combine(before, time(), UTC)
    return len(
        session.scalars(delete(Dataset).filter_by(survey_id=survey_id).where(is_expired).returning(Dataset.id)).all()
    )
