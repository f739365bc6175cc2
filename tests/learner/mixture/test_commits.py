"""When a step commits, and when it may be repeated."""

import shutil

import pytest
from support import folder_bytes

from cil import CilError, Learner


def test_a_step_whose_validation_split_fails_leaves_the_model_as_it_was(classifier, photos, tmp_path):
    for split in ("train", "val"):
        shutil.copytree(photos("cone", count=2, seed=len(split)), tmp_path / "step" / split)
    before = folder_bytes(classifier)

    def unplug_the_validation_split(stage, done, total):
        if stage == "Features":
            shutil.rmtree(tmp_path / "step" / "val", ignore_errors=True)

    with pytest.raises(CilError, match="val"):
        Learner(classifier, progress=unplug_the_validation_split).learn(tmp_path / "step")
    assert folder_bytes(classifier) == before


def test_a_background_correction_applies_once_and_a_merge_keeps_it(segmenter, scenes, tmp_path):
    other, empty = shutil.copytree(segmenter, tmp_path / "other"), scenes("nut", count=2) / "images"
    Learner(other).learn(scenes("cone", count=3))
    ours = Learner(segmenter)
    assert [ours.learn(empty, background=True).changed for _ in range(2)] == [True, False]
    ours.merge(other)
    assert not ours.learn(empty, background=True).changed
