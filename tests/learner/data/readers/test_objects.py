"""Boxes, and the objects that a sample keeps."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image
from readers_support import (
    HEIGHT,
    HELD_OUT,
    NAMES,
    SCENE,
    WIDTH,
    WRITERS,
    Picture,
    assert_scene,
    box,
    compressed_rle,
    edit_json,
    filled,
    labelme_shape,
    mask_of,
    noise,
    notes,
    put,
    refusal,
    write_coco,
    write_labelme,
    write_plain,
    write_voc,
    write_yolo,
)

from cil.learner.data.readers import read_dataset

COCO = "annotations/instances_train2017.json"
BOXES = (
    Picture("first", noise(1), [(1, box(4, 2, 40, 30)), (2, box(8, 8, 16, 16)), (1, box(36, 4, 44, 12))]),
    Picture("second", noise(2), []),
)


def corners(polygon):
    return polygon[0], polygon[1], polygon[4], polygon[5]


def voc_object(name, polygon, more=""):
    sides = "".join(
        f"<{key}>{at}</{key}>" for key, at in zip(("xmin", "ymin", "xmax", "ymax"), corners(polygon), strict=True)
    )
    return f"<object><name>{name}</name><bndbox>{sides}</bndbox>{more}</object>"


def voc_document(objects):
    return f"<annotation><size><width>{WIDTH}</width><height>{HEIGHT}</height></size>{''.join(objects)}</annotation>"


def voc_boxes(root, scene=BOXES, images="JPEGImages", labels="Annotations"):
    for picture in scene:
        put(root / images / f"{picture.stem}.png", picture.image)
        objects = (voc_object(NAMES[value - 1], polygon) for value, polygon in reversed(picture.objects))
        put(root / labels / f"{picture.stem}.xml", voc_document(objects))
    return root


def coco_boxes(root):
    def strip(document):
        for annotation in document["annotations"]:
            left, top, right, bottom = corners(annotation["segmentation"][0])
            annotation.update(segmentation=[], bbox=[left, top, right - left, bottom - top])

    edit_json(write_coco(root, BOXES) / COCO, strip)
    return root


def yolo_boxes(root):
    lines = []
    for value, polygon in reversed(BOXES[0].objects):
        low, high = np.reshape(corners(polygon), (2, 2)) / (WIDTH, HEIGHT)
        lines.append(" ".join(map(str, [value - 1, *(low + high) / 2, *(high - low)])))
    put(write_yolo(root, BOXES) / "labels/train/first.txt", "\n".join(lines))
    return root


def labelme_boxes(root):
    shapes = [labelme_shape(NAMES[value - 1], corners(polygon), "rectangle") for value, polygon in BOXES[0].objects]
    edit_json(write_labelme(root, BOXES) / "first.json", lambda document: document.update(shapes=shapes[::-1]))
    return root


def objects_of(data, stem="first"):
    (sample,) = (sample for sample in data.samples if stem in sample.name.rpartition("/")[2])
    return sorted((data.names[found.label], found.box_xyxy, found.outlined) for found in sample.objects)


def bounds(inside):
    rows, columns = np.nonzero(inside)
    return columns.min(), rows.min(), columns.max() + 1, rows.max() + 1


@pytest.mark.parametrize(
    "write", [voc_boxes, lambda root: voc_boxes(root, BOXES, "", ""), coco_boxes, yolo_boxes, labelme_boxes]
)
def test_boxes_are_filled_the_smaller_over_the_larger_and_kept(tmp_path, write):
    data = read_dataset(write(tmp_path / "boxes"))
    assert_scene(data, BOXES)
    assert objects_of(data) == sorted((NAMES[value - 1], corners(points), False) for value, points in BOXES[0].objects)
    assert (data.boxed, data.warnings, objects_of(data, "second")) == ((1, 2), (), [])
    chosen = read_dataset(tmp_path / "boxes", classes=["dog"])
    assert (chosen.boxed, objects_of(chosen)) == ((1,), [("dog", (8, 8, 16, 16), False)])


@pytest.mark.parametrize("name", ["coco polygons", "coco compressed", "yolo", "labelme"])
def test_outlines_are_kept_as_objects(tmp_path, name):
    data = read_dataset(WRITERS[name](tmp_path))
    for picture in SCENE:
        expected = sorted((NAMES[value - 1], bounds(filled(polygon)), True) for value, polygon in picture.objects)
        assert objects_of(data, picture.stem) == expected
    assert data.boxed == ()


@given(st.integers(0, 2**32), st.sampled_from([0.002, 0.02, 0.5, 1]))
def test_the_box_of_any_rle_is_that_of_its_pixels(tmp_path_factory, seed, share):
    inside = np.random.default_rng(seed).random((HEIGHT, WIDTH)) < share
    added = {"image_id": 20, "category_id": 7, "segmentation": compressed_rle(inside)}
    root = write_coco(tmp_path_factory.mktemp("rle"))
    edit_json(root / COCO, lambda document: document["annotations"].append(added))
    assert objects_of(read_dataset(root), "third") == ([("cat", bounds(inside), True)] if inside.any() else [])


def test_a_class_of_boxes_lies_under_a_class_of_outlines(tmp_path):
    scene = [Picture("first", noise(1), [(1, box(0, 0, 32, 32))])]
    with (write_yolo(tmp_path, scene) / "labels/train/first.txt").open("a") as file:
        file.write("1 0.5 0.5 0.25 0.25")
    data = read_dataset(tmp_path)
    assert list(mask_of(data, scene[0])[16, [28, 36, 44]]) == ["cat", "dog", "background"]
    assert [data.names[label] for label in data.boxed] == ["dog"]


def test_a_crowd_is_no_object_and_a_brush_stroke_from_cvat_is_one(tmp_path):
    root = WRITERS["coco crowds"](tmp_path)
    assert objects_of(read_dataset(root)) == []
    edit_json(root / COCO, lambda document: document["annotations"][0].update(attributes={"occluded": False}))
    assert objects_of(read_dataset(root)) == [("dog", (20, 10, 30, 18), True)]


def test_a_labelme_group_is_one_object(tmp_path):
    shapes = [
        labelme_shape("cat", box(left, 2, left + 4, 8), group_id=group) for left, group in [(0, 1), (9, 1), (20, None)]
    ]
    edit_json(write_labelme(tmp_path) / "third.json", lambda document: document.update(shapes=shapes))
    assert objects_of(read_dataset(tmp_path), "third") == [("cat", (0, 2, 13, 8), True), ("cat", (20, 2, 24, 8), True)]


@pytest.mark.parametrize("orientation", [1, 5, 6, 7, 8])
def test_instance_masks_tell_touching_objects_apart_and_turn_with_the_image(tmp_path, orientation):
    picture = Picture("first", noise(1), [(1, box(4, 2, 40, 12))])
    instances = picture.mask.copy()
    instances[:, 30:] *= 2
    put(write_voc(tmp_path, [picture]) / "SegmentationObject/first.png", np.dstack([instances * 100, *[instances] * 2]))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    put(tmp_path / "JPEGImages/first.png", picture.image, exif=exif)
    upright = {
        1: instances,
        5: instances.T,
        6: np.rot90(instances, -1),
        7: instances[::-1, ::-1].T,
        8: np.rot90(instances),
    }
    expected = sorted(("cat", bounds(upright[orientation] == number), True) for number in (1, 2))
    assert objects_of(read_dataset(tmp_path)) == expected


ROTATION = "<attributes><attribute><name>rotation</name><value>{}</value></attribute></attributes>"
ROBNDBOX = "<robndbox><cx>32</cx><cy>16</cy><w>24</w><h>4</h><angle>{}</angle></robndbox>"


@pytest.mark.parametrize("tool", ["CVAT's COCO", "CVAT's VOC", "roLabelImg"])
def test_a_rotated_box_turns_clockwise(tmp_path, tool):
    if tool == "CVAT's COCO":
        added = {"image_id": 10, "category_id": 7, "bbox": [20, 14, 24, 4], "attributes": {"rotation": 45.0}}
        edit_json(coco_boxes(tmp_path) / COCO, lambda document: document["annotations"].append(added))
    else:
        by_cvat = voc_object("cat", box(20, 14, 44, 18), ROTATION.format(45))
        by_rolabelimg = f"<object><name>cat</name>{ROBNDBOX.format(math.pi / 4)}</object>"
        put(voc_boxes(tmp_path) / "Annotations/second.xml", voc_document(by_cvat if "CVAT" in tool else by_rolabelimg))
    inside = mask_of(read_dataset(tmp_path), BOXES[1]) == "cat"
    rows, columns = np.indices(inside.shape) + 0.5
    along, across = (columns - 32 + rows - 16) / math.sqrt(2), (columns - 32 - rows + 16) / math.sqrt(2)
    beyond_the_edge = np.maximum(abs(along) - 12, abs(across) - 2)
    assert inside[beyond_the_edge < -0.5].all() and not inside[beyond_the_edge > 0.5].any()


def test_voc_polygons_are_outlines_and_parts_are_no_objects(tmp_path):
    polygon = "<polygon><x1>0</x1><y1>0</y1><x2>30</x2><y2>2</y2><x3>9</x3><y3>32</y3></polygon>"
    part = voc_object("paw", box(1, 1, 5, 5)).replace("object>", "part>")
    document = voc_document(voc_object("dog", box(0, 0, 30, 32), polygon + part))
    put(voc_boxes(tmp_path, BOXES[1:]) / "Annotations/second.xml", document)
    data = read_dataset(tmp_path)
    np.testing.assert_array_equal(mask_of(data, BOXES[1]) == "dog", filled([0, 0, 30, 2, 9, 32]))
    assert (data.names, data.boxed) == (("background", "dog"), ())


def test_voc_image_sets_hold_images_out(tmp_path):
    voc_boxes(tmp_path, (*BOXES, *HELD_OUT))
    lists = {"train": "first\nsecond\nbare", "val": "fourth", "cat_val": "first  1\nsecond -1"}
    for name, text in lists.items():
        put(tmp_path / f"ImageSets/Main/{name}.txt", text)
    put(tmp_path / "JPEGImages/bare.png", noise(8))
    assert_scene(data := read_dataset(tmp_path), BOXES)
    assert_scene(data.validation, HELD_OUT)
    assert "without an XML file are left out" in notes(data) and "bare.png" in notes(data)


def test_masks_win_over_the_boxes_beside_them(tmp_path):
    put(write_plain(tmp_path) / "Annotations/first.xml", voc_document(voc_object("cat", box(0, 0, 9, 9))))
    assert_scene(read_dataset(tmp_path))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("</annotation>", "", "first.xml is not valid XML"),
        ("<xmin>8<", "<xmin>left<", "first.xml, object 2, has 'left' as its bndbox/xmin"),
        ("<xmin>8<", "<xmin>nan<", "which is not a number"),
        ("<width>64<", "<width>640<", "has the size 640x32"),
        ("<name>dog<", "<name><", "must have 1 to 200 characters"),
    ],
)
def test_faults_in_voc_xml(tmp_path, old, new, cause):
    file = voc_boxes(tmp_path) / "Annotations/first.xml"
    put(file, file.read_text().replace(old, new))
    assert cause in refusal(tmp_path)


def test_a_table_of_boxes_is_refused_by_name(tmp_path):
    put(tmp_path / "a.jpg", noise(0))
    put(tmp_path / "_annotations.csv", "filename,class,xmin,ymin,xmax,ymax\na.jpg,cat,1,1,5,5")
    assert "a table of boxes" in refusal(tmp_path)
