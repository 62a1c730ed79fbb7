import json
from http import HTTPStatus

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from shared.errors import Invalid, Problem, TooLarge
from shared.limits import MAX_TEXT_BYTES, TEXT_TOO_LARGE

# JSON may spell one byte of text with six.
MAX_BODY_BYTES = 6 * MAX_TEXT_BYTES + 4096


async def read_body(request: Request, limit: int = MAX_BODY_BYTES, too_large: str = TEXT_TOO_LARGE) -> bytes:
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > limit:
                raise TooLarge(too_large)
    except ClientDisconnect:
        raise Invalid("The caller hung up before its request had been read.") from None
    return bytes(body)


async def problem_response(_request: object, error: Exception) -> Response:
    """Any error as `application/problem+json` (RFC 9457)."""
    if isinstance(error, Problem):
        status, detail = error.status, str(error)
    elif isinstance(error, HTTPException):
        status, detail = error.status_code, f"{error.detail}; /docs lists the routes."
    else:
        status, detail = 500, "The hub failed unexpectedly; its log has the cause."
    headers = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}.get(status)
    body = {"type": "about:blank", "title": HTTPStatus(status).phrase, "status": status, "detail": detail}
    return Response(json.dumps(body), status, headers, "application/problem+json")
