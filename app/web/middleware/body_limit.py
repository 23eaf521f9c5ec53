"""Request size limit. Starlette's built-in limit would respond in plain text instead of a problem document."""

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fieldcast.app.imports.limits import LIMITS


class BodyLimitMiddleware:
    """Responds 413 as soon as the declared or received body size exceeds the limit for its content type."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        headers, received_bytes = Headers(scope=scope), 0
        has_files = headers.get("Content-Type", "").lower().startswith("multipart/")
        limit_name = "bytes in an upload" if has_files else "bytes in a request without files"
        content_length = headers.get("Content-Length", "")

        async def receive_within_limit() -> Message:
            nonlocal received_bytes
            if max(received_bytes, int(content_length) if content_length.isdecimal() else 0) > LIMITS[limit_name]:
                raise HTTPException(
                    413, f"The request is past the limit of {LIMITS[limit_name]:,} {limit_name}. Send it in parts."
                )
            message = await receive()
            received_bytes += len(message.get("body", b""))
            return message

        return await self.app(scope, receive_within_limit, send)
