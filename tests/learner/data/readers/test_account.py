"""Every file and label is accounted for, and a guess that would change what a label means stops a step."""

import json

import numpy as np
import pytest
from readers_support import (
    HELD_OUT,
    SCENE,
    WRITERS,
    Picture,
    assert_scene,
    box,
    doubts,
    edit_json,
    noise,
    notes,
    put,
    refusal,
    write_coco,
    write_plain,
    write_roboflow,
    write_yolo,
)
from support import run_cil

from cil.learner.data.readers import read_dataset
from cil.runtime.errors import CilError
from cil.runtime.vision.images import read_image

COCO = "annotations/instances_train2017.json"
MANY = [Picture(f"p{seed}", noise(seed), [(1, box(8 + seed, 8, 40, 24))]) for seed in range(4)]


def write_classes(root):
    for seed, name in enumerate(["cat/a", "cat/b", "dog/first", "dog/second"]):
        put(root / f"{name}.png", noise(seed))
    return root


def write_table(root):
    put(write_classes(root) / "all.csv", "file,label\na.png,x\nb.png,y\nfirst.png,x\nsecond.png,y")
    return root


def something_to_add(rng):
    """A file's extension and content."""
    kinds = [
        (".jpg", noise(rng.integers(100, 10**6))),
        (".png", noise(rng.integers(100, 10**6))),
        (".png", SCENE[0].mask),
        (".heic", b"ftyp"),
        (".txt", "0 0.5 0.5 0.2 0.2"),
        (".txt", "Taken on Monday"),
        (".json", {"annotations": [{"bbox": [1, 2, 3, 4]}], "item": {"file_name": "first.png"}}),
        (".json", {"exposure": 3}),
        (".xml", "<annotation><size></size></annotation>"),
        (".csv", "file,width\nfirst.png,64"),
        (".npy", b"\x93NUMPY"),
        (".pdf", b"%PDF"),
    ]
    return kinds[rng.integers(len(kinds))]


@pytest.mark.parametrize("name", ["index", "cvat", "roboflow", "coco polygons", "yolo", "labelme", "classes", "table"])
def test_whatever_is_added_a_folder_is_read_the_same_or_the_difference_is_reported(tmp_path, name):
    root = {**WRITERS, "classes": write_classes, "table": write_table}[name](tmp_path / "data")
    before, rng = read_dataset(root), np.random.default_rng(list(name.encode()))
    folders = sorted(
        {file.parent for file in root.rglob("*")} | {root / new for new in ("old", "masks", "val", "good")}
    )
    known = {(sample.name, sample.load()[1].tobytes()) for sample in before.samples}
    outcomes = set()
    for _ in range(40):
        suffix, content = something_to_add(rng)
        file = folders[rng.integers(len(folders))] / (rng.choice(["first", "first_mask", "new", "labels"]) + suffix)
        if file.exists():
            continue
        put(file, content)
        try:
            data = read_dataset(root)
        except CilError as error:
            assert str(root) in str(error)
            outcomes.add("refused")
        else:
            account = data.account
            counted = account.images + account.held_out_images + account.label_files
            assert counted + sum(account.files_left_out.values()) == sum(f.is_file() for f in root.rglob("*")), file
            if data.digest == before.digest:
                outcomes.add("same")
                assert suffix == ".pdf" or file.name in notes(data) or data.validation, file
            elif data.format != before.format or not known <= {(s.name, s.load()[1].tobytes()) for s in data.samples}:
                # An old image is read differently. A new class before its own only renumbers it.
                is_new_class = data.task == before.task == "classification" and account.images > before.account.images
                assert is_new_class or data.warnings or data.doubts or account.images > before.account.images, file
            else:
                assert account.images > before.account.images, file
        file.unlink()
    assert "same" in outcomes


def test_the_counts(tmp_path):
    root = write_coco(write_coco(tmp_path), HELD_OUT, split="val")
    outside = {"image_id": 20, "category_id": 7, "segmentation": [box(70, 0, 80, 9)]}
    edit_json(root / COCO, lambda document: document["annotations"].append(outside))
    put(root / "train2017/extra.png", noise(9))
    assert str(read_dataset(root).account) == (
        "Images: 3 to learn, 1 held out. Labels: 4 to learn, 1 held out, 1 left out. "
        "Other files: 2 read as labels, 1 left out."
    )


@pytest.mark.parametrize(
    ("write", "folder", "stops"),
    [
        (write_coco, "train2017", True),
        (write_plain, "more", True),
        (write_coco, "test2017", False),
        (write_coco, "Visualization", False),
    ],
)
def test_leaving_much_out_stops_a_step(tmp_path, write, folder, stops):
    for picture in MANY:
        put(write(tmp_path) / folder / f"{picture.stem}.png", picture.image[::-1])
    assert ("--assume rest-unwanted" in doubts(read_dataset(tmp_path))) == stops
    assert not read_dataset(tmp_path, assume="rest-unwanted").doubts


def test_many_images_without_a_label_file_stop_a_step(tmp_path):
    for picture in MANY[:2]:
        (write_yolo(tmp_path / "labelled", MANY) / f"labels/train/{picture.stem}.txt").unlink()
    (tmp_path / "labelled/labels/train/p0.txt").unlink()
    assert "2 of 4 images have no label file" in doubts(read_dataset(tmp_path))
    assert not read_dataset(tmp_path, assume=["Unlabelled-Empty"]).doubts
    assert "settles nothing" in refusal(tmp_path, assume="anything")


@pytest.mark.parametrize(
    ("word", "names"),
    [
        ("first-is-1", ("background", "road", "cat")),
        ("first-is-0", ("road", "cat", "dog")),
        ("first-is-background", ("background", "cat", "dog")),
    ],
)
def test_a_list_without_background_is_numbered_as_the_user_says(tmp_path, word, names):
    put(write_plain(tmp_path) / "classes.txt", "road\ncat\ndog")
    assert f"--assume {word}" in doubts(read_dataset(tmp_path))
    assert f"--assume {word}" in notes(read_dataset(tmp_path, scoring=True))
    assert_scene(data := read_dataset(tmp_path, assume=word), names=names)
    assert not data.doubts


def test_a_step_shows_the_counts_and_stops_before_it_needs_torch(tmp_path):
    put(write_plain(tmp_path / "data") / "classes.txt", "cat\ndog")
    words = ["learn", "--new-classes", tmp_path / "data", "--model", tmp_path / "model"]
    step, dry = run_cil(*words, torch=False), run_cil(*words, "--dry-run", "--json", torch=False)
    assert step.returncode == dry.returncode == 2 and not (tmp_path / "model").exists()
    assert 0 <= step.stderr.find("Images: 3 to learn") < step.stderr.find("--assume first-is-1")
    assert "--assume first-is-1" in json.loads(dry.stdout)["doubts"][0]


def test_a_held_out_copy_of_a_training_image_is_not_scored(tmp_path):
    write_roboflow(write_roboflow(tmp_path), [SCENE[0], *HELD_OUT], "valid")
    for data in (read_dataset(tmp_path).validation, read_dataset(tmp_path, scoring=True)):
        assert_scene(data, HELD_OUT)
    assert "copies of training images are left out (1)" in notes(data)
    assert "only copies" in refusal(write_roboflow(write_roboflow(tmp_path / "b"), SCENE, "valid"), scoring=True)


def test_format_chooses_among_claims_and_needs_no_evidence(tmp_path):
    write_yolo(write_coco(tmp_path / "both"))
    assert "--format coco" in refusal(tmp_path / "both")
    assert_scene(read_dataset(tmp_path / "both", format="yolo"))
    assert "reads no format" in refusal(tmp_path / "both", format="kitti")
    assert "nothing for --format labelme" in refusal(write_plain(tmp_path / "plain"), format="labelme")
    put(write_classes(tmp_path / "classes") / "boxes.json", {"bbox": [1, 2, 3, 4]})
    assert "--format" in refusal(tmp_path / "classes")
    assert read_dataset(tmp_path / "classes", format="classes").names[1:] == ("cat", "dog")


@pytest.mark.parametrize(
    ("name", "content", "kind"),
    [
        ("a.json", {"schema_ref": "darwin_json", "item": {"file_name": "a.png"}, "annotations": [{}]}, "Darwin"),
        ("a.json", {"images": [{"file_name": "a.png"}], "annotations": [{"x": 1}]}, "a format of labels"),
        ("a.txt", "Car 0.0 0 -1.5 1 2 30 20 1.6 1.6 3.6 -0.6 1.7 46.7 -1.5", "KITTI"),
    ],
)
def test_a_file_is_not_blamed_for_a_wrong_guess(tmp_path, name, content, kind):
    put(tmp_path / "images/a.png", noise(0))
    put(tmp_path / "labels" / name, content)
    put(tmp_path / "classes.txt", "Car")
    assert kind in (message := refusal(tmp_path)) and "--format" in message and "Mend" not in message


def with_lines(root, *lines):
    write_yolo(root, MANY)
    for picture, line in zip(MANY, lines * 4, strict=False):
        put(root / f"labels/train/{picture.stem}.txt", line)
    return root


def boxes_of(data):
    return {(found.box_xyxy, found.outlined) for sample in data.samples for found in sample.objects}


def test_a_box_that_was_dragged_backwards(tmp_path):
    data = read_dataset(with_lines(tmp_path, "0 0.5 0.5 -0.25 -0.625", "0 0.5 0.5 0.25 0.625"))
    assert boxes_of(data) == {((24, 6, 40, 26), False)}


@pytest.mark.parametrize(
    ("points", "settings", "stops"),
    [
        ("0.5 0.3 0.4 0.5 0.6 0.5 0.5 0.7", "", True),
        ("0.5 0.3 0.4 0.5 0.6 0.5 0.5 0.7", "kpt_shape: [4, 2]", False),
        ("0.5 0.3 2 0 0 0", "", False),
    ],
)
def test_keypoints_are_no_polygon(tmp_path, points, settings, stops):
    put(with_lines(tmp_path, f"0 0.5 0.5 0.25 0.5 {points}") / "data.yaml", f"names: [cat]\n{settings}")
    assert boxes_of(data := read_dataset(tmp_path)) == {((24, 8, 40, 24), False)}
    assert ("--assume keypoints" in doubts(data)) == stops and "keypoints are left out" in notes(data)


def test_oriented_boxes_are_no_keypoints(tmp_path):
    rng = np.random.default_rng(0)
    for _ in range(30):
        turn = rng.uniform(0, 7) + np.array([0, 1, np.pi, np.pi + 1])
        corners = rng.uniform(0.3, 0.7, 2) + rng.uniform(0.1, 0.3) * np.stack([np.cos(turn), np.sin(turn)], 1)
        data = read_dataset(with_lines(tmp_path, " ".join(map(str, [0, *corners.ravel()]))))
        assert not data.boxed and not data.doubts


def test_polygons_that_are_all_rectangles_are_boxes(tmp_path):
    assert (data := read_dataset(write_coco(tmp_path, MANY))).boxed == (1,) and "count as boxes" in notes(data)
    assert read_dataset(tmp_path, assume="outlines").boxed == ()


def test_corners_in_place_of_a_size_are_doubted(tmp_path):
    assert "reach well beyond" in doubts(read_dataset(with_lines(tmp_path, "0 0.1 0.2 0.6 0.7")))
    assert not read_dataset(tmp_path, assume="as-drawn").doubts


def test_coco_polygons_in_fractions_are_doubted(tmp_path):
    fractions = [picture._replace(objects=[(1, [0.1, 0.1, 0.3, 0.1, 0.2, 0.3])]) for picture in MANY]
    assert "cover no pixel" in doubts(read_dataset(write_coco(tmp_path, [*fractions, SCENE[0]])))


def test_inverted_masks_are_doubted(tmp_path):
    write_plain(tmp_path, encode=lambda mask: (mask != 2) * np.uint8(255), scene=SCENE[::2], names=["dog"])
    assert "nearly all white" in doubts(read_dataset(tmp_path))


@pytest.mark.parametrize("names", [("10 20 30 mix", "dog"), ("cat", "size: 1 2 3")])
def test_names_that_look_like_colours_stay_as_typed(tmp_path, names):
    assert read_dataset(write_plain(tmp_path / "masks only", names=names)).names[1:] == names
    assert read_dataset(write_yolo(tmp_path / "yolo", class_list=("classes.txt", "\n".join(names)))).names[1:] == names


def test_ink_on_a_transparent_ground_stays_visible_and_a_cutout_keeps_its_ground(tmp_path):
    inside = SCENE[0].mask > 0
    alpha = inside * np.uint8(255)
    ink = read_image(put(tmp_path / "ink.png", np.dstack([alpha * 0] * 3 + [alpha])))
    np.testing.assert_array_equal(ink[..., 0], 255 - alpha)
    photo = noise(0) * inside[..., None]
    np.testing.assert_array_equal(read_image(put(tmp_path / "cutout.png", np.dstack([photo, alpha]))), photo)
