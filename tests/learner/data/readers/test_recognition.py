"""A folder is read as what it is, or refused with what was seen. It never becomes something else."""

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageFilter
from readers_support import (
    COLOURS,
    HEIGHT,
    HELD_OUT,
    SCENE,
    WIDTH,
    WRITERS,
    assert_scene,
    box,
    edit_json,
    filled,
    mask_of,
    noise,
    notes,
    put,
    refusal,
    write_coco,
    write_cvat,
    write_labelme,
    write_plain,
    write_yolo,
)
from support import RED, toy_step

from cil import Predictor
from cil.learner.data.readers import read_dataset
from cil.runtime.errors import CilError

COCO = "annotations/instances_train2017.json"
MASKS = {
    "index": lambda mask: mask,
    "colour": lambda mask: COLOURS[mask],
    "no black": lambda mask: COLOURS[mask] + 3,
    "soft": lambda mask: Image.fromarray((mask > 0) * np.uint8(255)).filter(ImageFilter.SMOOTH),
}


def classes_of(data):
    assert data.task == "classification"
    return sorted(data.names[sample.labels[0]] for sample in data.samples)


@pytest.mark.parametrize("encode", MASKS.values(), ids=MASKS)
@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("rgb/{}.png", "semantic/{}.png"),
        ("cracked/photos/{}.jpg", "cracked/photos/{}.png"),
        ("{}.jpg", "{}.png"),
        ("raw/{}_rgb.jpg", "truth/{}_ids.png"),
        ("train/photos/in_{}.jpg", "train/out/gt_{}.png"),
    ],
)
def test_masks_in_an_unknown_layout_are_no_photos(tmp_path, encode, image, mask):
    for number, picture in enumerate(SCENE):
        put(tmp_path / image.format(number), picture.image)
        put(tmp_path / mask.format(number), encode(picture.mask))
    assert "holds masks" in refusal(tmp_path)
    with pytest.raises(CilError, match="holds masks"):
        read_dataset(tmp_path, background=True)


def test_masks_are_noticed_where_many_folders_reuse_their_names(tmp_path):
    for number in range(6):
        put(tmp_path / f"kind {number}/rgb/0.png", noise(number))
        put(tmp_path / f"kind {number}/ids/0.png", SCENE[0].mask)
    assert "holds masks" in refusal(tmp_path)


@pytest.mark.parametrize("step", [1, 2])
@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("case{}/rgb.png", "case{}/seg.png"),
        ("left/bonn_{}_leftImg8bit.png", "fine/bonn_{}_gtFine_labelIds.png"),
        ("photos/DSC10{}.jpg", "truth/{}.png"),
    ],
)
def test_crisp_masks_are_noticed_whatever_their_names_and_scale(tmp_path, image, mask, step):
    for number, picture in enumerate(SCENE):
        put(tmp_path / image.format(number), picture.image)
        put(tmp_path / mask.format(number), picture.mask[::step, ::step])
    assert "holds masks" in refusal(tmp_path)
    put(tmp_path / "all.csv", f"path,label\n{image.format(0)},photo\n{mask.format(0)},drawing")
    assert classes_of(read_dataset(tmp_path)) == ["drawing", "photo"]


def test_background_may_come_with_empty_label_files(tmp_path):
    put(tmp_path / "a.png", noise(0))
    put(tmp_path / "a.txt", "\n")
    assert len(read_dataset(tmp_path, background=True).samples) == 1


def test_classes_may_reuse_names_and_be_plain(tmp_path):
    for number in range(3):
        put(tmp_path / f"photos/cat/{number}.png", noise(number))
        put(tmp_path / f"photos/dog/{number}.png", noise(number + 5))
        put(tmp_path / f"photos/dark/{number}.png", np.zeros((HEIGHT, WIDTH), np.uint8))
        put(tmp_path / f"drawings/one/{number}.png", SCENE[0].mask * 100)
        put(tmp_path / f"drawings/two/{number}.png", SCENE[1].mask * 100)
    assert [len(read_dataset(tmp_path / name).names) for name in ("photos", "drawings")] == [4, 3]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"day1/a.png": 0, "day2/b.png": 0, "annotations.xml": "<annotations></annotations>"}, "CVAT's own XML"),
        ({"day1/a.png": 0, "day2/b.png": 0, "x.json": '[{"coordinates": {"x": 1}}]'}, "a format of labels"),
        (
            {"a/1.png": 0, "a/1.xml": "<annotation><object><polygon><pt/></polygon></object></annotation>"},
            "a format of labels",
        ),
        (
            {"image_2/7.png": 0, "other/8.png": 0, "boxes/7.txt": "Car 0 0 -1.5 9", "boxes/8.txt": ""},
            "rows of coordinates",
        ),
        ({"photos/a.png": 0, "arrays/a.npy": b"\x93NUMPY"}, "a.npy may hold labels"),
        ({"photos/a.png": 0, "out/task-1-annotation-2-by-1-tag-cat-0.png": 0}, "Label Studio's brush masks"),
        ({"left/train/bonn/a.png": 0, "fine/train/bonn/b.png": 0}, "left/train/bonn/"),
        ({"images/a.png": 0, "seg/b.png": 0}, "no labels"),
        ({"photos/a.png": 0, "photos/a.txt": "cat"}, "no labels"),
        ({"train/a.png": 0, "train/_annotations.txt": "a.png 1,2,30,40,0"}, "no labels"),
        ({"data/a.png": 0, "metadata.parquet": b"PAR1"}, "no labels"),
        ({"images/a.png": 0, "data.yaml": "names: [cat]\nmasks_dir: seg"}, "names as masks_dir"),
        ({"scans/a.png": 0, "volumes/a.nii": b"n+1"}, "a.nii may hold labels"),
        ({"frames/a.png": 0, "metadata.jsonl": '{"file_name": "a.png", "label": "cat"}'}, "no labels"),
        ({"day1/a.png": 0, "day2/b.png": 0, "out.manifest": '{"boxes": [{"left": 1}]}'}, "a format of labels"),
        ({"day1/a.png": 0, "day2/b.png": 0, "x.json": '[{"bbox": [1, 2.5, 3, 4]}]'}, "a format of labels"),
        ({"a.png": 0, "all.csv": "file\na.png"}, "no column is headed label"),
        ({"a.png": 0, "b.png": 0, "all.csv": "file,width\na.png,64\nb.png,64"}, "no column is headed label"),
        ({"a.png": 0, "b.png": 0, "all.csv": "image,truth\na.png,b.png"}, "no column is headed label"),
        ({"x/a.png": 0, "y/b.png": 0, "all.csv": "ImageId,ClassId,EncodedPixels\na.png,1,3 4"}, "a table of masks"),
        ({"a.png": 0, "all.csv": 'image,label\na.png,"[{""x"": 3}]"'}, "shapes or several choices"),
        ({"images/a.png": 0, "p.json": '{"images": [], "annotations": [{"segments_info": []}]}'}, "panoptic"),
    ],
)
def test_other_layouts_are_refused_by_their_cause(tmp_path, files, cause):
    for seed, (name, content) in enumerate(files.items()):
        put(tmp_path / name, noise(seed) if content == 0 else content)
    assert cause in refusal(tmp_path)


def coco_without_categories(root):
    edit_json(write_coco(root, SCENE[2:]) / COCO, lambda document: document.update(categories=[]))


def black_masks_without_classes(root):
    write_plain(root, SCENE[2:], names=[])


EMPTY_EXPORTS = {name: lambda root, write=write: write(root, SCENE[2:]) for name, write in WRITERS.items()}


@pytest.mark.parametrize("write", [*EMPTY_EXPORTS.values(), coco_without_categories, black_masks_without_classes])
def test_an_export_without_annotations_is_no_correction(tmp_path, write):
    write(tmp_path)
    assert "--background" in refusal(tmp_path)
    assert (
        read_dataset(tmp_path, background=True).names == read_dataset(tmp_path, scoring=True).names == ("background",)
    )


def test_camvid_layout(tmp_path):
    put(tmp_path / "label_colors.txt", "0 0 0 background\n250 50 83 cat\n50 183 250 dog")
    for split, scene in {"default": SCENE, "val": HELD_OUT}.items():
        for picture in scene:
            put(tmp_path / f"{split}/{picture.stem}.png", picture.image)
            put(tmp_path / f"{split}annot/{picture.stem}.png", COLOURS[picture.mask])
    assert_scene(data := read_dataset(tmp_path))
    assert_scene(data.validation, HELD_OUT)


@pytest.mark.parametrize(("image", "mask"), [("{}_image", "{}_annotation"), ("img_{}", "mask_{}"), ("img{}", "gt{}")])
def test_names_that_differ_by_their_role(tmp_path, image, mask):
    put(tmp_path / "classes.txt", "background\ncat\ndog")
    for number, picture in enumerate(SCENE):
        put(tmp_path / f"images/{image.format(number)}.png", picture.image)
        put(tmp_path / f"annotations/{mask.format(number)}.png", picture.mask)
    assert_scene(read_dataset(tmp_path))


def flag(root, *flags):
    for picture, ticked in zip(SCENE, flags, strict=True):
        states = {name: name in ticked for name in ("good", "dented")}
        edit_json(root / f"{picture.stem}.json", lambda document, states=states: document.update(flags=states))
    return root


def test_labelme_flags_are_classes_where_there_are_no_shapes(tmp_path):
    root = write_labelme(tmp_path / "flags", [picture._replace(objects=[]) for picture in SCENE])
    assert classes_of(read_dataset(flag(root, "good", "dented", "good"))) == ["dented", "good", "good"]
    message = refusal(flag(root, "good", "good dented", ""))
    assert "second.json has 2 flags set" in message and "third.json has 0 flags set" in message
    assert_scene(data := read_dataset(flag(write_labelme(tmp_path / "both"), "good", "", "")))
    assert "whole-image flags are left out" in notes(data)


def from_label_studio(root):
    edit_json(root / COCO, lambda document: document.update(info={"contributor": "Label Studio"}))
    return root


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
@pytest.mark.parametrize("is_box", [False, True])
def test_label_studio_scales_a_rotated_photo_by_its_stored_size(tmp_path, orientation, is_box):
    root = from_label_studio(write_coco(tmp_path, [SCENE[0]._replace(objects=[(1, box(8, 4, 24, 12))])]))
    if is_box:
        edit_json(root / COCO, lambda document: document["annotations"][0].update(segmentation=[], bbox=[8, 4, 16, 8]))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    put(root / "train2017/first.png", SCENE[0].image, exif=exif)
    (sample,) = read_dataset(root).samples
    expected = np.zeros((WIDTH, HEIGHT), bool)
    expected[8:24, 4:12] = True
    np.testing.assert_array_equal(sample.load()[1] == 1, expected)
    assert sample.objects[0].box_xyxy == (4, 8, 12, 24)


def test_label_studio_lists_an_image_once_for_each_annotation(tmp_path):
    def repeat(document):
        document["images"].append({**document["images"][0], "id": 99})
        document["annotations"].append({"image_id": 99, "category_id": 14, "segmentation": [box(0, 0, 64, 32)]})

    edit_json(write_coco(tmp_path / "coco") / COCO, repeat)
    assert "and again in" in refusal(tmp_path / "coco")
    assert_scene(data := read_dataset(from_label_studio(tmp_path / "coco")))
    put(tmp_path / "csv/a.png", noise(0))
    put(tmp_path / "csv/out.csv", "annotation_id,choice,image\n2,cat,/data/a.png\n1,dog,/data/a.png")
    assert classes_of(table := read_dataset(tmp_path / "csv")) == ["cat"]
    assert "the first (the newest) counts" in notes(data) and "the first (the newest) counts" in notes(table)


def test_flags_and_groups_as_converters_write_them(tmp_path):
    edit_json(write_coco(tmp_path / "coco") / COCO, lambda document: document["annotations"][0].update(iscrowd=0.0))
    file = write_labelme(tmp_path / "labelme") / "first.json"
    edit_json(file, lambda document: document.update(flags=[]))
    edit_json(file, lambda document: document["shapes"][0].update(group_id=1.0))
    edit_json(file.with_stem("second"), lambda document: document.update(flags={"drawn by": "Ann"}))
    for folder in tmp_path.iterdir():
        assert_scene(read_dataset(folder))


def test_a_coco_annotation_without_a_shape(tmp_path):
    empty = {"image_id": 20, "category_id": 7, "segmentation": [], "bbox": []}
    edit_json(write_coco(tmp_path) / COCO, lambda document: document["annotations"].append(empty))
    assert_scene(data := read_dataset(tmp_path))
    assert "neither a segmentation nor a bbox are left out" in notes(data)
    edit_json(tmp_path / COCO, lambda document: document.update(annotations=[empty]))
    assert "export whole-image labels as a folder" in refusal(tmp_path)


def test_a_coco_object_marked_ignore_is_ignored(tmp_path):
    added = {"image_id": 20, "category_id": 7, "segmentation": [box(0, 0, 9, 9)], "ignore": 1}
    edit_json(write_coco(tmp_path) / COCO, lambda document: document["annotations"].append(added))
    np.testing.assert_array_equal(mask_of(read_dataset(tmp_path), SCENE[2]) == "ignored", filled(box(0, 0, 9, 9)))


@pytest.mark.parametrize(
    ("values", "settings", "names"),
    [
        ([0, 1, 2], "names: [road, cat, dog]", ("road", "cat", "dog")),
        ([0, 1, 255], "names: [road, cat]", ("road", "cat", "ignored")),
        ([0, 1, 2], "names: [background, cat, dog]", ("background", "cat", "dog")),
        ([0, 1, 1], "names: [crack]", ("background", "crack", "crack")),
        ([0, 255, 255], "names: [crack]\nlabel_mapping: {0: 0, 255: 1}", ("background", "crack", "crack")),
        ([0, 1, 2], "names: [cat, dog]\nlabel_mapping: {0: ignore_label, 1: 0, 2: 1}", ("ignored", "cat", "dog")),
        ([7, 9, 1], "names: [road, dog]\nlabel_mapping: {-1: ignore_label, 7: 0, 9: 0}", ("road", "road", "dog")),
    ],
)
@pytest.mark.parametrize("folder", ["masks", "semantic"])
def test_ultralytics_masks(tmp_path, folder, values, settings, names):
    put(tmp_path / "city.yaml", f"train: images/a\nval: images/b\nmasks_dir: {folder}\n{settings}")
    for split, scene in {"a": SCENE, "b": HELD_OUT}.items():
        for picture in scene:
            put(tmp_path / f"images/{split}/{picture.stem}.png", picture.image)
            put(tmp_path / f"{folder}/{split}/{picture.stem}.png", np.uint8(values)[picture.mask])
    assert_scene(data := read_dataset(tmp_path), names=names)
    assert_scene(data.validation, HELD_OUT, names)
    assert not data.warnings


@pytest.mark.parametrize("mapping", ["{1: 5}", "{cat: 0}", "ade20k"])
def test_a_label_mapping_that_cannot_be_applied(tmp_path, mapping):
    put(write_plain(tmp_path) / "data.yaml", f"masks_dir: masks\nnames: [cat, dog]\nlabel_mapping: {mapping}")
    assert "label_mapping" in refusal(tmp_path)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("1 euro\n2 euro", ("1 euro", "2 euro")),
        ("1 cent\n2 euros", ("1 cent", "2 euros")),
        ("0 mm\n1 mm", ("0 mm", "1 mm")),
        ("0 cat\n1 dog", ("cat", "dog")),
    ],
)
def test_yolo_names_that_start_with_a_number(tmp_path, text, names):
    assert_scene(read_dataset(write_yolo(tmp_path, class_list=("classes.txt", text))), names=("background", *names))


def test_cvats_frame_without_a_mask_is_background(tmp_path):
    (write_cvat(tmp_path) / "SegmentationClass/third.png").unlink()
    assert_scene(data := read_dataset(tmp_path))
    assert "without a mask are background" in notes(data) and "third.png" in notes(data)


@pytest.mark.parametrize("folder", ["images", "day 1/img", "val", "labels"])
def test_a_cvat_task_with_folders_of_its_own(tmp_path, folder):
    scene = [picture._replace(stem=f"{folder}/{picture.stem}") for picture in SCENE]
    assert_scene(data := read_dataset(write_cvat(tmp_path, scene)))
    assert not data.warnings


@pytest.mark.parametrize(("folder", "readme"), [("no_label", "notes.txt"), ("Unlabeled", "README.roboflow.txt")])
def test_a_tools_folder_for_images_without_a_class(tmp_path, folder, readme):
    put(tmp_path / readme, "")
    for seed, name in enumerate(["cat", folder]):
        put(tmp_path / name / "a.png", noise(seed))
    assert classes_of(data := read_dataset(tmp_path)) == ["cat"] and f"{folder}/ is where" in notes(data)


def test_a_class_named_unknown_is_told_from_the_rejection(tmp_path):
    put(tmp_path / "data/Unknown/a.png", noise(0))
    assert read_dataset(tmp_path / "data").names == ("(unknown)", "Unknown")
    toy_step(tmp_path / "model", {"unknown": RED}, task="classification")
    assert Predictor(tmp_path / "model").names == ("(unknown)", "unknown")


@pytest.mark.parametrize("form", ["grey", "JPEG", "alpha", "16-bit"])
def test_soft_masks_take_a_threshold(tmp_path, form):
    shades = np.tile(np.arange(WIDTH, dtype=np.uint8) // 8 * 32, (HEIGHT, 1))  # in JPEG's own blocks
    saved = {"alpha": np.dstack([shades * 0] * 3 + [shades]), "16-bit": shades * np.uint16(257)}.get(form, shades)
    write_plain(tmp_path, SCENE[:1], names=["crack"])
    put(tmp_path / "masks/first.png", saved, format="JPEG" if form == "JPEG" else "PNG")
    assert "--mask-threshold" in refusal(tmp_path)
    np.testing.assert_array_equal(read_dataset(tmp_path, mask_threshold=110).samples[0].load()[1], shades >= 110)
    assert "out of range" in refusal(tmp_path, mask_threshold=0)


def test_a_threshold_leaves_masks_of_several_classes_alone(tmp_path):
    assert_scene(data := read_dataset(write_plain(tmp_path), mask_threshold=1))
    assert "is for masks of one class" in notes(data)
