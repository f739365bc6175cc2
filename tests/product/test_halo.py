"""Two defects of opposite contrast, learned one after the other with the real backbone."""

import numpy as np
import pytest
from PIL import Image, ImageDraw

from cil import Learner, Predictor

SIZE_WH = (196, 112)
NAMES = ("background", "pit", "scratch")


def draw_part(defect, rng):
    """Brushed metal, with a dark pit, a bright scratch or neither."""
    mask = Image.new("L", SIZE_WH)
    x, y = rng.uniform((25, 25), np.subtract(SIZE_WH, 25))
    if defect == "pit":
        ImageDraw.Draw(mask).ellipse((x - 9, y - 9, x + 9, y + 9), fill=NAMES.index(defect))
    if defect == "scratch":
        slope = rng.uniform(-15, 15)
        ImageDraw.Draw(mask).line((x - 22, y - slope, x + 22, y + slope), fill=NAMES.index(defect), width=6)
    grey = rng.normal(130, 5, (SIZE_WH[1], 1)) + rng.normal(0, 4, SIZE_WH[::-1])
    grey += np.array([0, -80, 80])[np.asarray(mask)]
    return Image.fromarray(grey.clip(0, 255).astype(np.uint8)), mask


def write_parts(folder, rng, **counts):
    for part in ("images", "masks"):
        (folder / part).mkdir(parents=True)
    (folder / "classes.txt").write_text("\n".join(NAMES))
    for defect, count in counts.items():
        for number in range(count):
            for part, picture in zip(("images", "masks"), draw_part(defect, rng), strict=True):
                picture.save(folder / part / f"{defect}{number}.png")


@pytest.mark.parametrize("seed", [1, 2])
def test_a_dark_class_puts_no_halo_around_a_later_bright_one(tmp_path, seed):
    rng, learner = np.random.default_rng(seed), Learner(tmp_path / "model")
    write_parts(tmp_path / "pits", rng, pit=6, good=1)
    write_parts(tmp_path / "scratches", rng, scratch=6)
    learner.learn(tmp_path / "pits", size=SIZE_WH)
    learner.learn(tmp_path / "scratches")
    predictor = Predictor(tmp_path / "model")
    for _ in range(10):
        labels = predictor.predict(np.asarray(draw_part("scratch", rng)[0].convert("RGB"))).labels
        assert {NAMES[value] for value in np.unique(labels)} == {"background", "scratch"}
