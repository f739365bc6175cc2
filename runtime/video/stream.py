"""Network cameras, through PyAV, which takes options for each stream. Its errors name the URL, so none is passed on."""

import socket
import ssl
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import urlsplit

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from cil.runtime.arrays import Pixels
from cil.runtime.errors import CilError
from cil.runtime.video.settings import CaptureSettings

TIMEOUT_SECONDS = 5.0  # without one, a read can block for ever after a disconnect
SECURE_PORTS = {"https": 443, "rtsps": 322}


def stream_frames(url: str, name: str, settings: CaptureSettings) -> Iterator[Pixels]:
    """RGB frames, and then a CilError."""
    with _open(url, name, settings) as container, suppress(av.FFmpegError):
        stream, converter = container.streams.best("video"), VideoReformatter()
        if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
            raise CilError(f"{name} sends no video that FFmpeg decodes. Set the camera to H.264.")
        stream.codec_context.thread_type, stream.codec_context.thread_count = "AUTO", settings.threads or 1
        for packet in container.demux(stream):
            try:
                pictures = stream.codec_context.decode(packet)
            except av.InvalidDataError:  # the next key frame mends it
                continue
            for picture in pictures:
                yield np.ascontiguousarray(converter.reformat(picture, format="rgb24").to_ndarray(), np.uint8)
    raise CilError(f"No more frames come from {name}.")


def _open(url: str, name: str, settings: CaptureSettings) -> InputContainer:
    options = {"rtsp_flags": "prefer_tcp", "tls_verify": str(int(settings.verify is not False))}
    options |= {"analyzeduration": "1", "fpsprobesize": "0"}  # or else a slow camera's frames outlast the timeout
    # FFmpeg's own list of authorities is a folder of the machine that built it.
    if authorities := settings.ca_file or ssl.get_default_verify_paths().cafile:
        options["ca_file"] = str(authorities)
    try:
        return av.open(url, container_options=options, timeout=TIMEOUT_SECONDS, metadata_errors="replace")
    except (av.FFmpegError, OSError):
        remedy = "Check its address, path and password. In a password, write / ? # as %2F %3F %23."
        raise CilError(f"Cannot open {name}. {_certificate_fault(url, settings) or remedy}") from None


def _certificate_fault(url: str, settings: CaptureSettings) -> str | None:
    """FFmpeg reports every such fault as an input/output error, so the handshake is tried again here."""
    with suppress(OSError, ValueError):
        parts = urlsplit(url)
        if parts.scheme in SECURE_PORTS and parts.hostname and settings.verify is not False:
            address = parts.hostname, parts.port or SECURE_PORTS[parts.scheme]
            try:
                context = ssl.create_default_context(cafile=settings.ca_file)
            except ssl.SSLError:
                return f"{settings.ca_file} holds no certificate. Save it in PEM."
            try:
                with socket.create_connection(address, TIMEOUT_SECONDS) as plain:
                    context.wrap_socket(plain, server_hostname=parts.hostname).close()
            except ssl.SSLCertVerificationError as error:
                return (
                    f"Its certificate is not trusted: {error.verify_message.rstrip('.')}. In the cameras file, "
                    "give it as this camera's ca_file, or set verify: false to take any."
                )
    return None
