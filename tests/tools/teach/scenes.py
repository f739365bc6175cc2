import time

import numpy as np

from cil.tools.scenes import draw_scene


def scene(*names, size_wh=(168, 126), seed=0):
    """An image, and each object's mask by its name."""
    image, labels = draw_scene(names, size_wh, np.random.default_rng(seed))
    return image, {name: labels == value for value, name in enumerate(names, 1)}


def centre(mask):
    rows, columns = np.nonzero(mask)
    return float(columns.mean()), float(rows.mean())


def iou(found, truth):
    return (found & truth).sum() / (found | truth).sum()


def wait_for(condition):
    """Patient, because a step on a busy machine takes its time."""
    deadline = time.monotonic() + 300
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.2)
    return result
