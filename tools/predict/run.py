"""Checking what was asked for, loading the model, and running the job."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cil.export.destination import refuse_file, refuse_inside
from cil.runtime.answers.predictor import LoadedStep
from cil.runtime.answers.region import Region
from cil.runtime.engines.cpu import cpu_threads
from cil.runtime.errors import CilError, raise_together
from cil.runtime.files import WholeFiles
from cil.runtime.model.folder import ModelFolder
from cil.runtime.progress import progress_bars
from cil.runtime.scenes.layout import Layout
from cil.tools.predict.job import PredictionRun
from cil.tools.predict.outputs import Pictures, Wanted
from cil.tools.predict.plan import Input, plan_inputs
from cil.tools.predict.tables import Tables

if TYPE_CHECKING:
    from cil.runtime.video import VideoFile

MAX_WORKERS = 8
MIN_IMAGES_A_WORKER = 2


@dataclass(frozen=True)
class Summary:
    images: int  # and frames
    engine: str
    model_hash: str
    skipped: list[str]  # the files of a folder that are neither images nor videos
    notes: list[str]
    totals: list[dict[str, Any]]  # of each recording's zones and lines
    verdicts: dict[str, int]  # how many images and frames got each


def predict_into(
    source: Path,
    out: Path,
    model: Path,
    engine: str,
    region: Region,
    *,
    overlay: bool,
    objects: bool = False,
    confidence: bool = False,
    layout: Layout | None = None,
    reuse: bool = True,
    say: Callable[[str], object] = lambda note: None,
) -> Summary:
    """Inputs that cannot be read are reported together, after all the others are written. `say` gets each note."""
    plan, wanted = plan_inputs(source), Wanted(overlay, objects, confidence, layout, reuse)
    if layout and not (layout.rules or layout.scale) and len(plan.images) == 1 and not plan.videos:
        raise CilError(f"--zones counts over time, and {source} is one image. Give a video or a folder of frames.")
    refuse_inside(out, model, "the model folder")
    if source.is_dir():
        refuse_inside(out, source, "the input folder")
    refuse_file(out)
    videos, unreadable = _open_videos(plan.videos)
    if not videos and not plan.images:
        raise_together(source, unreadable)
    lengths = [video.length or 0 for video in videos.values()]
    count = len(plan.images) + sum(lengths) if all(lengths) else None
    workers, threads = _share_cores(count, in_order=wanted.reuses and sum(lengths) > len(plan.images))
    step = LoadedStep.open(ModelFolder(model), engine, region, threads=threads)
    segments = step.manifest.settings.task == "segmentation"
    wanted.check_task(segments=segments)
    knows_good_parts = any(record.good for record in step.manifest.steps)
    pictures = Pictures(out, masks=segments, confidence=confidence, overlays=overlay, unfamiliar=knows_good_parts)
    pictures.refuse_overwriting(plan)
    if layout and not (layout.shapes or layout.rules or layout.scale):
        say("The file of --zones has no zone and no line, so there will be no totals.")
    with WholeFiles() as files, progress_bars(show=count != 1) as progress:
        task = progress.add_task(f"Predicting on {step.engine.name}", total=count)
        tables = Tables(files, out, step.names, wanted, segments=segments)
        ahead = workers + 1  # one more decodes or writes while the others are in the engine
        job = PredictionRun(step, wanted, pictures, tables, ahead, lambda: progress.advance(task), problems=unreadable)
        job.run_images(plan.images)
        for item, video in videos.items():
            job.run_video(item, video)
        if wanted.totals and (job.totals or not job.verdicts):
            tables.add_totals(job.totals)
        if not job.answered:
            files.discard()
    notes = list(dict.fromkeys([*plan.notes(), *job.notes]))
    for note in notes:
        say(note)
    if job.answered and job.problems:
        job.problems[-1] += f"\nThe other images ({job.answered:,}) are done, in {out}."
    raise_together(source, job.problems)
    return Summary(job.answered, step.engine.name, step.hash, plan.skipped, notes, job.totals, dict(job.verdicts))


def _open_videos(items: Sequence[Input]) -> tuple[dict[Input, "VideoFile"], list[str]]:
    """The videos that open, and why the others do not."""
    videos, problems = {}, []
    for item in items:
        from cil.runtime.video import VideoFile  # FFmpeg takes a moment to load, and images do not need it

        try:
            videos[item] = VideoFile(item.file)
        except CilError as error:
            problems.append(str(error))
    return videos, problems


def _share_cores(images: int | None, *, in_order: bool) -> tuple[int, int]:
    """(images at once, engine threads for each). One image a core needs no waiting inside a run, so it is fastest."""
    cores = cpu_threads()
    workers = min(cores, MAX_WORKERS, max(1, images // MIN_IMAGES_A_WORKER) if images else MAX_WORKERS)
    return (1, cores) if in_order else (workers, cores // workers)
