"""One pass over every image and label. It keeps a few numbers for each image, and no pixels."""

import hashlib
import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from PIL import ExifTags
from rich.progress import Progress

from cil.learner.data.dataset import Mask
from cil.learner.data.readers.listing import BoxXYXY, Drawing, Entry, Listing, SizeWH, changed, size_mismatch
from cil.runtime.arrays import Array, Pixels
from cil.runtime.errors import CilError
from cil.runtime.model.manifest import Task
from cil.runtime.prefetch import prefetch
from cil.runtime.vision.contrast import ValueRange, Window, extent, to_eight_bits
from cil.runtime.vision.deep_pixels import TIFF_MARKS
from cil.runtime.vision.exif import FLIPPED_AXES, turn_upright
from cil.runtime.vision.images import open_image, read_values, upright_values

_CHUNK = 8  # images for each hand-over between threads
_DRAFT_SIDE = 512  # a JPEG with sides of twice this or more is checked at a half to an eighth of its size

Look = Literal["photo", "mask", "blank", "other"]


class CodeArea(NamedTuple):
    code: int
    pixels: int
    fingerprint: int  # of its shape. That of a union is the sum of its parts', modulo 2**64


@dataclass(frozen=True, slots=True, eq=False)
class Scanned:
    entry: Entry
    size_wh: SizeWH  # upright
    orientation: int
    image_bytes: int
    image_hash: bytes
    extent: Window | None  # of its values, if it has more than 8 bits
    regions: tuple[CodeArea, ...]
    objects: tuple[tuple[int, BoxXYXY], ...]  # codes and boxes
    may_be_turned: bool  # EXIF turns the image, and its labels' size does not tell whether they turn too
    left_out: tuple[str, ...]
    overshooting: int
    look: Look | None


def scan(entries: Sequence[Entry], listing: Listing, progress: Progress | None) -> tuple[list[Scanned], list[str]]:
    """The entries that could be read, and the problems of the others."""
    scanned: list[Scanned] = []
    problems: list[str] = []
    bar = progress.add_task("Checking", total=len(entries)) if progress else None
    chunks = (entries[start : start + _CHUNK] for start in range(0, len(entries), _CHUNK))
    for results in prefetch(lambda chunk: [_scan_entry(entry, listing) for entry in chunk], chunks):
        scanned += [result for result in results if isinstance(result, Scanned)]
        problems += [result for result in results if isinstance(result, str)]
        if progress and bar is not None:
            progress.advance(bar, len(results))
    return scanned, problems


def load(item: Scanned, task: Task, labels: Mapping[int, int], value_range: ValueRange) -> tuple[Pixels, Mask]:
    values = read_values(io.BytesIO(item.entry.image.read()), item.entry.image, value_range=value_range)
    if values.shape[1::-1] != item.size_wh:
        raise changed(item.entry.image)
    return to_eight_bits(values, value_range), load_mask(item, task, labels)


def load_mask(item: Scanned, task: Task, labels: Mapping[int, int]) -> Mask:
    """`labels` gives the label of each code."""
    drawing = _draw(item.entry, task, item.size_wh, item.orientation)
    codes, code_of_run, edges = _runs(drawing)
    if codes != [region.code for region in item.regions]:
        raise changed(item.entry.label)
    table = np.array([labels[code] for code in codes], np.uint16)
    return np.repeat(table[code_of_run], np.diff(edges)).reshape(drawing.values.shape)


def _scan_entry(entry: Entry, listing: Listing) -> Scanned | str:
    try:
        data = entry.image.read()
        size_wh, orientation, values = _check_image(data, entry.image)
        drawing = _draw(entry, listing.task, size_wh, orientation)
        objects = tuple(drawing.find_objects())
    except CilError as error:
        return str(error)
    size_tells = orientation == 1 or (orientation > 4 and size_wh[0] != size_wh[1]) or listing.task == "classification"
    digest = hashlib.sha256(repr(size_wh).encode())
    digest.update(np.ascontiguousarray(values, values.dtype.newbyteorder("<")).data)
    return Scanned(
        entry=entry,
        size_wh=size_wh,
        orientation=orientation,
        image_bytes=len(data),
        image_hash=digest.digest()[:16],
        extent=None if values.dtype == np.uint8 else extent(values),
        regions=_regions(drawing),
        objects=objects,
        may_be_turned=not size_tells and bool(drawing.values.any()),
        left_out=drawing.left_out,
        overshooting=drawing.overshooting,
        look=_look(values) if listing.may_hide_masks else None,
    )


def _look(values: Array) -> Look:
    """Most of a photo's pixels differ from their neighbours. A mask is flat, with few colours or soft grey edges."""
    rows = np.atleast_3d(values)[:: max(1, len(values) // 256)]
    edges = (rows[:, 1:] != rows[:, :-1]).any(axis=2)
    if edges.sum() > 0.15 * edges.size:
        return "photo" if edges.mean() > 0.5 else "other"
    colours = np.unique(np.concatenate([rows[:, 0], rows[:, 1:][edges]]), axis=0)
    is_soft = (colours == colours[:, :1]).all() and np.median(rows) == 0
    return "blank" if len(colours) == 1 else "mask" if len(colours) <= 64 or is_soft else "other"


def _check_image(data: bytes, where: object) -> tuple[SizeWH, int, Array]:
    """Its upright size, its EXIF orientation, and its values, which may be fewer than its pixels."""
    if data[:4] in TIFF_MARKS:  # its decoders turn it, and only Pillow's tells how
        values, orientation = read_values(io.BytesIO(data), where), None
        with suppress(CilError), open_image(io.BytesIO(data), where) as image:
            orientation = image.getexif().get(ExifTags.Base.Orientation)
        size_wh = values.shape[1], values.shape[0]
    else:
        with open_image(io.BytesIO(data), where) as image:
            orientation = image.getexif().get(ExifTags.Base.Orientation)
            size_wh = image.size[::-1] if orientation in range(5, 9) else image.size
            image.draft(None, (_DRAFT_SIDE, _DRAFT_SIDE))
            values = upright_values(image)
    return size_wh, int(orientation) if orientation in FLIPPED_AXES else 1, values


def _draw(entry: Entry, task: Task, size_wh: SizeWH, orientation: int) -> Drawing:
    """The labels on the upright image. Their size tells whether the labelling tool turned the image."""
    drawing = entry.draw(size_wh)
    height, width = drawing.values.shape
    if task == "classification" or (width, height) == size_wh:
        return drawing
    if orientation <= 4 or (height, width) != size_wh:
        raise size_mismatch(entry.label, (width, height), f"its image {entry.image}", size_wh)

    def turned_objects() -> Iterator[tuple[int, BoxXYXY]]:
        for code, (top, left, bottom, right) in drawing.find_objects():  # transposed
            if 0 in FLIPPED_AXES[orientation]:
                top, bottom = size_wh[1] - bottom, size_wh[1] - top
            if 1 in FLIPPED_AXES[orientation]:
                left, right = size_wh[0] - right, size_wh[0] - left
            yield code, (left, top, right, bottom)

    return drawing._replace(values=turn_upright(drawing.values, orientation), find_objects=turned_objects)


def _runs(drawing: Drawing) -> tuple[list[int], Array, Array]:
    """The codes, ascending; the index of each run's code; and the runs' edges. Runs are far fewer than pixels."""
    flat = drawing.values.ravel()
    edges = np.concatenate(([0], np.flatnonzero(flat[1:] != flat[:-1]) + 1, [flat.size]))
    values = flat[edges[:-1]]
    codes, code_of_run = np.unique(values if drawing.codes is None else drawing.codes[values], return_inverse=True)
    return codes.tolist(), code_of_run, edges


def _regions(drawing: Drawing) -> tuple[CodeArea, ...]:
    """A run adds hash(end) - hash(start), so adjoining runs add up to the run that covers both.

    Fingerprints can therefore be taken before the data set as a whole has settled which codes are one class.
    """
    if drawing.values.size == 1 and drawing.codes is None:
        return (CodeArea(drawing.values.item(), 1, 1),)
    codes, code_of_run, edges = _runs(drawing)
    hashes = edges.astype(np.uint64)
    for multiplier in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        hashes *= np.uint64(multiplier)
        hashes ^= hashes >> np.uint64(31)
    fingerprints = np.zeros(len(codes), np.uint64)
    np.add.at(fingerprints, code_of_run, np.diff(hashes))
    pixels = np.bincount(code_of_run, np.diff(edges)).astype(np.int64)
    return tuple(map(CodeArea, codes, pixels.tolist(), fingerprints.tolist()))
