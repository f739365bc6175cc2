"""`POST /predict`: an image file in, and JSON, a mask or an overlay out."""

import io
from base64 import b64encode

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import File, FormParser, parse_options_header
from starlette.responses import Response

from cil.runtime.answers.overlay import draw_overlay, encode_confidence, encode_jpeg, encode_mask
from cil.runtime.answers.predictor import LoadedStep
from cil.runtime.errors import CilError
from cil.runtime.server.limits import MAX_FORM_FIELDS, check_image_size
from cil.runtime.server.replies import json_reply, reply
from cil.runtime.sinks.findings import describe_answer, require_confidence
from cil.runtime.vision.images import image_size, read_image

_SEND_ONE = "Send one file, such as with: curl -F image=@photo.jpg"


def predict_upload(step: LoadedStep, body: bytes, content_type: str, form: str) -> Response:
    segments = step.manifest.settings.task == "segmentation"
    if form not in (forms := ("json", "mask", "overlay", "confidence") if segments else ("json", "overlay")):
        raise CilError(f"This model gives no format {form[:40]!r}. Choose one of: {', '.join(forms)}.")
    data = _file(body, content_type)
    if not data:
        raise CilError("The request holds no image. Send one, such as with: curl --data-binary @photo.jpg")
    check_image_size(1, *image_size(data, "The upload")[::-1])
    frame = read_image(io.BytesIO(data), "The upload", value_range=step.manifest.settings.value_range)
    prediction = step.predict(frame)
    if form == "overlay":
        return reply(step, encode_jpeg(draw_overlay(frame, prediction)), "image/jpeg")
    if form == "mask":
        return reply(step, encode_mask(prediction), "image/png")
    if form == "confidence":
        return reply(step, encode_confidence(require_confidence(prediction)), "image/png")
    mask = {"mask": b64encode(encode_mask(prediction)).decode()} if segments else {}
    return json_reply(step, describe_answer(step, frame, prediction) | {"names": step.names} | mask)


def _file(body: bytes, content_type: str) -> bytes:
    """The body, or a form's one file. Starlette's own form parser would spool a large image to the disk."""
    media_type, options = parse_options_header(content_type)
    if media_type.lower() != b"multipart/form-data":
        return body
    parts: list[object] = []

    def keep(part: object) -> None:
        parts.append(part)
        if len(parts) > MAX_FORM_FIELDS:
            raise CilError(f"The form has more than {MAX_FORM_FIELDS} fields. {_SEND_ONE}")

    if boundary := options.get(b"boundary"):
        in_memory = {"MAX_MEMORY_FILE_SIZE": len(body)}
        try:
            parser = FormParser("multipart/form-data", keep, keep, boundary=boundary, config=in_memory)
            parser.write(body)
            parser.finalize()
        except (FormParserError, ValueError) as error:
            raise CilError(f"The form cannot be read: {str(error)[:100]}. {_SEND_ONE}") from error
    files = [part.file_object for part in parts if isinstance(part, File)]
    if len(files) != 1:
        raise CilError(f"The form holds {len(files)} files. {_SEND_ONE}")
    files[0].seek(0)
    return files[0].read()
