"""The server's limits, which docs/serve.md states, and the error that answers a request past one."""

from cil.runtime.errors import CilError

MAX_BODY_BYTES = 64 * 2**20  # also after decompression
MAX_PIXELS = 25_000_000  # in one request
MAX_SIDE = 16_384
MAX_BATCH = 64
MAX_ZONES_BYTES = 2**18
MAX_QUEUE = 16  # requests that upload, wait or run
MAX_STREAMS = 16
MAX_CONNECTIONS = 64
SPARE_CONNECTIONS = 64  # beyond those, for health, metrics and inference alone
MAX_FORM_FIELDS = 16
PATIENCE_SECONDS = 30  # for a request's headers, for its body, and for the client to take the reply


class Refusal(CilError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def check_body_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise Refusal(413, f"The body has more than {MAX_BODY_BYTES:,} bytes. Send a smaller image, or fewer.")


def check_image_size(count: int, height: int, width: int) -> None:
    if count > MAX_BATCH:
        raise Refusal(413, f"The batch has {count:,} images, and the limit is {MAX_BATCH}. Send fewer at a time.")
    if max(height, width) > MAX_SIDE or count * height * width > MAX_PIXELS:
        raise Refusal(
            413, f"A request may hold {MAX_PIXELS:,} pixels, and {MAX_SIDE:,} a side. Send a smaller image, or fewer."
        )
