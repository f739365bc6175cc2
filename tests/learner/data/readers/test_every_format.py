"""The same scene gives the same masks in every format, however its files were saved."""

import codecs
import unicodedata

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from readers_support import HEIGHT, SCENE, WIDTH, WRITERS, Picture, assert_scene, filled, noise, put, zipped
from support import folder_bytes

from cil.learner.data.readers import read_dataset
from cil.runtime.errors import CilError

every_format = pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
TEXT = (".txt", ".csv", ".yaml", ".json")


@every_format
def test_the_scene_is_read_and_the_folder_left_alone(tmp_path, write):
    folder = write(tmp_path / "data")
    before = folder_bytes(folder)
    data = read_dataset(folder)
    assert_scene(data)
    assert (data.task, data.names, data.warnings) == ("segmentation", ("background", "cat", "dog"), ())
    assert data.pixel_counts == tuple(np.bincount(np.ravel([picture.mask for picture in SCENE])))
    assert data.digest == read_dataset(WRITERS["index"](tmp_path / "plain")).digest
    assert folder_bytes(folder) == before


@every_format
@pytest.mark.parametrize("top", ["", "my export/"])
def test_a_zip_is_read_in_place(tmp_path, write, top):
    archive = zipped(write(tmp_path / "data"), top)
    before = folder_bytes(tmp_path)
    assert_scene(read_dataset(archive))
    assert folder_bytes(tmp_path) == before


@every_format
def test_an_export_inside_another_folder(tmp_path, write):
    write(tmp_path / "export 2")
    assert_scene(read_dataset(tmp_path))


@every_format
@pytest.mark.parametrize("ending", ["\r\n", "\r", " \t\n\n"])
def test_text_as_editors_save_it(tmp_path, write, ending):
    for file in write(tmp_path).rglob("*"):
        if file.suffix in TEXT:
            end = ending.replace("\t", "") if file.suffix == ".yaml" else ending
            file.write_bytes(codecs.BOM_UTF8 + ("\n" + file.read_text()).replace("\n", end).encode())
    assert_scene(read_dataset(tmp_path))


@every_format
def test_clutter_and_upper_case_extensions(tmp_path, write):
    folder = write(tmp_path / "data")
    for file in [file for file in folder.rglob("*") if file.is_file()]:
        for name in (".DS_Store", "Thumbs.db", f"._{file.name}"):
            put(file.with_name(name), b"\0\5\x16\7")
        put(folder / "__MACOSX" / file.relative_to(folder), b"\0\5\x16\7")
        file.rename(file.with_suffix(file.suffix.upper()))
    for path in (folder, zipped(folder)):
        assert_scene(data := read_dataset(path))
        assert not data.warnings


@every_format
def test_odd_file_names_change_nothing(tmp_path, write):
    stems = ("2024.05.03 run 1", "Кошка 猫 café", "50% [copy] #2")
    folder = write(tmp_path / "odd", [picture._replace(stem=stem) for picture, stem in zip(SCENE, stems, strict=True)])
    for file in folder.rglob("*.png"):  # as macOS stores the names that the labels give composed
        file.rename(file.with_name(unicodedata.normalize("NFD", file.name)))
    assert read_dataset(folder).digest == read_dataset(write(tmp_path / "clean")).digest


@every_format
def test_a_class_left_out_is_none_of_these(tmp_path, write):
    assert_scene(read_dataset(write(tmp_path), classes=["DOG"]), names=("background", "background", "dog"))


points = st.tuples(st.integers(-8, 4 * WIDTH + 8), st.integers(-8, 4 * HEIGHT + 8))
polygons = st.lists(points, min_size=3, max_size=9).map(lambda corners: (np.ravel(corners) / 4).tolist())


@settings(max_examples=15)
@given(st.lists(st.tuples(st.integers(1, 2), polygons), max_size=4))
def test_random_polygons_equal_pycocotools_in_every_format(tmp_path_factory, objects):
    objects.sort(key=lambda item: (-int(filled(item[1]).sum()), item[0]))
    scene = [SCENE[0], Picture("random", noise(9), objects)]
    for write in WRITERS.values():
        assert_scene(read_dataset(write(tmp_path_factory.mktemp("scene"), scene)), scene)


@pytest.mark.parametrize("name", ["index", "colours", "cvat", "coco compressed", "coco crowds", "yolo", "labelme"])
def test_seeded_damage_gives_a_message_or_a_usable_data_set(tmp_path, name):
    files = sorted(file for file in WRITERS[name](tmp_path).rglob("*") if file.is_file() and file.stat().st_size)
    files += [file for file in files if file.suffix in TEXT] * 3
    rng, refused = np.random.default_rng(0), 0
    for _ in range(80):
        file = files[rng.integers(len(files))]
        intact = file.read_bytes()
        at = rng.integers(len(intact))
        added = [b"", b"-", b"9999999999999999999999", b"e999", b'"', b"null", b"[", b"\xff", b"\0"][rng.integers(9)]
        file.write_bytes(intact[:at] + added + intact[at + rng.choice([0, 1, 5, 10**6]) :])
        try:
            data = read_dataset(tmp_path)
        except CilError as error:
            assert str(tmp_path) in str(error)
            refused += 1
        else:
            assert all(sample.load()[1].shape == (HEIGHT, WIDTH) for sample in data.samples)
        file.write_bytes(intact)
    assert refused > 10
