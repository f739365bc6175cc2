import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from tools.teach.scenes import centre, iou, scene
from typer.testing import CliRunner

from cil import CilError
from cil.learner.data.outlines.boxes import sam_loader, with_masks_for_boxes
from cil.learner.data.outlines.outliner import Click, Outliner, Prompt
from cil.learner.data.outlines.windows import Window, bounding_box
from cil.learner.data.readers import read_dataset
from cil.runtime.progress import progress_bars
from cil.tools.cli import app


@pytest.fixture(scope="module")
def pair(sam):
    image, masks = scene("ball", "cone")
    return Outliner(sam, image), masks["ball"], masks["cone"]


def test_a_click_or_a_box_outlines_its_object(pair):
    outliner, ball, cone = pair
    assert iou(outliner.outline(Prompt((Click(*centre(ball)),))), ball) > 0.9
    assert iou(outliner.outline(Prompt(box=bounding_box(cone))), cone) > 0.85


def test_further_clicks_add_and_take_away(pair):
    outliner, ball, cone = pair
    both = (Click(*centre(ball)), Click(*centre(cone)))
    assert iou(outliner.outline(Prompt(both)), ball | cone) > 0.8
    assert iou(outliner.outline(Prompt(both[:1], box=bounding_box(cone))), ball | cone) > 0.8
    without_cone = Prompt((both[0], Click(*centre(cone), inside=False)), box=bounding_box(ball | cone))
    assert iou(outliner.outline(without_cone), ball) > 0.8


def test_a_small_object_is_outlined_in_a_crop(sam):
    patch, masks = scene("cone", size_wh=(64, 48))
    margins = (700, 332), (1500, 356)
    image, truth = np.pad(patch, (*margins, (0, 0)), mode="edge"), np.pad(masks["cone"], margins)
    assert iou(Outliner(sam, image).outline(Prompt(box=bounding_box(truth))), truth) > 0.8


@given(st.data(), st.integers(1, 4000), st.integers(1, 4000))
def test_a_crop_holds_its_box_and_stays_in_the_image(data, width, height):
    (left, right), (top, bottom) = (
        sorted(data.draw(st.tuples(st.floats(0, side), st.floats(0, side)))) for side in (width, height)
    )
    whole = Window(0, 0, width, height)
    crop = whole.crop_for((left, top, right, bottom))
    assert crop.holds((left, top, right, bottom))
    assert whole.holds((crop.left, crop.top, crop.left + crop.width, crop.top + crop.height))


@pytest.fixture
def boxed(tmp_path):
    """A YOLO folder of one image, and its true mask."""
    image, masks = scene("cone")
    folder, (height, width) = tmp_path / "boxes", image.shape[:2]
    for part in ("images", "labels"):
        (folder / part).mkdir(parents=True)
    Image.fromarray(image).save(folder / "images/a.png")
    left, top, right, bottom = np.array(bounding_box(masks["cone"])) / (width, height, width, height)
    (folder / "labels/a.txt").write_text(f"0 {(left + right) / 2} {(top + bottom) / 2} {right - left} {bottom - top}")
    (folder / "classes.txt").write_text("cone\n")
    return folder, masks["cone"]


def test_boxes_are_outlined_or_filled_and_a_note_says_which(boxed, sam):
    folder, truth = boxed
    data, progress = read_dataset(folder), progress_bars(show=False)
    outlined, filled = (with_masks_for_boxes(data, load, progress) for load in (lambda: sam, None))
    mask = outlined.samples[0].load()[1]
    assert iou(mask == 1, truth) > 0.85 > 0.65 > iou(filled.samples[0].load()[1] == 1, truth)
    assert outlined.pixel_counts == ((mask == 0).sum(), (mask == 1).sum())
    assert outlined.warnings[-1].startswith("Outlined 1 box of 'cone'")
    assert filled.warnings[-1].startswith("Filled 1 box of 'cone'")


def test_the_dry_run_draws_the_outlines(boxed, sam, tmp_path, monkeypatch):
    monkeypatch.setattr("cil.learner.data.outlines.sam.Sam", lambda *_: sam)
    folder, truth = boxed

    def sheet(*flags):
        command = ["learn", "--new-classes", str(folder), "--dry-run", "--out", str(tmp_path / "sheet.png"), *flags]
        assert CliRunner().invoke(app, command).exit_code == 0
        return np.asarray(Image.open(tmp_path / "sheet.png").convert("RGB"))

    differs = (sheet() != sheet("--fill-boxes")).any(2)
    corners = Window.covering(bounding_box(truth)).area - truth.sum()
    assert differs.mean() == pytest.approx(corners / truth.size, rel=0.5)


@pytest.mark.parametrize("holds_a_backbone", [False, True])
def test_without_the_outline_model_the_message_names_both_remedies(boxed, tmp_path, holds_a_backbone):
    (weights := tmp_path / "weights").mkdir()
    if holds_a_backbone:
        (weights / "model.safetensors").write_bytes(b"another network")
    with pytest.raises(CilError, match=r"Fetch https://huggingface.co/facebook/sam2.1-hiera-tiny/.*--fill-boxes"):
        with_masks_for_boxes(read_dataset(boxed[0]), sam_loader("cpu", weights), progress_bars(show=False))
