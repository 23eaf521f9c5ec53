"""Route logic shared by the weights and area estimates pages."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from fastapi import Request, Response
from sqlalchemy.orm import Session
from starlette.datastructures import FormData

from fieldcast.app.accounts.audit import set_audit_detail
from fieldcast.app.accounts.roles import Access
from fieldcast.app.datasets import analysis_requests
from fieldcast.app.datasets.request_api import delete_and_audit_request
from fieldcast.app.datasets.storage import list_datasets
from fieldcast.app.datasets.tables import AnalysisRequest
from fieldcast.app.web.rendering import build_page_url, redirect_to, render_page


def read_form_values(form: FormData) -> dict[str, Any]:
    """Return the form's fields as stripped text, omitting blank ones so that their defaults apply."""
    return {name: text for name, value in form.items() if (text := str(value).strip())}


@dataclass(frozen=True)
class RequestPages[RowT: AnalysisRequest, ReportT]:
    """The list, result and deletion pages of one type of analysis request."""

    section: str
    """Both the URL path within a survey and the template directory."""
    request_class: type[RowT]
    load_report: Callable[[Access, RowT], ReportT]

    def render_list(self, request: Request, access: Access, session: Session, **context: Any) -> Response:
        rows = analysis_requests.list_requests(session, access, self.request_class)
        return render_page(
            request,
            f"{self.section}/index.html",
            section=self.section,
            rows_with_state=[(row, analysis_requests.get_request_state(session, row)) for row in rows],
            waves=analysis_requests.list_wave_choices(session, access),
            datasets=list_datasets(session, access.survey.id) if access.is_manager else [],
            **context,
        )

    def render_result(
        self,
        request: Request,
        access: Access,
        session: Session,
        request_id: int,
        tab: str,
        build_context: Callable[[RowT, ReportT], dict[str, Any]],
    ) -> Response:
        """Render the template `tab` with the variables from `build_context`, or the progress of an unfinished job."""
        row = analysis_requests.get_request(session, access, self.request_class, request_id)
        context: dict[str, Any] = {"section": self.section, "row": row}
        if not row.done:
            job = analysis_requests.find_request_job(session, row)
            return render_page(request, f"{self.section}/layout.html", job=job, **context)
        report = self.load_report(access, row)
        context |= {"report": report, "has_data_changed": analysis_requests.has_data_changed(access, row)}
        return render_page(request, f"{self.section}/{tab}.html", **context, **build_context(row, report))

    def redirect_to_submitted(self, request: Request, row: RowT) -> Response:
        """Record the new request's source in the audit log, and redirect to its result page."""
        set_audit_detail(request, row.source)
        return redirect_to(build_page_url(request, f"{self.section}/{row.id}"))

    def delete_and_redirect(
        self, request: Request, access: Access, session: Session, request_id: int, message: str
    ) -> Response:
        """Delete the request and redirect to the list. `message` is a format string with the field `source`."""
        row = analysis_requests.get_request(session, access, self.request_class, request_id)
        delete_and_audit_request(request, session, row)
        return redirect_to(build_page_url(request, self.section), message.format(source=row.source))
