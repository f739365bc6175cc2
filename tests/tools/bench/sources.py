import numpy as np
from PIL import Image

from cil.learner.data.dataset import IGNORE, Dataset, Sample
from cil.tools.bench.splits import Splits
from cil.tools.scenes import draw_scene


def scenes(rows, name="folder", **details):
    """Segmentation whose masks are one row each. The image's red channel is its mask, and it is its own test split."""

    def sample(row):
        mask = np.array([row], np.uint16)
        image = np.pad(mask.astype(np.uint8)[..., None], ((0, 0), (0, 0), (0, 2)))
        return Sample("scene", lambda: (image, mask), (len(row), 1), tuple(sorted(set(row) - {IGNORE})))

    samples = tuple(map(sample, rows))
    classes = max(label for item in samples for label in item.labels)
    names = ("background", *(f"class {label}" for label in range(1, classes + 1)))
    return Splits(name, Dataset("scenes", "masks", "segmentation", names, samples, (), 0, ""), samples, **details)


def write_scenes(root, groups, count):
    """`count` training and test scenes of each group of classes."""
    names, rng = list(dict.fromkeys(name for group in groups for name in group)), np.random.default_rng(0)
    for split in (root / "train", root / "test"):
        for part in ("images", "masks"):
            (split / part).mkdir(parents=True)
        (split / "classes.txt").write_text("\n".join(["background", *names]))
        for number, group in enumerate(groups * count):
            image, mask = draw_scene(group, (64, 48), rng)
            values = np.array([0, *(1 + names.index(name) for name in group)], np.uint8)
            Image.fromarray(image).save(split / "images" / f"{number}.png")
            Image.fromarray(values[mask]).save(split / "masks" / f"{number}.png")
    return root
