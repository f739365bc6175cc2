"""Marks that cover only a part of an object, in frames whose other pixels say nothing."""

import numpy as np
from support import scores

from cil import Frame, Learner, Mark
from cil.tools.scenes import draw_scene

SIZE = (112, 84)


def stroked(name, seed, negative):
    image, mask = draw_scene([name], SIZE, np.random.default_rng(seed))
    line = np.abs(np.arange(SIZE[1]) - mask.sum(1).argmax())[:, None] <= 1
    marks = [Mark(name, line & (mask == 1), whole=False), Mark(name, line & (mask == 0), negative=True)]
    return Frame(image, marks[: 1 + negative], complete=False)


def test_a_thin_stroke_on_a_large_object_teaches_a_large_class(segmenter, scenes):
    Learner(segmenter).learn([stroked("cone", seed, negative=True) for seed in range(5)])
    assert scores(segmenter, scenes("cone", seed=1))["cone"] > 60


def test_a_stroke_on_a_known_object_neither_swells_nor_hollows_it(segmenter, scenes):
    before = scores(segmenter, unseen := scenes("ball", seed=1))["ball"]
    Learner(segmenter).learn([stroked("ball", 7, negative=False)])
    assert scores(segmenter, unseen)["ball"] > before - 1


def both_marked(seeds, complete):
    scenes = (draw_scene(["ball", "cone"], SIZE, np.random.default_rng(seed)) for seed in seeds)
    return [
        Frame(image, [Mark("ball", mask == 1), Mark("cone", mask == 2)], complete=complete) for image, mask in scenes
    ]


def test_a_new_class_is_as_good_beside_a_partly_marked_one(segmenter, scenes):
    report = Learner(segmenter).learn(both_marked(range(3), complete=["cone"]))
    assert report.fit.keys() == {"cone"}
    assert min(scores(segmenter, scenes("ball", "cone", seed=1)).values()) > 90


def test_marking_misses_of_two_classes_harms_neither(segmenter, scenes):
    learner, unseen = Learner(segmenter), scenes("ball", "cone", seed=1)
    learner.learn(both_marked(range(3), complete=True))
    before = scores(segmenter, unseen)
    assert learner.learn(both_marked(range(20, 23), complete=False)).fit == {}
    assert all(score > before[name] - 3 for name, score in scores(segmenter, unseen).items())
