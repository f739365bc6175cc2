"""One picture of a data set's labels over its images, to check by eye what a reader made of them."""

import io
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from cil.learner.data.dataset import IGNORE, Dataset, Sample
from cil.learner.data.outlines.boxes import SamLoader, with_masks_for_boxes
from cil.runtime.answers.overlay import draw_overlay
from cil.runtime.answers.prediction import Prediction
from cil.runtime.errors import CilError
from cil.runtime.files import write_atomically
from cil.runtime.progress import progress_bars
from cil.runtime.vision.images import resize_image, resize_labels

MAX_TILES = 24
_TILE_SIDE = 400
_GAP = 6
_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG"}


def sheet_path(out: Path, folder: Path) -> Path:
    """`out` names the picture, or a folder for it."""
    path = out / "contact-sheet.png" if out.is_dir() or not out.suffix else out
    if path.suffix.lower() not in _FORMATS:
        raise CilError(f"--out {out} is neither a folder nor a picture. End its name with .png or .jpg.")
    if path.resolve().is_relative_to(folder.resolve()):
        raise CilError(f"--out {out} lies inside {folder}, where it would be taken for data. Name a place outside it.")
    return path


def write_contact_sheet(data: Dataset, path: Path, load_sam: SamLoader | None = None) -> None:
    """Boxes are outlined as a step would outline them, but only in the images that the sheet shows."""
    shown = replace(data, samples=tuple(_choose(data)))
    with progress_bars(show=bool(data.boxed)) as progress:
        shown = with_masks_for_boxes(shown, load_sam, progress)
    tiles = [_tile(sample, data) for sample in shown.samples]
    columns = math.ceil(math.sqrt(len(tiles)))
    width, height = (max(tile.size[axis] for tile in tiles) + _GAP for axis in (0, 1))
    sheet = Image.new("RGB", (columns * width + _GAP, math.ceil(len(tiles) / columns) * height + _GAP), (20, 22, 28))
    for index, tile in enumerate(tiles):
        sheet.paste(tile, (_GAP + index % columns * width, _GAP + index // columns * height))
    file = io.BytesIO()
    sheet.save(file, _FORMATS[path.suffix.lower()])
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, file.getvalue())


def _choose(data: Dataset) -> list[Sample]:
    """One image of each class first, so that rare classes are seen."""
    examples = {label: index for index, sample in enumerate(data.samples) for label in sample.labels}
    chosen = dict.fromkeys([*(examples[label] for label in sorted(examples)), *range(len(data.samples))])
    return [data.samples[index] for index in list(chosen)[:MAX_TILES]]


def _tile(sample: Sample, data: Dataset) -> Image.Image:
    image, mask = sample.load()
    width, height = (max(1, side * _TILE_SIDE // max(sample.size_wh)) for side in sample.size_wh)
    image = resize_image(image, (width, height))
    if data.task == "classification":
        return draw_overlay(image, Prediction(mask.astype(np.int32).reshape(()), data.names, 1.0, model_hash=""))
    labels = resize_labels(mask, (width, height)).astype(np.int32)
    ignored = labels == IGNORE
    stripes = np.where(np.indices(labels.shape).sum(axis=0) // 4 % 2, 40, 230).astype(np.uint8)
    image = np.where(ignored[..., None], stripes[..., None], image)
    labels[ignored] = 0
    tile = draw_overlay(image, Prediction(labels, data.names, None, model_hash=""))
    draw, scale = ImageDraw.Draw(tile), width / sample.size_wh[0]
    for item in sample.objects:
        if not item.outlined:
            draw.rectangle([scale * side for side in item.box_xyxy], outline="white")
    return tile
