"""`/zones`: reading and replacing a camera's zones, lines, scale and rules."""

import asyncio
import hashlib
import math
import re
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import UNSET, UnsetType
from msgspec.structs import replace
from starlette.requests import Request
from starlette.responses import Response

from cil.runtime.cameras.camera import Camera
from cil.runtime.cameras.layout_keys import written
from cil.runtime.cameras.saving import ChangedMeanwhile
from cil.runtime.errors import CilError
from cil.runtime.model.manifest import ClassRecord
from cil.runtime.scenes.identity import identify
from cil.runtime.scenes.layout import Layout
from cil.runtime.scenes.shapes import NAME_PATTERN, Named, Shape, Zone
from cil.runtime.server.limits import MAX_ZONES_BYTES, Refusal
from cil.runtime.server.replies import json_reply
from cil.runtime.server.service import Service
from cil.runtime.sinks.findings import Document

_LISTS = ("zones", "lines", "rules")


class _Drawing(msgspec.Struct, forbid_unknown_fields=True):
    """Zones and lines are required, so that a request that forgets one does not erase it. What is left out stays."""

    zones: list[dict[str, Any]]
    lines: list[dict[str, Any]]
    rules: list[dict[str, Any]] | UnsetType = UNSET
    scale: dict[str, Any] | UnsetType | None = UNSET
    frame: list[Any] | UnsetType | None = UNSET
    revision: str | None = None  # of what was edited; without one, the request replaces whatever is there
    saved: bool = False  # with `ids`, so that a reply may be sent back as it is
    ids: Any = None


def describe_layout(layout: Layout, classes: Sequence[ClassRecord] = ()) -> Document:
    """With the present names of `classes`."""

    def names(item: Named) -> list[str]:
        return [
            record.name if record else name for name, record in zip(item.classes, item.records(classes), strict=True)
        ]

    def describe_shape(shape: Shape) -> Document:
        trigger = {"trigger": True} if isinstance(shape, Zone) and shape.trigger else {}
        return {"name": shape.name, "points": shape.points, "classes": names(shape), "anchor": shape.anchor} | trigger

    def describe_rule(rule: Named) -> Document:
        fields = msgspec.structs.asdict(rule) | {"classes": names(rule), "class_ids": None}
        return {key: value for key, value in fields.items() if value is not None and value is not False}

    return {
        "zones": list(map(describe_shape, layout.zones)),
        "lines": list(map(describe_shape, layout.lines)),
        "rules": list(map(describe_rule, layout.rules)),
        "scale": msgspec.to_builtins(layout.scale),
        "frame": layout.drawn_wh,
    }


class ZonesRoute:
    def __init__(self, service: Service) -> None:
        self._service, self._turn = service, asyncio.Lock()

    async def answer(self, request: Request) -> Response:
        if not (camera := self._service.camera(request)):
            raise Refusal(404, "There are no zones without a source. Start the server with --source or --cameras.")
        step = self._service.watcher.current
        classes = step.manifest.classes if step else ()
        if request.method == "PUT":
            await self._replace(camera, _read_drawing(await self._service.body(request)), classes)
        layout = camera.layout
        ids = {kind: {shape.name: shape.id for shape in getattr(layout, kind)} for kind in ("zones", "lines")}
        return json_reply(
            step,
            describe_layout(layout, classes)
            | {"ids": ids, "revision": _revision(layout), "saved": self._service.is_saved(camera)},
        )

    async def _replace(self, camera: Camera, drawing: _Drawing, classes: Sequence[ClassRecord]) -> None:
        async with self._turn:
            before = camera.layout
            layout = _redrawn(before, drawing, classes)
            # A request that is sent again, after its answer was lost, meets its own changes.
            if drawing.revision not in (None, _revision(before)) and written(layout) != written(before):
                raise Refusal(409, "These zones and rules were changed meanwhile. Nothing is saved. Read them again.")
            try:
                await asyncio.to_thread(self._service.save_layout, camera, layout)
            except ChangedMeanwhile as error:
                raise Refusal(409, str(error)) from error


def _revision(layout: Layout) -> str:
    return hashlib.sha256(msgspec.json.encode(written(layout))).hexdigest()[:16]


def _read_drawing(body: bytes) -> _Drawing:
    if len(body) > MAX_ZONES_BYTES:
        raise Refusal(413, f"Zones and lines may take {MAX_ZONES_BYTES:,} bytes. Draw them with fewer points.")
    try:
        return msgspec.json.decode(body, type=_Drawing)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise CilError(f"These zones and lines cannot be used: {error}. Nothing has changed.") from error


def _redrawn(before: Layout, drawing: _Drawing, classes: Sequence[ClassRecord]) -> Layout:
    fields = {key: value for key in (*_LISTS, "scale", "frame") if (value := getattr(drawing, key)) is not UNSET}
    fields |= {kind: [_tidied(item) for item in fields[kind]] for kind in _LISTS if kind in fields}
    try:
        drawn = msgspec.convert(fields, Layout)
    except msgspec.ValidationError as error:
        raise CilError(f"{_in_words(str(error), fields)}. Nothing has changed.") from error
    drawn = identify(drawn, None, classes)  # for the classes that its names mean now
    # Only the ids that were sent say which shape is which.
    shapes = {
        kind: tuple(
            replace(shape, id=sent.get("id", ""))
            for shape, sent in zip(getattr(drawn, kind), fields[kind], strict=True)
        )
        for kind in ("zones", "lines")
    }
    layout = replace(before, **{key: getattr(drawn, key) for key in fields} | shapes, first_frame=None)
    if layout.frame and before.min_area:
        layout = replace(layout, min_area=round(before.min_area * math.prod(before.stretch(*layout.frame)), 2))
    return layout


def _tidied(item: dict[str, Any]) -> dict[str, Any]:
    """Names lose the spaces around them, and what only `identify` may set is dropped."""
    names = {key: text.strip() for key in ("name", "zone") if isinstance(text := item.get(key), str)}
    if "name" in names and not re.match(NAME_PATTERN, names["name"]):
        raise CilError("A name must be one line of 1 to 100 characters. Nothing has changed.")
    return {key: value for key, value in item.items() if key not in ("flipped", "class_ids")} | names


def _in_words(message: str, fields: dict[str, Any]) -> str:
    """msgspec says where with a path, such as `$.zones[2].points`."""
    if not (place := re.fullmatch(r"(.*) - at `\$\.(zones|lines|rules)\[(\d+)\]\.?(\w*).*`", message)):
        return f"These zones and lines cannot be used: {message}"
    cause, kind, index, key = place.groups()
    return f"The {kind[:-1]} {fields[kind][int(index)].get('name')!r} cannot be used. {key and f'{key}: '}{cause}"
