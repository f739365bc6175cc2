import pytest
from support import folder_bytes

from cil import Learner
from cil.learner.data.readers import read_dataset
from cil.learner.mixture import backbone
from cil.runtime.progress import progress_bars


def test_a_kept_learner_reads_the_backbone_once(classifier, photos, monkeypatch):
    reads, read = [], backbone.stored_weights
    monkeypatch.setattr(backbone, "stored_weights", lambda graph: reads.append(1) or read(graph))
    learner = Learner(classifier)
    learner.learn(read_dataset(photos("cone"), progress=progress_bars(show=False)))
    assert learner.learn(photos("nut")).classes == ("ball", "crate", "cone", "nut")
    assert len(reads) == 1


def test_a_listener_follows_a_step_and_can_cancel_it(segmenter, scenes):
    heard, before = [], folder_bytes(segmenter)

    def listen(stage, done, total):
        heard.append((stage, done, total))
        if stage == "Head" and done == 1:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        Learner(segmenter, progress=listen).learn(scenes("cone"))
    assert ("Features", 12, 12) in heard
    assert folder_bytes(segmenter) == before
