"""Doing a step's slowest work ahead of it, while its frames are still being marked."""

import numpy as np
from rich.progress import Progress

from cil.learner.data.dataset import Dataset
from cil.learner.data.frames import Frame, Mark, frames_dataset
from cil.learner.mixture.backbone import Backbone
from cil.learner.mixture.segmenter.views import pictures_of
from cil.runtime.arrays import Pixels
from cil.runtime.model.manifest import Settings, Task
from cil.runtime.vision.images import resize_image


def prepare(backbone: Backbone, settings: Settings, image: Pixels | None, progress: Progress) -> None:
    _ = backbone.network
    if image is None:
        return
    is_dense = settings.task == "segmentation"
    pictures = pictures_of(image, settings) if is_dense else [resize_image(image, settings.size)]
    for picture in progress.track(pictures, description="Features"):
        backbone.prepare(picture)


def stand_in_data(image: Pixels | None, task: Task) -> Dataset:
    """Enough of a first step to choose the model's settings by: its task, and the shape of its frames."""
    image = np.zeros((3, 4, 3), np.uint8) if image is None else image
    frame = Frame(image, [Mark("thing", box=(0, 0, 1, 1))]) if task == "segmentation" else Frame(image, name="thing")
    return frames_dataset([frame], None)
