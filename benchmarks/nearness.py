"""How near a segmenter's stored vectors come to the feature of a single patch that it was taught.

    nearness.py DATA WORK

It gives the highest cosine, in standard units, between any stored vector and any patch. Patches of as many images
that were not taught show how much of that is only the likeness of the scenes.
"""

import numpy as np
import torch
import torch.nn.functional as F
from mechanisms import Model, backbone_of, lessons_and_tests, prepared
from torch import Tensor
from trial import command_line, print_row

from cil import Frame, Mark
from cil.learner.data.frames import frames_dataset
from cil.learner.mixture.tuning import Tuning
from cil.runtime.model.manifest import Manifest

CASES = (("weeds", "crop"), ("leaves", "lesion"), ("aerial", "building"))
VECTORS = ("rows/centre", "shared/axes", "curvature/axes")


def nearest(model: Model, images: Tensor) -> list[str]:
    features = backbone_of(model.manifest.settings.size).network(images).flatten(0, 1)
    stored = {
        name: torch.tensor(model.tensors[name]).float()[..., : features.shape[1]]
        for name in (*VECTORS, "shared/mean", "shared/unit")
    }
    patches = F.normalize((features - stored["shared/mean"]) / stored["shared/unit"])
    return [f"{(F.normalize(stored[name].flatten(0, -2)) @ patches.T).abs().max():.2f}" for name in VECTORS]


def main() -> None:
    data = command_line(__doc__).data
    print_row("Class", "Images", "Patches", *VECTORS)
    for folder, name in CASES:
        lessons, others = lessons_and_tests(data / folder, name)
        for count in (1, len(lessons)):
            frames = [Frame(image, [Mark(name, mask, whole=False)]) for image, mask in lessons[:count]]
            model = Model(Manifest.empty(prepared(data / folder)[1]), {}).learn(
                frames_dataset(frames, None), Tuning(), 0
            )
            for title, examples in ("taught", lessons), ("other", others):
                print_row(
                    name,
                    count,
                    title,
                    *nearest(model, torch.tensor(np.stack([image for image, _ in examples[:count]]))),
                )


if __name__ == "__main__":
    main()
