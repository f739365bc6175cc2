import numpy as np
import pytest
from support import RED, folder_bytes, toy_step
from tools.teach.scenes import iou, scene

from cil import CilError, Frame, Learner, Mark, Predictor
from cil.learner.data.dataset import RULED_OUT
from cil.learner.data.frames import frames_dataset
from cil.learner.data.outlines.windows import bounding_box

IMAGE = np.zeros((4, 6, 3), np.uint8)
LEFT, RIGHT = (np.tile(np.arange(6) // 2 == third, (4, 1)) for third in (0, 2))


@pytest.fixture(scope="module")
def knows_red(tmp_path_factory):
    return toy_step(tmp_path_factory.mktemp("toy") / "model", {"red": RED}).manifest


def test_marks_become_labels_objects_and_doubts(knows_red):
    marks = [Mark("nut", LEFT), Mark("Red", RIGHT, negative=True)]
    data = frames_dataset([Frame(IMAGE, marks, complete=["NUT"])], knows_red)
    (sample,) = data.samples
    assert (data.names, data.pixel_counts) == (("background", "nut", "Red"), (16, 8, 0))
    assert sample.load()[1][0].tolist() == [1, 1, 0, 0, RULED_OUT, RULED_OUT]
    assert [(item.label, item.box_xyxy) for item in sample.objects] == [(1, (0, 0, 2, 4))]
    assert (sample.labels, sample.partly_marked) == ((0, 1), (2,))


def test_a_stroke_is_no_object():
    assert frames_dataset([Frame(IMAGE, [Mark("nut", LEFT, whole=False)])], None).samples[0].objects == ()


def test_the_digest_follows_the_content_and_not_the_order(knows_red):
    first, second = Frame(IMAGE, [Mark("nut", LEFT)]), Frame(IMAGE + 1, [Mark("nut", RIGHT)])
    doubtful = Frame(first.image, first.marks, complete=False)
    one, turned, other = (
        frames_dataset(frames, knows_red).digest for frames in ([first, second], [second, first], [doubtful, second])
    )
    assert one == turned != other


def test_named_frames_teach_a_classifier():
    data = frames_dataset([Frame(IMAGE, name="good"), Frame(IMAGE + 1, name="Good "), Frame(IMAGE, name="bad")], None)
    assert (data.task, data.names, data.pixel_counts) == ("classification", ("unknown", "bad", "good"), (0, 1, 2))


@pytest.mark.parametrize(
    ("frames", "message"),
    [
        ([], "nothing to learn"),
        ([IMAGE], "list of cil.Frame"),
        ([Frame(IMAGE / 255)], "uint8 RGB"),
        ([Frame(IMAGE, name="a"), Frame(IMAGE)], "Frame 2 does not fit"),
        ([Frame(IMAGE, [Mark("a")])], "either a mask or a box"),
        ([Frame(IMAGE, [Mark("a", LEFT.T)])], r"shape \(6, 4\)"),
        ([Frame(IMAGE, [Mark("a", LEFT & RIGHT)])], "empty mask"),
        ([Frame(IMAGE, [Mark("a", box=(0, 0, 7, 4))])], "within 6x4"),
        ([Frame(IMAGE, [Mark("a", box=(0, 0, float("nan"), 4))])], "within 6x4"),
        ([Frame(IMAGE, [Mark("a", LEFT), Mark("a", box=(4, 0, 6, 4))])], "both masks and boxes"),
        ([Frame(IMAGE, [Mark("Background", LEFT)])], "cannot name a class"),
        ([Frame(IMAGE, [Mark("a\nb", LEFT)])], "line break"),
        ([Frame(IMAGE, [Mark("a", LEFT)], complete=["b"])], "does not know 'b'"),
        ([Frame(IMAGE, [Mark("a", LEFT)], complete=False)], "Nothing shows what is not 'a'"),
        ([Frame(IMAGE, complete=False)], "Nothing is marked"),
    ],
)
def test_mistakes_are_named(frames, message):
    with pytest.raises(CilError, match=message):
        frames_dataset(frames, None)


def test_a_step_that_was_learned_ahead_is_only_committed_and_only_if_nothing_changed(tmp_path):
    def listen(stage, *_):
        if stage in forbidden:
            raise InterruptedError(stage)

    image, masks = scene("cone")
    frames, flags = [Frame(image, [Mark("cone", masks["cone"])])], {"size": (112, 84)}
    learner, forbidden = Learner(tmp_path / "ahead", progress=listen), set()
    learner.learn_ahead(frames, **flags)
    assert not (tmp_path / "ahead").exists()
    forbidden = {"Features", "Head"}
    learner.learn(frames, **flags)
    Learner(tmp_path / "plain").learn(frames, **flags)
    assert folder_bytes(tmp_path / "ahead") == folder_bytes(tmp_path / "plain")

    image, masks = scene("ball")
    frames, forbidden = [Frame(image, [Mark("ball", masks["ball"])])], set()
    learner.learn_ahead(frames)
    learner.rename("cone", "hat")
    forbidden = {"Features"}
    with pytest.raises(InterruptedError, match="Features"):
        learner.learn(frames)


def test_a_learner_learns_from_boxes_in_memory(tmp_path, sam, monkeypatch):
    monkeypatch.setattr("cil.learner.data.outlines.sam.Sam", lambda *_: sam)
    image, masks = scene("cone")
    frames, learner = [Frame(image, [Mark("cone", box=bounding_box(masks["cone"]))])], Learner(tmp_path / "model")
    report = learner.learn(frames, size=(112, 84))
    assert report.added == ("cone",) and "Outlined 1 box" in report.notes[0]
    assert not learner.learn(frames).changed
    image, masks = scene("cone", seed=1)
    assert iou(Predictor(tmp_path / "model").predict(image).labels == 1, masks["cone"]) > 0.65
