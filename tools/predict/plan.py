"""Which files are predicted, and what their outputs are called."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

from cil.runtime.errors import CilError, raise_together
from cil.runtime.inputs import VIDEO_SUFFIXES, find_files
from cil.runtime.model.names import name_key
from cil.runtime.vision.images import IMAGE_SUFFIXES
from cil.runtime.wording import some

_FRAME_NUMBER = re.compile(r"-[0-9]{6,}$")


@dataclass(frozen=True)
class Input:
    file: Path
    path: str  # as the tables list it
    stem: str  # of its output files

    def frame_stem(self, number: int) -> str:
        return f"{self.stem}-{number:06}"


@dataclass(frozen=True)
class InputPlan:
    images: list[Input]
    videos: list[Input]
    skipped: list[str]  # paths, as the tables would list them

    def notes(self) -> list[str]:
        """One for each kind of file that is skipped, so that a thousand label files cannot hide one photo."""
        kinds = defaultdict(list)
        for path in self.skipped:
            kinds[Path(path).suffix.lower()].append(path)
        return [f"Skipped {some(paths)}: not a kind of image or video that cil reads." for paths in kinds.values()]


def plan_inputs(source: Path) -> InputPlan:
    if not source.exists():
        raise CilError(f"{source} does not exist. Name an image, a video or a folder of them.")
    if not source.is_dir():
        only = [Input(source, source.name, source.stem)]
        return InputPlan([], only, []) if source.suffix.lower() in VIDEO_SUFFIXES else InputPlan(only, [], [])
    labelled = (source / "images").is_dir() and (source / "masks").is_dir()
    root = source / "images" if labelled else source
    files = find_files(root)
    image_files = [file for file in files if file.suffix.lower() in IMAGE_SUFFIXES]
    video_files = [file for file in files if file.suffix.lower() in VIDEO_SUFFIXES]
    skipped = [file for file in files if file.suffix.lower() not in IMAGE_SUFFIXES | VIDEO_SUFFIXES]
    images = _name_outputs(image_files, source, root, taken=set())
    # A video's masks are numbered, and so may be the stills that were cut from it.
    numbered = {name_key(_FRAME_NUMBER.sub("", image.stem)) for image in images if _FRAME_NUMBER.search(image.stem)}
    videos = _name_outputs(video_files, source, root, taken=numbered)
    plan = InputPlan(images, videos, [file.relative_to(source).as_posix() for file in skipped])
    if not images and not videos:
        seen = f", only {some(plan.skipped)}" if skipped else ""
        raise CilError(
            f"{root} holds no images or videos that cil reads{seen}. "
            "Name a folder with JPEG, PNG, BMP, TIFF, WebP or PNM images, or with videos."
        )
    return plan


def _name_outputs(files: list[Path], source: Path, root: Path, taken: set[str]) -> list[Input]:
    """a.jpg and a.png keep their suffixes. Case is ignored, because many file systems ignore it."""
    stems = {file: file.relative_to(root).with_suffix("").as_posix() for file in files}
    uses = Counter([*taken, *map(name_key, stems.values())])
    stems |= {file: file.relative_to(root).as_posix() for file, stem in stems.items() if uses[name_key(stem)] > 1}
    uses = Counter([*taken, *stems.values()])
    clashes = [file for file, stem in stems.items() if uses[stem] > 1]
    raise_together(source, [f"{file} would get the same output file as another input. Rename it." for file in clashes])
    return [Input(file, file.relative_to(source).as_posix(), stem) for file, stem in stems.items()]
