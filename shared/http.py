import json
from http import HTTPStatus

from starlette.exceptions import HTTPException
from starlette.responses import Response

from shared.errors import Problem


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
