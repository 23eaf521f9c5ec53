"""Route logic shared by the weights and area estimates APIs."""

from typing import Any

from fastapi import Request
from sqlalchemy.orm import Session

from fieldcast.app.accounts.audit import set_audit_detail
from fieldcast.app.accounts.roles import Access
from fieldcast.app.datasets.analysis_requests import RequestStatus, build_request_status, delete_request
from fieldcast.app.datasets.tables import AnalysisRequest


def serialize_request[StatusT: RequestStatus](
    session: Session, access: Access, row: AnalysisRequest, status_class: type[StatusT], **fields: Any
) -> StatusT:
    """Build `status_class` from the request's status and `fields`. Its other fields are read from `row`'s columns."""
    values = build_request_status(session, access, row) | fields
    return status_class(**values, **{name: getattr(row, name) for name in status_class.model_fields.keys() - values})


def delete_and_audit_request(request: Request, session: Session, row: AnalysisRequest) -> None:
    set_audit_detail(request, row.source)
    delete_request(session, row)
