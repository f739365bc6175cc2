"""What a mask's pixels mean."""

import numpy as np
import pytest
from PIL import Image, ImageFilter
from readers_support import (
    COLOURS,
    HELD_OUT,
    SCENE,
    assert_scene,
    mask_of,
    notes,
    put,
    refusal,
    with_palette,
    write_cvat,
    write_plain,
    write_roboflow,
    write_voc,
)

from cil.learner.data.readers import read_dataset


def white(mask):
    return np.where(mask > 0, 255, 0).astype(np.uint8)


BINARY = {
    "grey": white,
    "one bit": lambda mask: mask > 0,
    "RGB": lambda mask: np.dstack([white(mask)] * 3),
    "RGBA": lambda mask: np.dstack([*[white(mask)] * 3, np.full_like(mask, 255)]),
    "white on clear": lambda mask: np.dstack([white(mask)] * 4),
    "black on clear": lambda mask: np.dstack([*[mask * 0] * 3, white(mask)]),
    "black on clear white": lambda mask: np.dstack([*[255 - white(mask)] * 3, white(mask)]),
    "palette": lambda mask: Image.fromarray(np.dstack([white(mask)] * 3)).quantize(2),
    "16-bit": lambda mask: white(mask).astype(np.uint16) * 257,
}


@pytest.mark.parametrize("encode", BINARY.values(), ids=BINARY)
def test_white_is_the_only_class(tmp_path, encode):
    folder = write_plain(tmp_path / "cracks", encode=encode, names=["crack"])
    assert_scene(read_dataset(folder), names=("background", "crack", "crack"))
    (folder / "classes.txt").unlink()
    assert_scene(data := read_dataset(folder), names=("background", "cracks", "cracks"))
    assert "named after the folder" in notes(data)


@pytest.mark.parametrize("place", [".", "val"])
def test_255_is_ignored_everywhere_if_any_mask_has_a_class_value(tmp_path, place):
    write_plain(tmp_path, encode=white, names=["crack"])
    write_plain(tmp_path / place, HELD_OUT, names=["crack"])
    if place == "val":
        assert "no image shows any" in refusal(tmp_path)
    else:
        assert set(mask_of(read_dataset(tmp_path), SCENE[0]).flat) == {"background", "ignored"}


def test_white_cannot_choose_between_two_classes(tmp_path):
    assert "255, which is ignored" in refusal(write_plain(tmp_path, encode=white))


def test_values_past_255_in_16_bits(tmp_path):
    table = np.array([0, 255, 300], np.uint16)
    write_plain(tmp_path, encode=table.take, names=[f"kind {value}" for value in range(1, 301)])
    assert_scene(read_dataset(tmp_path), names=("background", "kind 255", "kind 300"))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("classes.txt", "cat\ndog"),
        ("classes.txt", "0 background\n1 cat\n2 dog"),
        ("classes.txt", "1: cat\n2: dog"),
        ("classes.txt", "# my classes\nBackground\ncat\ndog"),
        ("labels.txt", "__ignore__\n_background_\ncat\ndog"),
        ("labelmap.txt", "background:::\ncat:::\ndog:::"),
        ("_classes.csv", "sep=;\nClass;Pixel Value\ndog;2,0\n;\ncat;1\n"),
    ],
)
def test_class_lists(tmp_path, name, text):
    (write_plain(tmp_path) / "classes.txt").unlink()
    put(tmp_path / name, text)
    assert_scene(read_dataset(tmp_path))


def test_a_declared_class_that_is_never_drawn_is_skipped(tmp_path):
    data = read_dataset(write_plain(tmp_path, names=["cat", "dog", "emu"]))
    assert data.names == ("background", "cat", "dog")
    assert "never drawn, and so skipped: emu" in notes(data)


def test_a_label_map_reads_a_palette_by_colour(tmp_path):
    write_voc(tmp_path, class_list=("labelmap.txt", "dog:50,183,250::\nbackground:0,0,0::\ncat:250,50,83::"))
    assert_scene(read_dataset(tmp_path))


def own_palette(rgb):
    colours, indices = np.unique(rgb.reshape(-1, 3), axis=0, return_inverse=True)
    image = Image.fromarray((len(colours) - 1 - indices).astype(np.uint8).reshape(rgb.shape[:2]))
    image.putpalette(colours[::-1].tobytes())
    return image


def test_grey_masks_that_an_optimiser_turned_into_palettes(tmp_path):
    assert_scene(read_dataset(write_plain(tmp_path, encode=lambda mask: own_palette(np.dstack([mask] * 3)))))


def test_palettes_that_differ_from_file_to_file_need_a_label_map(tmp_path):
    assert "no label map" in refusal(write_plain(tmp_path, encode=lambda mask: own_palette(COLOURS[mask])))
    put(tmp_path / "labelmap.txt", "cat:250,50,83::\ndog:50,183,250::")
    assert_scene(read_dataset(tmp_path))


def test_a_background_that_is_not_black(tmp_path):
    colours = np.array([(255, 255, 255), (0, 0, 0), COLOURS[2]], np.uint8)
    text = "background:255,255,255::\ncat:0,0,0::\ndog:50,183,250::"
    assert_scene(read_dataset(write_voc(tmp_path, SCENE, lambda mask: colours[mask], ("labelmap.txt", text))))


def test_pascal_voc_itself_needs_no_list_and_holds_out_its_val_list(tmp_path):
    scene = [picture._replace(stem=f"2007_00003{index}") for index, picture in enumerate((*SCENE, *HELD_OUT))]
    write_voc(tmp_path, scene, lambda mask: with_palette(np.array([0, 8, 255], np.uint8)[mask]))
    put(tmp_path / "JPEGImages/2008_000001.jpg", SCENE[0].image)
    sets = tmp_path / "ImageSets/Segmentation"
    (tmp_path / "class_names.txt").unlink()
    (sets / "default.txt").rename(sets / "trainval.txt")
    put(sets / "val.txt", scene[3].stem)
    data = read_dataset(tmp_path)
    assert_scene(data, names=("background", "cat", "ignored"))
    assert_scene(data.validation, HELD_OUT)
    assert "2008_000001.jpg" in notes(data)


def test_cvat_without_images(tmp_path):
    for file in (write_cvat(tmp_path) / "JPEGImages").iterdir():
        file.unlink()
    assert "Save images" in refusal(tmp_path)


def test_roboflow_splits_may_number_their_classes_differently(tmp_path):
    write_roboflow(write_roboflow(tmp_path), HELD_OUT, "valid")
    put(tmp_path / "valid/_classes.csv", "Pixel Value, Class\n0, background\n1, dog")
    assert_scene(read_dataset(tmp_path).validation, HELD_OUT, ("background", "dog"))


def test_a_jpeg_mask_is_refused_under_any_name(tmp_path):
    put(write_plain(tmp_path) / "masks/first.png", SCENE[0].mask, format="JPEG")
    assert "first.png is a JPEG" in refusal(tmp_path)


@pytest.mark.parametrize("has_list", [True, False])
def test_soft_edges_are_named(tmp_path, has_list):
    write_plain(tmp_path, encode=lambda mask: Image.fromarray(white(mask)).filter(ImageFilter.SMOOTH), names=["crack"])
    if not has_list:
        (tmp_path / "classes.txt").unlink()
    assert "soft edges" in refusal(tmp_path)


def test_colours_without_a_map(tmp_path):
    message = refusal(write_plain(tmp_path, encode=lambda mask: COLOURS[mask]))
    assert "(250, 50, 83)" in message and "labelmap.txt" in message


def test_a_colour_that_the_map_lacks(tmp_path):
    put(write_cvat(tmp_path) / "labelmap.txt", "background:0,0,0::\ncat:250,50,83::")
    assert "first.png has the colour (50, 183, 250)" in refusal(tmp_path)


@pytest.mark.parametrize(
    ("line", "cause"),
    [("dog:250,50,83::", "to 'cat' and to 'dog'"), ("dog:50,183::", "'dog:50,183::'"), ("dog:0,0,256::", "bad colour")],
)
def test_faults_in_a_label_map(tmp_path, line, cause):
    put(write_cvat(tmp_path) / "labelmap.txt", f"cat:250,50,83::\n{line}")
    assert cause in refusal(tmp_path)
