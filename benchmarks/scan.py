"""How checking a folder grows with its files, and how fast input past a limit is refused.

Usage: python benchmarks/scan.py [--files 10000] [--real FOLDER]

Each reading runs in a fresh process, on files that were just written and so are cached. The images are tiny, so that
the bookkeeping, which alone could grow faster than the files, is most of the time. `--real` gives the cost an image.
"""

import argparse
import io
import json
import os
import resource
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from cil.learner.data.readers import read_dataset
from cil.learner.data.readers.listing import MAX_CLASSES
from cil.learner.data.readers.shapes import MAX_POLYGON_POINTS
from cil.learner.data.readers.tree import MAX_FILE_BYTES
from cil.runtime.errors import CilError
from cil.runtime.vision.images import MAX_PIXELS

MOST_GROWTH = 12  # for ten times the files
MOST_SECONDS_TO_REFUSE = 1
ROUNDS = 3


class Reading(NamedTuple):
    seconds: float
    added_bytes: int  # to the process's peak memory
    images: int
    refusal: str


def read(path: Path) -> Reading:
    before, started = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.perf_counter()
    try:
        images, refusal = len(read_dataset(path).samples), ""
    except CilError as error:
        images, refusal = 0, str(error)
    added = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
    return Reading(time.perf_counter() - started, added * 1024, images, refusal)


def read_afresh(path: Path) -> Reading:
    with ProcessPoolExecutor(1, get_context("forkserver")) as pool:
        return pool.submit(read, path).result()


def put(path: Path, data: bytes | str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    return path


def png(image: Image.Image) -> bytes:
    file = io.BytesIO()
    image.save(file, "PNG")
    return file.getvalue()


def photo(number: int) -> bytes:
    return png(Image.new("RGB", (16, 16), number))


def write_masks(root: Path, files: int) -> None:
    mask = png(Image.new("L", (16, 16), 1))
    put(root / "classes.txt", "background\ncat\n")
    for number in range(files // 2):
        put(root / f"images/{number}.png", photo(number))
        put(root / f"masks/{number}.png", mask)


def write_yolo(root: Path, files: int, points: int = 3) -> None:
    put(root / "classes.txt", "cat\n")
    for number in range(files // 2):
        put(root / f"images/{number}.png", photo(number))
        put(root / f"labels/{number}.txt", "0 0.1 0.1 0.9 0.1" + " 0.5 0.9" * (points - 2))


def write_coco(root: Path, files: int) -> None:
    for number in range(files):
        put(root / f"images/{number}.png", photo(number))
    outline = {"category_id": 1, "segmentation": [[1, 1, 14, 1, 8, 14]]}
    document = {
        "categories": [{"id": 1, "name": "cat"}],
        "images": [{"id": number, "file_name": f"{number}.png"} for number in range(files)],
        "annotations": [{"image_id": number, **outline} for number in range(files)],
    }
    put(root / "instances.json", json.dumps(document))


def write_class_folders(root: Path, files: int, classes: int = 100) -> None:
    for number in range(files):
        put(root / f"kind {number % classes}/{number}.png", photo(number))


FORMATS = {"mask folder": write_masks, "YOLO": write_yolo, "COCO": write_coco, "class folders": write_class_folders}
PAST_A_LIMIT: dict[str, Callable[[Path], object]] = {
    "pixels": lambda root: put(root / "cat/a.png", png(Image.new("1", (10_000, MAX_PIXELS // 10_000 + 1)))),
    "MiB": lambda root: os.truncate(put(root / "cat/a.png", b""), MAX_FILE_BYTES + 1),
    "classes": lambda root: write_class_folders(root, MAX_CLASSES + 1, MAX_CLASSES + 1),
    "points": lambda root: write_yolo(root, 2, MAX_POLYGON_POINTS + 1),
}


def grows_in_step(name: str, files: int) -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        folders = {Path(scratch, str(count)): count for count in (files, 10 * files)}
        for folder, count in folders.items():
            FORMATS[name](folder, count)
        rounds = [[read_afresh(folder) for folder in folders] for _ in range(ROUNDS)]
    small, large = (sorted(readings)[ROUNDS // 2] for readings in zip(*rounds, strict=True))
    if small.refusal or large.refusal:
        raise SystemExit(small.refusal or large.refusal)
    growth, kept = (
        large.seconds / small.seconds,
        (large.added_bytes - small.added_bytes) / (large.images - small.images),
    )
    print(
        f"{name}: {files:,} files in {small.seconds:.2f} s, {10 * files:,} in {large.seconds:.2f} s: "
        f"{growth:.1f} times; {kept:,.0f} bytes an image"
    )
    return growth <= MOST_GROWTH


def refuses_quickly(unit: str) -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        PAST_A_LIMIT[unit](Path(scratch))
        reading = read_afresh(Path(scratch))
    refused = f" {unit}" in reading.refusal
    print(f"Past the limit on {unit}: {'refused' if refused else 'NOT refused'} in {reading.seconds:.3f} s")
    return refused and reading.seconds <= MOST_SECONDS_TO_REFUSE


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--files", type=int, default=10_000, help="in the smaller folder")
    parser.add_argument("--real", type=Path, metavar="FOLDER", help="a labelled folder of real images")
    arguments = parser.parse_args()
    if arguments.real:
        reading = read_afresh(arguments.real)
        print(
            reading.refusal or f"{reading.images:,} real images: {1000 * reading.seconds / reading.images:.1f} ms each"
        )
    passed = [*map(refuses_quickly, PAST_A_LIMIT), *(grows_in_step(name, arguments.files) for name in FORMATS)]
    raise SystemExit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
