"""What `cil predict` is asked for, and the files of each image or frame. Each appears whole or not at all."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from cil.runtime.answers.overlay import encode_confidence, encode_jpeg, encode_mask
from cil.runtime.answers.prediction import Prediction
from cil.runtime.errors import CilError
from cil.runtime.files import write_together
from cil.runtime.scenes.layout import Layout
from cil.tools.predict.plan import InputPlan


@dataclass(frozen=True)
class Wanted:
    """What is asked for besides the masks or classes."""

    overlay: bool = False
    objects: bool = False
    confidence: bool = False
    layout: Layout | None = None  # zones and lines to count, and rules to judge by
    reuse: bool = True

    @property
    def needs_objects(self) -> bool:
        return self.objects or self.layout is not None

    @property
    def reuses(self) -> bool:
        """A verdict never rests on an earlier frame's patches."""
        return self.reuse and not (self.layout and self.layout.rules)

    @property
    def totals(self) -> bool:
        """A file with only rules or a scale asks for none."""
        return self.layout is not None and bool(self.layout.shapes or not (self.layout.rules or self.layout.scale))

    @property
    def counts_images(self) -> bool:
        """Photos of parts are no recording, so zones that only rules use count nothing there."""
        if not (layout := self.layout):
            return False
        judged = {rule.zone for rule in layout.rules}
        return bool(layout.lines) or any(zone.name not in judged for zone in layout.zones)

    def check_task(self, *, segments: bool) -> None:
        places = self.layout is not None and bool(self.layout.shapes or not self.layout.rules)
        flags = {"--objects": self.objects, "--confidence": self.confidence, "--zones": places}
        for flag, given in flags.items():
            if given and not segments:
                raise CilError(
                    f"{flag} needs a segmentation model, and this one classifies whole images. Leave it out."
                )


@dataclass(frozen=True)
class Pictures:
    """The files that each image or frame gets. Threads may share this."""

    out: Path
    masks: bool
    confidence: bool
    overlays: bool
    unfamiliar: bool

    def mask_path(self, stem: str) -> Path:
        return self.out / f"{stem}.png"

    def overlay_path(self, stem: str, suffix: str) -> Path:
        return self.out / "overlays" / f"{stem}{suffix}"

    def confidence_path(self, stem: str) -> Path:
        return self.out / "confidence" / f"{stem}.png"

    def unfamiliar_path(self, stem: str) -> Path:
        return self.out / "unfamiliar" / f"{stem}.png"

    def refuse_overwriting(self, plan: InputPlan) -> None:
        stems = [*(image.stem for image in plan.images), *(video.frame_stem(0) for video in plan.videos)]
        targets = [self.mask_path(stem) for stem in stems if self.masks]
        targets += [self.confidence_path(stem) for stem in stems if self.confidence]
        targets += [self.unfamiliar_path(stem) for stem in stems if self.unfamiliar]
        targets += [self.overlay_path(image.stem, ".jpg") for image in plan.images if self.overlays]
        targets += [self.overlay_path(video.stem, ".mp4") for video in plan.videos if self.overlays]
        for path, uses in Counter(targets).items():
            if uses > 1:
                folder = path.relative_to(self.out).parts[0]
                raise CilError(f"Two outputs would be {path}. Rename the input's folder named {folder}.")
        if existing := {_identity(path) for path in targets if path.exists()}:
            for item in (*plan.images, *plan.videos):
                if item.file.exists() and _identity(item.file) in existing:
                    raise CilError(f"An output would overwrite the input {item.file}. Give --out another folder.")

    def write_masks(self, stem: str, prediction: Prediction) -> None:
        contents = {self.mask_path(stem): encode_mask(prediction)} if self.masks else {}
        if self.confidence:
            if prediction.confidence is None:
                raise CilError(
                    "This model's head gives no confidence. Leave out --confidence, "
                    "or learn another step, which writes a head that does."
                )
            contents[self.confidence_path(stem)] = encode_confidence(prediction.confidence)
        if self.unfamiliar and (unfamiliar := prediction.unfamiliar_map) is not None:
            contents[self.unfamiliar_path(stem)] = encode_confidence((unfamiliar / 2).clip(0, 1))  # mid-grey is 1
        _write(contents)

    def write_overlay(self, stem: str, overlay: Image.Image) -> None:
        _write({self.overlay_path(stem, ".jpg"): encode_jpeg(overlay)})


def _write(contents: dict[Path, bytes]) -> None:
    write_together(contents, sync=False)  # waiting for the disk would take longer than a GPU takes for a frame


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino
