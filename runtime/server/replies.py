"""Replies, each of which names the step behind it."""

import json
from collections.abc import Mapping

from starlette.requests import Request
from starlette.responses import Response

from cil.runtime.answers.predictor import LoadedStep
from cil.runtime.errors import CilError

HASH_HEADER = "cil-model-hash"
NO_MODEL = "none"


def parameters(request: Request, *known: str) -> Mapping[str, str]:
    """One that is ignored would look as if it had been obeyed."""
    for name in request.query_params:
        if name not in known:
            raise CilError(f"{request.url.path} has no parameter {name[:40]!r}. It takes: {', '.join(known)}.")
    return request.query_params


def reply(step: LoadedStep | None, body: bytes, media_type: str, headers: Mapping[str, str] | None = None) -> Response:
    return Response(
        body, headers={HASH_HEADER: step.hash if step else NO_MODEL, **(headers or {})}, media_type=media_type
    )


def json_bytes(document: object) -> bytes:
    return json.dumps(document, separators=(",", ":")).encode()


def json_reply(step: LoadedStep | None, document: object) -> Response:
    return reply(step, json_bytes(document), "application/json")


def error_reply(step: LoadedStep | None, status: int, message: str) -> Response:
    response = json_reply(step, {"error": message, "model_hash": step and step.hash})
    response.status_code = status
    if status == 401:  # a browser then asks for the token, as a password
        response.headers["www-authenticate"] = 'Basic realm="cil: any name, and the token as password", charset="UTF-8"'
    if status == 503:
        response.headers["retry-after"] = "1"
    return response
