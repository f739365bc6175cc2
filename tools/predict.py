"""Predicting an image, a folder or a video into an output folder."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cil.export.destination import refuse_file, refuse_inside
from cil.runtime.arrays import Pixels
from cil.runtime.engines.cpu import cpu_threads
from cil.runtime.errors import CilError, raise_together
from cil.runtime.folder import ModelFolder
from cil.runtime.images import read_image
from cil.runtime.inputs import find_images
from cil.runtime.names import name_key
from cil.runtime.overlay import draw_overlay, encode_jpeg, encode_mask
from cil.runtime.predictor import LoadedStep, Prediction
from cil.runtime.prefetch import prefetch
from cil.runtime.progress import progress_bars
from cil.runtime.region import Region
from cil.runtime.video import VIDEO_SUFFIXES, VideoFile, VideoWriter

MAX_WORKERS = 8
MIN_IMAGES_A_WORKER = 2
_FORMULA_SIGNS = ("=", "+", "-", "@", "\t", "\r")


@dataclass(frozen=True)
class Item:
    source: Path | Pixels  # an image file, or a video's frame
    path: str  # as predictions.csv lists it
    stem: str  # of its output files


@dataclass(frozen=True)
class Summary:
    images: int
    engine: str
    model_hash: str


def predict_into(source: Path, out: Path, model: Path, engine: str, region: Region, *, overlay: bool) -> Summary:
    """Images that cannot be read are reported together, after all the others are written."""
    if not source.exists():
        raise CilError(f"{source} does not exist. Name an image, a folder of images or a video.")
    refuse_inside(out, model, "the model folder")
    refuse_file(out)
    video = VideoFile(source) if source.is_file() and source.suffix.lower() in VIDEO_SUFFIXES else None
    images = [] if video else _plan_images(source, out)
    count = video.length if video else len(images)
    workers, threads = _share_cores(count)
    step = LoadedStep.open(ModelFolder(model), engine, region, threads=threads)
    job = _Job(step, out, overlay)
    job.refuse_overwriting(images)
    out.mkdir(parents=True, exist_ok=True)
    rows, problems = [], []
    ahead = workers + 1  # one more decodes or writes while the others are in the engine
    with progress_bars(show=count != 1) as progress:
        task = progress.add_task(f"Predicting on {step.engine.name}", total=count)
        for result in job.run_video(source, video, ahead) if video else prefetch(job.run_image, images, ahead):
            if isinstance(result, CilError):
                problems.append(str(result))
            else:
                rows.append(result)
            progress.advance(task)
    if rows:
        job.write_index(rows)
    if rows and problems:
        problems[-1] += f"\nThe other images ({len(rows):,}) are done, in {out}."
    raise_together(source, problems)
    return Summary(len(rows), step.engine.name, step.hash)


def _share_cores(images: int | None) -> tuple[int, int]:
    """(images at once, engine threads for each). One image a core needs no waiting inside a run, so it is fastest."""
    cores = cpu_threads()
    workers = min(cores, MAX_WORKERS, max(1, images // MIN_IMAGES_A_WORKER) if images else MAX_WORKERS)
    return workers, cores // workers


def _plan_images(source: Path, out: Path) -> list[Item]:
    if not source.is_dir():
        return [Item(source, source.name, source.stem)]
    refuse_inside(out, source, "the input folder")
    labelled = (source / "images").is_dir() and (source / "masks").is_dir()
    root = source / "images" if labelled else source
    paths = {path: path.relative_to(root) for path in find_images(root)}
    stems = {path: relative.with_suffix("").as_posix() for path, relative in paths.items()}
    # a.jpg and a.png keep their suffixes. Case is ignored, because many file systems ignore it.
    uses = Counter(map(name_key, stems.values()))
    items = [
        Item(path, path.relative_to(source).as_posix(), stem if uses[name_key(stem)] == 1 else paths[path].as_posix())
        for path, stem in stems.items()
    ]
    uses = Counter(item.stem for item in items)
    clashes = [item.source for item in items if uses[item.stem] > 1]
    raise_together(source, [f"{path} would get the same output file as another image. Rename it." for path in clashes])
    return items


Row = tuple[str, ...]  # of predictions.csv; empty for segmentation


@dataclass(frozen=True)
class _Job:
    step: LoadedStep
    out: Path
    overlay: bool

    @property
    def segments(self) -> bool:
        return self.step.manifest.settings.task == "segmentation"

    def mask_path(self, item: Item) -> Path:
        return self.out / f"{item.stem}.png"

    def overlay_path(self, item: Item) -> Path:
        return self.out / "overlays" / f"{item.stem}.jpg"

    def refuse_overwriting(self, items: list[Item]) -> None:
        targets = [self.mask_path(item) for item in items if self.segments]
        targets += [self.overlay_path(item) for item in items if self.overlay]
        if existing := {_identity(path) for path in targets if path.exists()}:
            for item in items:
                if isinstance(item.source, Path) and item.source.exists() and _identity(item.source) in existing:
                    raise CilError(f"An output would overwrite the input {item.source}. Give --out another folder.")

    def run_image(self, item: Item) -> Row | CilError:
        try:
            frame = item.source
            if isinstance(frame, Path):
                frame = read_image(frame, value_range=self.step.manifest.settings.value_range)
        except CilError as error:
            return error
        try:
            prediction = self.step.predict(frame)
        except CilError as error:
            return CilError(f"{item.source}: {error}")
        if self.overlay:
            _write(self.overlay_path(item), encode_jpeg(draw_overlay(frame, prediction)))
        return self._record(item, prediction)

    def run_video(self, path: Path, video: VideoFile, ahead: int) -> Iterator[Row]:
        def run_frame(numbered: tuple[int, Pixels]) -> tuple[Row, Pixels | None]:
            number, frame = numbered
            prediction = self.step.predict(frame)
            row = self._record(Item(frame, f"{path.name}#{number}", f"{path.stem}-{number:06}"), prediction)
            return row, np.asarray(draw_overlay(frame, prediction)) if self.overlay else None

        target = self.out / "overlays" / f"{path.stem}.mp4"
        if self.overlay and target.exists() and target.samefile(path):
            raise CilError(f"An output would overwrite the input {path}. Give --out another folder.")
        with closing(VideoWriter(target, video.rate)) as writer:
            for row, picture in prefetch(run_frame, enumerate(video), ahead):
                if picture is not None:
                    writer.write(picture)
                yield row

    def _record(self, item: Item, prediction: Prediction) -> Row:
        if self.segments:
            _write(self.mask_path(item), encode_mask(prediction))
            return ()
        name = prediction.names[int(prediction.labels)]
        return _inert(item.path, "./"), _inert(name, "'"), f"{prediction.score:.4f}"

    def write_index(self, rows: Iterable[Row]) -> None:
        if self.segments:
            _write(self.out / "classes.txt", "".join(f"{name}\n" for name in self.step.names).encode())
            return
        with (self.out / "predictions.csv").open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            csv.writer(file).writerows([("path", "class", "score"), *rows])


def _inert(cell: str, prefix: str) -> str:
    """A spreadsheet would run the cell as a formula."""
    return prefix + cell if cell.startswith(_FORMULA_SIGNS) else cell


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def _write(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
