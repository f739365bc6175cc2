"""Where each tool puts the files of a format."""

import pytest
from readers_support import HELD_OUT, SCENE, assert_scene, edit_json, put, write_coco, write_plain, write_yolo

from cil.learner.data.readers import read_dataset


def move(root, moves):
    for old, new in moves.items():
        (root / new).parent.mkdir(parents=True, exist_ok=True)
        (root / old).rename(root / new)
    return root


def assert_both_splits(root):
    assert_scene(data := read_dataset(root))
    assert_scene(data.validation, HELD_OUT)


@pytest.mark.parametrize(
    ("images", "masks"),
    [
        ("images/{}", "annotations/{}"),
        ("img_dir/{}", "ann_dir/{}"),
        ("{}_images", "{}_masks"),
        ("{}", "{}_labels"),
        ("{}/Images/day 1", "{}/Masks/day 1"),
    ],
)
def test_mask_folders(tmp_path, images, masks):
    for split, scene in {"training": SCENE, "val": HELD_OUT}.items():
        write_plain(tmp_path / "made", scene)
        move(tmp_path, {"made/images": images.format(split), "made/masks": masks.format(split)})
    assert_both_splits(move(tmp_path, {"made/classes.txt": "classes.txt"}))


@pytest.mark.parametrize("name", ["{}_mask.png", "{}.png.png", "{}_L.png"])
def test_mask_names(tmp_path, name):
    moves = {f"masks/{picture.stem}.png": f"masks/{name.format(picture.stem)}" for picture in SCENE}
    assert_scene(read_dataset(move(write_plain(tmp_path), moves)))


def test_roboflow_yolo(tmp_path):
    settings = "train: ../train/images\nval: ../valid/images\ntest: ../test/images\n\nnc: 2\nnames: ['cat', 'dog']"
    write_yolo(write_yolo(tmp_path), HELD_OUT, ("data.yaml", settings), "valid")
    put(tmp_path / "README.dataset.txt", "# Pets > 2024-05-03 9:15am")
    moves = {f"{kind}/{split}": f"{split}/{kind}" for kind in ("images", "labels") for split in ("train", "valid")}
    assert_both_splits(move(tmp_path, moves))


def test_cvat_yolo(tmp_path):
    settings = "Train: Train.txt\nValidation: Validation.txt\nnames:\n  0: cat\n  1: dog\npath: ."
    for split, scene in {"Train": SCENE, "Validation": HELD_OUT}.items():
        write_yolo(tmp_path, scene, ("data.yaml", settings), split)
        put(tmp_path / f"{split}.txt", "".join(f"data/images/{split}/{picture.stem}.png\n" for picture in scene))
    assert_both_splits(tmp_path)


def test_label_studio_yolo(tmp_path):
    write_yolo(tmp_path, SCENE, ("classes.txt", "cat\ndog\n"), "")
    put(tmp_path / "notes.json", {"categories": [{"id": 0, "name": "cat"}, {"id": 1, "name": "dog"}], "info": {}})
    assert_scene(read_dataset(tmp_path))


def test_yolo_labels_beside_their_images(tmp_path):
    write_yolo(tmp_path, SCENE, ("classes.txt", "cat\ndog\n"), "")
    moves = {file: file.name for file in tmp_path.glob("*/*")}
    assert_scene(read_dataset(move(tmp_path, moves)))


def test_roboflow_coco_whose_first_category_names_the_project(tmp_path):
    for split, scene in {"train": SCENE, "valid": HELD_OUT}.items():
        document = write_coco(tmp_path, scene, split=split) / f"annotations/instances_{split}2017.json"
        edit_json(document, lambda content: content["categories"].append({"id": 0, "name": "Cat"}))
        move(tmp_path, {f"{split}2017": split, document: f"{split}/_annotations.coco.json"})
    assert_both_splits(tmp_path)


@pytest.mark.parametrize(
    ("document", "images"),
    [("annotations/instances_default.json", "images/default"), ("result.json", "images"), ("a/b.json", "photos")],
)
def test_coco(tmp_path, document, images):
    move(write_coco(tmp_path), {"annotations/instances_train2017.json": document, "train2017": images})
    assert_scene(read_dataset(tmp_path))
