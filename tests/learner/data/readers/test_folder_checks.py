"""Splits, the digest, limits, and bad input."""

import os
import struct
import zipfile
import zlib

import pytest
from readers_support import (
    HELD_OUT,
    SCENE,
    WRITERS,
    assert_scene,
    noise,
    put,
    refusal,
    write_coco,
    write_labelme,
    write_plain,
    write_yolo,
    zipped,
)

from cil.learner.data.readers import read_dataset
from cil.runtime.errors import CilError


def test_all_problems_come_in_one_message(tmp_path):
    write_plain(tmp_path, [SCENE[0]._replace(stem=stem) for stem in "abcdef"])
    (tmp_path / "masks/a.png").unlink()
    put(tmp_path / "masks/b.png", SCENE[0].mask[:-1])
    put(tmp_path / "masks/c.png", SCENE[0].mask * 2)
    put(tmp_path / "images/d.png", (tmp_path / "images/d.png").read_bytes()[:3000])
    put(tmp_path / "masks/e.png", b"")
    message = refusal(tmp_path)
    for cause in ("5 problems", "a.png has no mask", "b.png has the size 64x31", "c.png has the mask value 4"):
        assert cause in message
    assert "d.png cannot be read as an image" in message and "e.png cannot be read as an image" in message


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({}, "does not exist"),
        ({".DS_Store": b"x"}, "is empty"),
        ({"cat/a.heic": b"x"}, "has no images, only 1 .heic file"),
        ({"a.png": noise(0)}, "images and no labels"),
        ({"images/a.png": noise(0), "classes.txt": "background\ncat"}, "images and no labels"),
        ({"images/a.png": noise(0), "masks/a.png": SCENE[0].mask}, "no classes.txt"),
        ({"images/a.png": noise(0), "masks/a.png": SCENE[0].mask, "classes.txt": "\n"}, "names no classes"),
        ({"images/a.png": noise(0), "masks/a.png": SCENE[0].mask, "classes.txt": b"caf\xe9"}, "not UTF-8"),
        ({"masks/a.png": SCENE[0].mask, "classes.txt": "background\ncat"}, "no labelled images"),
        ({"images/a.png": noise(0), "annotations.xml": "<annotations></annotations>"}, "CVAT's own XML"),
        ({"Cat/a.png": noise(0), "cat/b.png": noise(1)}, "differ only by case: 'Cat' and 'cat'"),
        ({"val/cat/a.png": noise(0)}, "only a validation split"),
    ],
)
def test_folders_that_cannot_be_learned(tmp_path, files, cause):
    for name, content in files.items():
        put(tmp_path / "data" / name, content)
    message = refusal(tmp_path / "data")
    assert cause in message and str(tmp_path / "data") in message


def test_two_images_for_one_mask(tmp_path):
    put(write_plain(tmp_path) / "images/first.jpg", noise(7))
    assert "shares its name" in refusal(tmp_path)


def test_two_formats_in_one_folder(tmp_path):
    message = refusal(write_yolo(write_coco(tmp_path)))
    assert "more than one format: COCO" in message and "YOLO" in message


def test_an_unknown_name_in_classes(tmp_path):
    assert "--classes names 'emu'" in refusal(write_plain(tmp_path), classes=["cat", "emu"])


@pytest.mark.parametrize("name", ["index", "cvat", "coco polygons", "labelme"])
@pytest.mark.parametrize("split", ["val", "Test"])
def test_a_held_out_split_is_scored_and_never_learned(tmp_path, name, split):
    WRITERS[name](tmp_path / "train")
    WRITERS[name](tmp_path / split, HELD_OUT)
    for file in tmp_path.rglob("instances_*"):
        file.rename(file.with_name("instances.json"))
    for folder in list(tmp_path.rglob("train2017")):
        folder.rename(folder.with_name("images"))
    assert_scene(data := read_dataset(tmp_path))
    assert_scene(data.validation, HELD_OUT)
    assert_scene(read_dataset(tmp_path, scoring=True), HELD_OUT)


def test_the_digest_follows_pixels_masks_and_names(tmp_path):
    moved = SCENE[0]._replace(objects=[SCENE[0].objects[0], (2, [21, 10, 31, 10, 31, 18, 21, 18])])
    folders = [
        write_plain(tmp_path / "same"),
        write_plain(tmp_path / "names", names=["dog", "cat"]),
        write_plain(tmp_path / "mask", [moved, *SCENE[1:]]),
        write_plain(tmp_path / "image", [SCENE[0]._replace(image=noise(8)), *SCENE[1:]]),
        write_plain(tmp_path / "fewer", SCENE[:2]),
    ]
    assert len({read_dataset(folder).digest for folder in folders}) == len(folders)


def test_a_file_that_changes_after_the_check(tmp_path):
    data = read_dataset(write_plain(tmp_path, SCENE[:1]))
    put(tmp_path / "masks/first.png", SCENE[0].mask * 9)
    with pytest.raises(CilError, match="changed while"):
        data.samples[0].load()


def test_links_to_folders_are_followed_once(tmp_path):
    write_plain(tmp_path / "data")
    (tmp_path / "data/images").rename(tmp_path / "elsewhere")
    (tmp_path / "data/images").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "data/masks/loop").symlink_to(tmp_path / "data")
    assert_scene(read_dataset(tmp_path / "data"))


def test_background_needs_no_labels_and_refuses_objects(tmp_path):
    put(tmp_path / "empty/a.png", noise(0))
    data = read_dataset(tmp_path / "empty", background=True)
    assert data.names == ("background",) and not data.samples[0].load()[1].any()
    with pytest.raises(CilError, match="labels that show cat, dog"):
        read_dataset(write_plain(tmp_path / "labelled"), background=True)


def test_damaged_zips(tmp_path):
    archive = zipped(write_plain(tmp_path / "data"))
    whole = archive.read_bytes()
    assert "damaged zip" in refusal(put(archive, whole[:-30]))
    assert "data.zip/images/first.png cannot be read" in refusal(put(archive, whole[:2000] + b"?" * 9 + whole[2009:]))
    assert "other than Deflate" in refusal(zipped(tmp_path / "data", method=zipfile.ZIP_BZIP2))


def test_the_limit_on_a_file(tmp_path):
    os.truncate(write_plain(tmp_path) / "images/first.png", 512 * 2**20 + 1)
    assert "first.png is larger than the limit of 512 MiB" in refusal(tmp_path)


def test_the_limit_on_a_zip_entry(tmp_path):
    with zipfile.ZipFile(tmp_path / "data.zip", "w") as archive:
        archive.writestr("cat/a.png", b"x")
        archive.getinfo("cat/a.png").file_size = 512 * 2**20 + 1
    assert "a.png is larger than the limit of 512 MiB" in refusal(tmp_path / "data.zip")


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_the_limit_on_pixels(tmp_path):
    path = put(tmp_path / "cat/a.png", noise(0))
    data = path.read_bytes()
    header = b"IHDR" + struct.pack(">II", 12_000, 10_001) + data[24:29]
    put(path, data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])
    assert "more than 120,000,000 pixels" in refusal(tmp_path)


def test_the_limit_on_classes(tmp_path):
    names = [f"kind {number}" for number in range(4095)]
    assert len(read_dataset(write_plain(tmp_path, names=names[:-1])).names) == 3
    assert "4,095 classes, and the limit is 4,094" in refusal(write_plain(tmp_path, names=names))


@pytest.mark.parametrize("write", [write_coco, write_yolo, write_labelme])
def test_the_limit_on_polygon_points(tmp_path, write):
    assert "more than 100,000 points" in refusal(write(tmp_path, [SCENE[0]._replace(objects=[(1, [1, 2] * 100_001)])]))
