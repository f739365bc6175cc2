"""Marks that cover only a part of an object, in frames whose other pixels say nothing."""

import numpy as np
import torch
from support import scores

from cil import Frame, Learner, Mark
from cil.learner.mixture.head import Head
from cil.runtime.model.folder import ModelFolder
from cil.tools.scenes import draw_scene

SIZE = (112, 84)


def drawing(model):
    return Head.of(ModelFolder(model).load(), torch.device("cpu")).classes


def stroked(name, seed, negative):
    image, mask = draw_scene([name], SIZE, np.random.default_rng(seed))
    line = np.abs(np.arange(SIZE[1]) - mask.sum(1).argmax())[:, None] <= 1
    marks = [Mark(name, line & (mask == 1), whole=False), Mark(name, line & (mask == 0), negative=True)]
    return Frame(image, marks[: 1 + negative], complete=False)


def test_a_thin_stroke_on_a_large_object_teaches_a_large_class(segmenter, scenes):
    Learner(segmenter).learn([stroked("cone", seed, negative=True) for seed in range(5)])
    assert drawing(segmenter).pooled_share[-1] > 0.25
    assert scores(segmenter, scenes("cone", seed=1))["cone"] > 60


def test_marking_only_a_miss_leaves_the_gain_and_the_pixel_weights(segmenter):
    before = drawing(segmenter)
    Learner(segmenter).learn([stroked("ball", 7, negative=False)])
    after = drawing(segmenter)
    assert all(
        torch.equal(after.tensors[name], before.tensors[name]) for name in ("gain", "pixel_weight", "pixel_bias")
    )
