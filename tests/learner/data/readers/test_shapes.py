"""COCO, YOLO and LabelMe."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from readers_support import (
    HEIGHT,
    HELD_OUT,
    SCENE,
    WIDTH,
    assert_scene,
    box,
    compressed_rle,
    edit_json,
    filled,
    labelme_shape,
    mask_of,
    notes,
    plain_rle,
    png_base64,
    put,
    refusal,
    write_coco,
    write_labelme,
    write_yolo,
)

from cil.learner.data.readers import read_dataset

COCO = "annotations/instances_train2017.json"
EMPTY = SCENE[2]


def add_coco_object(root, **fields):
    added = {"image_id": 20, "category_id": 7, **fields}
    edit_json(write_coco(root) / COCO, lambda document: document["annotations"].append(added))
    return root


def add_labelme_shapes(root, *shapes):
    edit_json(write_labelme(root) / "third.json", lambda document: document["shapes"].extend(shapes))
    return root


@given(st.integers(0, 2**32), st.sampled_from([0, 0.002, 0.1, 0.5, 0.99, 1]), st.booleans())
def test_any_rle_equals_the_mask_that_pycocotools_encoded(tmp_path_factory, seed, share, compressed):
    inside = np.random.default_rng(seed).random((HEIGHT, WIDTH)) < share
    rle = (compressed_rle if compressed else plain_rle)(inside)
    data = read_dataset(add_coco_object(tmp_path_factory.mktemp("rle"), segmentation=rle))
    np.testing.assert_array_equal(mask_of(data, EMPTY) == "cat", inside)


def test_the_parts_of_a_coco_object_are_joined(tmp_path):
    parts = [box(0, 0, 9, 9), box(5, 5, 20, 20), [1, 2, 3, 4]]
    data = read_dataset(add_coco_object(tmp_path, segmentation=parts))
    np.testing.assert_array_equal(mask_of(data, EMPTY) == "cat", filled(parts[0]) | filled(parts[1]))


@pytest.mark.parametrize("prefix", ["C:\\Users\\me\\train2017\\", "..\\train2017\\", "/data/upload/1/", "../../"])
def test_image_paths_from_another_computer(tmp_path, prefix):
    def move(document):
        for image in document["images"]:
            image["file_name"] = prefix + image["file_name"]

    edit_json(write_coco(tmp_path) / COCO, move)
    assert_scene(read_dataset(tmp_path))


def test_an_annotation_cannot_name_a_file_outside_the_folder(tmp_path):
    outside = put(tmp_path / "outside.png", EMPTY.image)
    added = {"id": 99, "file_name": str(outside)}
    edit_json(write_coco(tmp_path / "data") / COCO, lambda document: document["images"].append(added))
    assert "outside.png', which is missing" in refusal(tmp_path / "data")


def test_coco_splits_may_reuse_file_names(tmp_path):
    held_out = [HELD_OUT[0]._replace(stem="first")]
    data = read_dataset(write_coco(write_coco(tmp_path), held_out, split="val"))
    assert_scene(data)
    assert_scene(data.validation, held_out)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"segmentation": {"size": [HEIGHT, WIDTH], "counts": [5, 5]}}, "runs do not cover 64x32"),
        ({"segmentation": {"size": [HEIGHT, WIDTH], "counts": "~~"}}, "runs do not cover 64x32"),
        ({"segmentation": {"size": [2, 2], "counts": [0, 4]}}, "has the size 2x2"),
        ({"segmentation": [[1, 2, 3, 4, 5, 6, 7]]}, "odd count"),
        ({"segmentation": [[0, 0, 9, 9, 1e30, 0]]}, "far outside"),
        ({"segmentation": [box(0, 0, 9, 9)], "category_id": 3}, "category_id 3"),
        ({"segmentation": [box(0, 0, 9, 9)], "image_id": 3}, "image_id 3"),
    ],
)
def test_faults_in_coco(tmp_path, fields, cause):
    message = refusal(add_coco_object(tmp_path, **fields))
    assert cause in message and COCO in message


def test_a_box_among_outlines_is_learned_and_its_pixels_are_not_scored(tmp_path):
    add_coco_object(tmp_path / "coco", segmentation=[], bbox=[16, 8, 32, 16])
    put(write_yolo(tmp_path / "yolo") / "labels/train/third.txt", "0 0.5 0.5 0.5 0.5")
    inside = filled(box(16, 8, 48, 24))
    for name in ("coco", "yolo"):
        data, scored = read_dataset(tmp_path / name), read_dataset(tmp_path / name, scoring=True)
        np.testing.assert_array_equal(mask_of(data, EMPTY) == "cat", inside)
        assert data.boxed == (1,) and sum(sample.load_boxes().sum() for sample in data.samples) == inside.sum()
        np.testing.assert_array_equal(mask_of(scored, EMPTY) == "ignored", inside)
        assert "a box and no outline" in notes(scored)


def test_a_yolo_image_without_a_label_file_is_background(tmp_path):
    (write_yolo(tmp_path) / "labels/train/third.txt").unlink()
    assert_scene(data := read_dataset(tmp_path))
    assert "are background" in notes(data) and "third.png" in notes(data)


@pytest.mark.parametrize(("val", "noted"), [("C:\\sets\\images\\val", True), ("images/train", False)])
def test_yolo_without_a_val_split(tmp_path, val, noted):
    data = read_dataset(write_yolo(tmp_path, class_list=("data.yaml", f"val: {val}\nnames: [cat, dog]")))
    assert_scene(data)
    assert (data.validation, "is not there" in notes(data)) == (None, noted)


@pytest.mark.parametrize("val", ["/home/me/sets/images/holdout", "check.txt"])
def test_yolo_holds_out_what_its_yaml_says(tmp_path, val):
    settings = ("data.yaml", f"train: images/train\nval: {val}\nnames: [cat, dog]")
    write_yolo(write_yolo(tmp_path), HELD_OUT, settings, "holdout")
    put(tmp_path / "check.txt", "./images/holdout/fourth.png\n")
    assert_scene(data := read_dataset(tmp_path))
    assert_scene(data.validation, HELD_OUT)


def test_yaml_names_stay_text(tmp_path):
    assert read_dataset(write_yolo(tmp_path, class_list=("data.yaml", "names: [no, 007]"))).names[1:] == ("no", "007")


def test_yolo_with_decimal_commas(tmp_path):
    label = write_yolo(tmp_path) / "labels/train/first.txt"
    put(label, label.read_text().replace(".", ","))
    assert_scene(read_dataset(tmp_path))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("2 0.1 0.1 0.5 0.1 0.5 0.5", "has the class 2"),
        ("0 10 10 50 10 50 30", "has coordinates outside 0 to 1"),
        ("0 0.1 0.1 0.5 0.1 0.5 nan", "has coordinates outside 0 to 1"),
        ("0 0.1 0.1 0.5 0.1 0.5", "has 6 numbers"),
        ("cat 0.1 0.1 0.5 0.1 0.5 0.5", "is not all numbers"),
    ],
)
def test_faults_in_yolo(tmp_path, line, cause):
    put(write_yolo(tmp_path) / "labels/train/third.txt", f"\n{line}")
    assert f"third.txt, line 2, {cause}" in refusal(tmp_path)


def test_yolo_without_names(tmp_path):
    (write_yolo(tmp_path) / "data.yaml").unlink()
    assert "no data.yaml or classes.txt" in refusal(tmp_path)


@pytest.mark.parametrize(
    "shape",
    [
        labelme_shape("cat", [20, 12, 4, 2], "rectangle"),
        labelme_shape("cat", box(4, 2, 20, 12), "oriented_rectangle"),
        labelme_shape("cat", box(4, 2, 20, 12), None),
        labelme_shape("cat", [3, 1, 20, 12], "mask", mask=png_base64(np.pad(np.ones((10, 16), bool), 1))),
    ],
    ids=lambda shape: str(shape["shape_type"]),
)
def test_labelme_area_shapes(tmp_path, shape):
    expected = np.zeros((HEIGHT, WIDTH), bool)
    expected[2:12, 4:20] = True
    np.testing.assert_array_equal(mask_of(read_dataset(add_labelme_shapes(tmp_path, shape)), EMPTY) == "cat", expected)


def test_labelme_circle(tmp_path):
    data = read_dataset(add_labelme_shapes(tmp_path, labelme_shape("cat", [30, 16, 36, 24], "circle")))
    rows, columns = np.indices((HEIGHT, WIDTH)) + 0.5
    distance, inside = np.hypot(columns - 30, rows - 16), mask_of(data, EMPTY) == "cat"
    assert inside[distance < 9.7].all() and not inside[distance > 10.3].any()


def test_later_labelme_shapes_win_and_reserved_names_are_no_classes(tmp_path):
    layers = {"dog": 1, "cat": 30, "__ignore__": 20, "_background_": 10}
    shapes = [labelme_shape(name, [0, 0, right, HEIGHT], "rectangle") for name, right in layers.items()]
    data = read_dataset(add_labelme_shapes(tmp_path, *shapes, labelme_shape("nose", [3, 3], "point")))
    assert list(mask_of(data, EMPTY)[0, [0, 15, 25, 35]]) == ["background", "ignored", "cat", "background"]
    assert data.names == ("background", "cat", "dog") and "no area" in notes(data)


def test_labelme_files_in_their_own_folder(tmp_path):
    for file in write_labelme(tmp_path / "photos").glob("*.json"):
        edit_json(file, lambda document: document.update(imagePath="..\\photos\\" + document["imagePath"]))
        put(tmp_path / "json" / file.name, file.read_bytes())
        file.unlink()
    assert_scene(read_dataset(tmp_path))


def test_a_labelme_image_without_its_file(tmp_path):
    (write_labelme(tmp_path) / "second.json").unlink()
    assert "second.png has no second.json" in refusal(tmp_path)


def test_labels_drawn_at_another_size(tmp_path):
    edit_json(write_labelme(tmp_path) / "first.json", lambda document: document.update(imageWidth=128))
    assert "first.json has the size 128x32, and its image is 64x32" in refusal(tmp_path)
