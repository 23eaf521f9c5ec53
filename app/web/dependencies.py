"""FastAPI dependencies and parameter types shared by all routes."""

from collections.abc import Iterator
from typing import Annotated

from fastapi import Depends, Path, Request
from sqlalchemy.orm import Session
from starlette.datastructures import FormData

from fieldcast.app.core.database import MAX_ROW_ID, begin_transaction


def open_request_session() -> Iterator[Session]:
    with begin_transaction() as session:
        yield session


# Function scope commits before the response is sent, so a success response implies that the data are stored.
Db = Annotated[Session, Depends(open_request_session, scope="function")]
RowId = Annotated[int, Path(ge=1, le=MAX_ROW_ID)]


async def read_form_data(request: Request) -> FormData:
    # The column-mapping form has one field per column, and a file can have thousands of columns.
    return await request.form(max_files=0, max_fields=50_000)


PostedForm = Annotated[FormData, Depends(read_form_data)]
