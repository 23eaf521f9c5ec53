"""The Prometheus metrics endpoint."""

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from fieldcast.app.core.errors import ForbiddenError
from fieldcast.app.operations.metrics import render_metrics
from fieldcast.app.web.dependencies import Db
from fieldcast.app.web.permissions import AuthenticatedActor, require_scope

router = APIRouter(tags=["Operations"])


@router.get("/metrics", operation_id="metrics_api_v1_metrics_get", response_class=PlainTextResponse, name="Metrics")
def get_metrics(actor: AuthenticatedActor, db: Db) -> Response:
    """The service's metrics, for Prometheus. `fieldcast token create prometheus --scope metrics` makes its token."""
    require_scope(actor, "manage", "read", "metrics")
    if not actor.is_administrator or actor.restricted_survey_id is not None:
        raise ForbiddenError(
            f"The metrics need a token for the whole installation, which {actor.name} is not.",
            reason="administrator-required",
        )
    return Response(render_metrics(db), media_type=CONTENT_TYPE_PLAIN_0_0_4)
