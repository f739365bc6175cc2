"""From boxes to outlines, with a stand-in for the outline model that takes the left half of each box."""

import numpy as np
from readers_support import SCENE, box, filled, mask_of, put, write_yolo

from cil.learner.data.outlines.boxes import with_masks_for_boxes
from cil.learner.data.outlines.windows import Window, shared_crops
from cil.learner.data.readers import read_dataset
from cil.runtime.progress import progress_bars


class LeftHalf:
    def embed(self, image):
        return None

    def decode(self, embedding, points, labels, **options):
        inside = (np.arange(128) + 0.5) / 128 < points[:, 0].mean()
        return np.broadcast_to(np.where(inside, 1, -1), (1, 128, 128)).astype(np.float32), np.ones(1)


def test_a_class_keeps_its_outlines_and_gains_those_of_its_boxes(tmp_path):
    put(write_yolo(tmp_path) / "labels/train/third.txt", "0 0.5 0.5 0.5 0.5")
    data = with_masks_for_boxes(read_dataset(tmp_path), LeftHalf, progress_bars(show=False))
    np.testing.assert_array_equal(mask_of(data, SCENE[0]) == "cat", SCENE[0].mask == 1)
    np.testing.assert_array_equal(mask_of(data, SCENE[2]) == "cat", filled(box(16, 8, 32, 24)))
    assert data.warnings[-1].startswith("Outlined 1 box of 'cat'")


def test_many_small_boxes_share_their_crops():
    rng, whole = np.random.default_rng(0), Window(0, 0, 2000, 1500)
    boxes = [(x, y, x + side, y + side) for x, y, side in rng.integers((0, 0, 20), (1960, 1460, 36), (500, 3)).tolist()]
    boxes.append((100, 100, 900, 900))
    crops = list(shared_crops(whole, boxes))
    assert sorted(index for _, indices in crops for index in indices) == list(range(len(boxes)))
    assert all(crop.serves(boxes[index], whole.crop_for(boxes[index])) for crop, indices in crops for index in indices)
    assert len(crops) < 2 * whole.area / 256**2
