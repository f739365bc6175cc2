"""A folder a class, and CSV files."""

import pytest
from readers_support import noise, notes, put, refusal, zipped

from cil.learner.data.readers import read_dataset

PETS = {"a.png": "cat", "b.png": "cat", "c.png": "dog, small"}


def write_images(root, paths):
    for seed, path in enumerate(paths):
        put(root / path, noise(seed, (8, 8)))
    return root


def classes_of(data):
    assert data.task == "classification"
    return {sample.name.rpartition("/")[2]: data.names[sample.load()[1].item()] for sample in data.samples}


@pytest.mark.parametrize("above", ["", "train/", "pets/", "pets/Training/", "images/"])
def test_class_folders(tmp_path, above):
    folder = write_images(tmp_path / "data", [f"{above}{name}/{file}" for file, name in PETS.items()])
    assert classes_of(read_dataset(folder)) == classes_of(read_dataset(zipped(folder))) == PETS


@pytest.mark.parametrize("names", [["cat"], ["mask", "no_mask"], ["car", "train"], ["invalid", "valid"], ["Кошка"]])
def test_classes_whose_names_could_mean_something_else(tmp_path, names):
    folder = write_images(tmp_path / "data", [f"{name}/{index}.jpg" for index, name in enumerate(names)])
    put(folder / "labels.txt", "\n".join(names))
    assert list(read_dataset(folder).names[1:]) == list(read_dataset(zipped(folder)).names[1:]) == names


def test_split_folders(tmp_path):
    write_images(tmp_path, ["train/cat/a.png", "train/dog/day 2/b.png", "val/dog/c.png", "test/cat/d.png"])
    data = read_dataset(tmp_path)
    assert classes_of(data) == {"a.png": "cat", "b.png": "dog"}
    assert classes_of(data.validation) == classes_of(read_dataset(tmp_path, scoring=True)) == {"c.png": "dog"}


def test_images_of_a_class_left_out_are_not_used(tmp_path):
    data = read_dataset(write_images(tmp_path, ["cat/a.png", "dog/b.png"]), classes=["dog"])
    assert classes_of(data) == {"b.png": "dog"}


def test_labels_that_were_not_read_are_noted(tmp_path):
    put(write_images(tmp_path, ["cat/a.png"]) / "camera.json", '{"a.png": 1}')
    assert "camera.json" in notes(read_dataset(tmp_path))


@pytest.mark.parametrize(("name", "content"), [("labels.csv", "path,label"), ("coco.json", "{}".encode("utf-16"))])
def test_an_image_folder_is_no_class_when_its_labels_are_unreadable(tmp_path, name, content):
    put(write_images(tmp_path, ["photos/a.png"]) / name, content)
    assert "no labels" in refusal(tmp_path) and name in refusal(tmp_path)


@pytest.mark.parametrize(
    "text",
    [
        'path,label\nphotos/a.png,cat\nphotos/b.png,cat\nphotos/c.png,"dog, small"\n',
        "\ufeffLabel;File name\r\ncat;photos\\a.png\r\n;\r\n cat ;D:\\pets\\photos\\B.PNG\r\ndog, small;c.png",
        "a.png\tcat\nb.png\tcat\nc.png\tdog, small\n",
        "Pets of May\n\nid;width;class\na;8;cat\nb;8;cat\nc;8;dog, small\n",
        'filename, cat, "dog, small"\na.png, 1, 0\nb.png, 1, 0\nc.png, 0, 1\n',
        "file;cat;dog, small;note\n;-;-;\na.png;1,0;0;new\nb.png;1E+00;;old\nc.png;0.0;1;new\n",
        'id,image,choice\n1,/data/upload/a.png,cat\n2,/data/upload/b.png,cat\n3,/data/upload/c.png,"dog, small"',
    ],
    ids=[
        "clean",
        "spreadsheet",
        "no header",
        "title and stems",
        "Roboflow",
        "ticks from a spreadsheet",
        "Label Studio",
    ],
)
def test_a_table_gives_the_same_as_folders(tmp_path, text):
    put(write_images(tmp_path / "table", [f"photos/{file}" for file in PETS]) / "labels.csv", text)
    folders = write_images(tmp_path / "folders", [f"{name}/{file}" for file, name in PETS.items()])
    assert classes_of(data := read_dataset(tmp_path / "table")) == PETS
    assert data.digest == read_dataset(folders).digest


def test_a_split_column(tmp_path):
    put(write_images(tmp_path, PETS) / "all.csv", "file,label,split\na.png,cat,train\nb.png,cat,Test")
    data = read_dataset(tmp_path)
    assert (classes_of(data), classes_of(data.validation)) == ({"a.png": "cat"}, {"b.png": "cat"})
    assert "c.png" in notes(data)


def test_a_table_of_other_facts_leaves_the_folders_in_charge(tmp_path):
    put(write_images(tmp_path, ["cat/a.png", "dog/b.png"]) / "sizes.csv", "file,width\na.png,8\nb.png,8")
    assert classes_of(read_dataset(tmp_path)) == {"a.png": "cat", "b.png": "dog"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("file,cat,dog\na.png,1,0\nb.png,n/a,1\nc.png,0,1", "line 3, has a cell that is neither 0 nor 1"),
        ("file,cat,dog\na.png,1,1", "line 2, has 2 labels"),
        ("file,label,split\na.png,cat,learn\nb.png,cat,val", "line 2, has the split 'learn'"),
        ("file,split\na.png,train\nb.png,val", "no labels"),
        ("file,kind,colour\na.png,cat,red", "no column is headed label"),
    ],
)
def test_unclear_tables(tmp_path, text, cause):
    put(write_images(tmp_path, PETS) / "all.csv", text)
    assert cause in refusal(tmp_path)


def test_all_the_faults_of_a_table_come_together(tmp_path):
    put(write_images(tmp_path, PETS) / "a.csv", "file,label\na.png,cat\na.png,dog\nb.png,\nc.png,dog, small\nz.png,cat")
    message = refusal(tmp_path)
    for cause in ("4 problems", "line 3, calls", "line 4, has 0 labels", "line 5, has more cells", "'z.png'"):
        assert cause in message
