"""ETags for API reads, so that polling an unchanged resource returns 304 with no body."""

from hashlib import blake2b

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send


class ETagMiddleware:
    """Sets the ETag to a digest of the authenticated response's body, so it is valid for any route and role."""

    def __init__(self, app: ASGIApp, prefix: str) -> None:
        self.app, self.prefix = app, prefix

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] != "GET" or not scope["path"].startswith(self.prefix):
            return await self.app(scope, receive, send)
        start_message: Message = {}
        body_chunks: list[bytes] = []

        async def send_with_etag(message: Message) -> None:
            if message["type"] == "http.response.start" and message["status"] == 200:
                start_message.update(message)
            elif not start_message:
                await send(message)
            else:
                body_chunks.append(message.get("body", b""))
                if not message.get("more_body"):
                    await _send_conditional_response(Headers(scope=scope), start_message, b"".join(body_chunks), send)

        return await self.app(scope, receive, send_with_etag)


async def _send_conditional_response(request_headers: Headers, start_message: Message, body: bytes, send: Send) -> None:
    # The ETag is weak because the same body may be sent with or without compression.
    etag = f'"{blake2b(body, digest_size=16).hexdigest()}"'
    client_etags = {
        client_etag.strip().removeprefix("W/")
        for header_value in request_headers.getlist("If-None-Match")
        for client_etag in header_value.split(",")
    }
    if client_etags & {etag, "*"}:
        start_message, body = start_message | {"status": 304, "headers": []}, b""  # type: ignore[operator]
    MutableHeaders(scope=start_message)["ETag"] = f"W/{etag}"
    await send(start_message)
    await send({"type": "http.response.body", "body": body})
