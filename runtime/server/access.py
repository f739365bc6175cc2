"""Who may ask."""

import ipaddress
import re
import secrets
from base64 import b64decode

from starlette.datastructures import Headers

from cil.runtime.errors import CilError
from cil.runtime.server.limits import Refusal

MAKE_TOKEN = "export CIL_TOKEN=$(openssl rand -hex 16)"


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def read_token(text: str | None, host: str) -> str | None:
    token = (text or "").strip()
    if not token and not is_loopback(host):
        raise CilError(f"--host {host} lets other machines in, so it needs a token. Set one with: {MAKE_TOKEN}")
    if not re.fullmatch(r"[ -~]*", token):
        raise CilError(f"The token must be printable ASCII, because it travels in a header. Set one with: {MAKE_TOKEN}")
    return token or None


def check_access(headers: Headers, token: str | None) -> None:
    host = headers.get("host", "localhost")
    if token and not secrets.compare_digest(_offered_token(headers.get("authorization", "")), token.encode()):
        raise Refusal(401, "This server needs its token. Send the header: Authorization: Bearer TOKEN")
    # A web page can point its own name at 127.0.0.1, and so watch the camera through the user's browser.
    if not token and not is_loopback(re.sub(r":[0-9]*$", "", host).strip("[]")):
        raise Refusal(403, "Without a token, this server answers only as localhost. Use that name, or set CIL_TOKEN.")
    if "origin" in headers and headers["origin"].partition("://")[2] != host:
        raise Refusal(403, "Pages of other sites may not ask or send anything here. Use a program.")
    # A browser names no origin for a picture or a script. A link from another site is the user's own doing.
    if headers.get("sec-fetch-site") in ("cross-site", "same-site") and headers.get("sec-fetch-dest") != "document":
        raise Refusal(403, "Pages of other sites may not load anything from here. Open this server's own page.")


def _offered_token(authorization: str) -> bytes:
    scheme, _, value = authorization.partition(" ")
    try:
        if scheme.lower() == "basic":
            return b64decode(value).partition(b":")[2]
    except ValueError:
        return b""
    return value.strip().encode() if scheme.lower() == "bearer" else b""
