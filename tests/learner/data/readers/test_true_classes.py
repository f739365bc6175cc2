"""Folders that do hold classes are read, however much they resemble an export that would be refused."""

import numpy as np
import pytest
from readers_support import noise, notes, put, refusal
from support import RED, run_cil, toy_step

from cil.learner.data.readers import read_dataset

BOX = "<annotation><object><name>eye</name><bndbox>{}</bndbox></object></annotation>".format(
    "<xmin>1</xmin><ymin>1</ymin><xmax>9</xmax><ymax>9</ymax>"
)


def write(root, *paths, beside=None):
    for seed, path in enumerate(paths):
        put(root / path, noise(seed))
        if beside:
            put((root / path).with_suffix(beside[0]), beside[1])
    return root


@pytest.mark.parametrize("classes", [("cat",), ("cat", "dog")])
@pytest.mark.parametrize(
    "beside",
    [
        (".txt", "a pet of 2 years, on 3 May"),
        (".json", '{"exposure": 0.01, "time": "2024-01-02 10:11:12", "points": 3}'),
        (".png.json", '{"place": {"coordinates": [48.1, 11.5]}, "fix": {"coordinates": {"lat": 48.1}}}'),
        (".json", '{"left": {"serial": 1}, "right": {"serial": 2}}'),
        (".xml", "<camera><iso>100</iso></camera>"),
    ],
)
def test_captions_and_settings_beside_the_images(tmp_path, classes, beside):
    data = read_dataset(write(tmp_path, *(f"{name}/{name}.png" for name in classes), beside=beside))
    assert data.names[1:] == classes and "not read as labels" in notes(data)
    assert len(read_dataset(tmp_path, background=True).samples) == len(classes)


@pytest.mark.parametrize("beside", [(".xml", BOX), (".json", '{"bbox": [1, 1, 8, 8]}'), (".npy", b"\x93NUMPY")])
def test_a_classifier_takes_class_folders_whatever_lies_beside_them(tmp_path, beside):
    folder = write(tmp_path / "data", "cat/a.png", "dog/b.png", beside=beside)
    assert read_dataset(folder, model_task="classification").names[1:] == ("cat", "dog")
    lone = write(tmp_path / "lone", "shots/a.png", beside=beside)
    if beside[0] == ".xml":  # which `check_task` then refuses
        assert read_dataset(lone, model_task="classification").task == "segmentation"
    else:
        assert f"a{beside[0]}" in refusal(lone, model_task="classification")


def test_the_commands_tell_the_reader_that_the_model_is_a_classifier(tmp_path):
    folder = write(tmp_path / "data", "cat/a.png", "dog/b.png", beside=(".xml", BOX))
    assert (data := read_dataset(folder)).boxes_only and "not from the names of the folders" in notes(data)
    toy_step(tmp_path / "model", {"cat": RED}, task="classification")
    for words in (["eval", folder], ["learn", "--dry-run", "--new-classes", folder]):
        result = run_cil(*words, "--model", tmp_path / "model", torch=False)
        assert result.returncode == 0 and "dog" in result.stdout and "eye" not in result.stdout


def test_a_class_named_images(tmp_path):
    data = read_dataset(write(tmp_path, "charts/a.png", "images/b.png", "tables/c.png"))
    assert data.names[1:] == ("charts", "images", "tables")


def test_splits_inside_the_classes(tmp_path):
    data = read_dataset(write(tmp_path, "cat/train/a.png", "cat/val/b.png", "dog/train/c.png"))
    assert (data.names[1:], data.pixel_counts, data.validation.names[1:]) == (("cat", "dog"), (0, 1, 1), ("cat",))


def test_a_list_of_the_files_beside_one_class(tmp_path):
    put(write(tmp_path, "cat/a.png") / "index.csv", "file\ncat/a.png")
    put(tmp_path / "labels.txt", "cat")
    assert read_dataset(tmp_path).names[1:] == ("cat",)


@pytest.mark.parametrize(("title", "values"), [("size", ("large", "small")), ("id", ("1", "2"))])
def test_a_column_that_could_be_a_fact_and_holds_classes(tmp_path, title, values):
    rows = (f"{name}.png,{values[number % 2]}" for number, name in enumerate("abc"))
    put(write(tmp_path, "a.png", "b.png", "c.png") / "all.csv", "\n".join([f"file,{title}", *rows]))
    assert "--format" in refusal(tmp_path) and read_dataset(tmp_path, format="csv").names[1:] == values


def test_boxes_in_a_table_of_classes_need_the_format(tmp_path):
    put(write(tmp_path, "a.png") / "all.csv", "image,x1,y1,x2,y2,class\na.png,1,2,3,4,cat")
    assert "a table of boxes" in refusal(tmp_path) and read_dataset(tmp_path, format="csv").names[1:] == ("cat",)


def test_plain_classes_that_reuse_their_names(tmp_path):
    for number in range(4):
        for name, bars in [("one", 1), ("three", 3)]:
            digit = np.zeros((28, 28), np.uint8)
            digit[number:, 4 : 4 + 8 * bars : 8] = 255
            put(tmp_path / f"digits/{name}/{number}.png", digit)
        for name, colour in [("black", 0), ("red", (255, 0, 0))]:
            square = np.full((64, 64, 3), 128, np.uint8)
            square[number:20, :20] = colour
            put(tmp_path / f"squares/{name}/{number}.png", square)
        for name, ground, left in [("night", 0, 4), ("day", 200, 30)]:
            drawing = np.full((64, 64, 3), ground, np.uint8)
            drawing[10:30, left + number : left + 20] = RED
            put(tmp_path / f"drawings/{name}/{number}.png", drawing)
    assert [len(read_dataset(tmp_path / name).samples) for name in ("digits", "squares", "drawings")] == [8, 8, 8]


def test_a_drawing_with_the_outlines_of_another_is_its_mask(tmp_path):
    for name, ground, figure in [("scene", 200, 90), ("truth", 0, 255)]:
        drawing = np.full((64, 64), ground, np.uint8)
        drawing[10:30, 20:40] = figure
        put(tmp_path / name / "a.png", drawing)
    assert "holds masks" in refusal(tmp_path)
