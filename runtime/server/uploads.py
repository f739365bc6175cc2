"""`POST /predict`: an image file in, and JSON, a mask or an overlay out."""

import io
from base64 import b64encode
from email.message import Message

from starlette.responses import Response

from cil.runtime.errors import CilError
from cil.runtime.images import open_image, read_image
from cil.runtime.overlay import draw_overlay, encode_jpeg, encode_mask
from cil.runtime.predictor import LoadedStep
from cil.runtime.server.findings import describe_answer
from cil.runtime.server.limits import check_image_size
from cil.runtime.server.replies import json_reply, reply

MAX_FORM_FIELDS = 16


def predict_upload(step: LoadedStep, body: bytes, content_type: str, form: str) -> Response:
    segments = step.manifest.settings.task == "segmentation"
    if form not in (forms := ("json", "mask", "overlay") if segments else ("json", "overlay")):
        raise CilError(f"This model gives no format {form[:40]!r}. Choose one of: {', '.join(forms)}.")
    data = _file(body, content_type)
    if not data:
        raise CilError("The request holds no image. Send one, such as with: curl --data-binary @photo.jpg")
    with open_image(io.BytesIO(data), "The upload") as image:
        check_image_size(1, image.height, image.width)
    frame = read_image(io.BytesIO(data), "The upload", value_range=step.manifest.settings.value_range)
    prediction = step.predict(frame)
    if form == "overlay":
        return reply(step, encode_jpeg(draw_overlay(frame, prediction)), "image/jpeg")
    if form == "mask":
        return reply(step, encode_mask(prediction), "image/png")
    mask = {"mask": b64encode(encode_mask(prediction)).decode()} if segments else {}
    return json_reply(step, describe_answer(step, frame, prediction) | {"names": step.names} | mask)


def _file(body: bytes, content_type: str) -> bytes:
    """The body, or a form's one file. Starlette's own form parser would spool a large image to the disk."""
    header = Message()
    header["content-type"] = content_type
    if header.get_content_type() != "multipart/form-data":
        return body
    boundary = b"\r\n--" + header.get_boundary("").encode(errors="replace")
    parts = [part.partition(b"\r\n\r\n") for part in (b"\r\n" + body).split(boundary, MAX_FORM_FIELDS + 1)[1:-1]]
    files = [content for headers, _, content in parts if b"filename" in headers.lower()]
    if len(files) != 1:
        raise CilError(f"The form holds {len(files)} files. Send one, such as with: curl -F image=@photo.jpg")
    return files[0]
