"""16-bit and float images keep their contrast, by the one rule that the model records."""

import io
import json
import re
import struct
import zlib
from contextlib import nullcontext
from pathlib import Path

import cv2
import numpy as np
import pytest
from msgspec.structs import replace
from PIL import ExifTags, Image, ImageOps
from readers_support import HELD_OUT, SCENE, doubts, notes, put, refusal, write_plain
from support import toy_step

from cil import Predictor
from cil.export.formats.whole import describe
from cil.learner.data.readers import read_dataset
from cil.learner.steps.reading import wanted_range
from cil.runtime.errors import CilError
from cil.runtime.model.folder import ModelFolder
from cil.runtime.model.store import Store
from cil.runtime.vision import contrast
from cil.runtime.vision.images import image_size, read_image, read_values

INSIDE = SCENE[0].mask > 0
DEFLATE = 8
COMPRESSIONS = {1: bytes, DEFLATE: zlib.compress}  # by their numbers in a TIFF
CAMERAS = {
    "thermal": (".png", np.uint16, 7800, 7920),
    "10 bits": (".png", np.uint16, 100, 900),
    "12 bits": (".tif", np.uint16, 300, 3800),
    "12 bits in PGM": (".pgm", np.uint16, 300, 1800),
    "signed": (".tif", np.int16, -1000, 400),
    "shares": (".tif", np.float32, 0.1, 0.9),
    "degrees": (".tif", np.float32, 21.5, 23.0),
    "doubles": (".tif", np.float64, 21.5, 23.0),
    "kelvin": (".tif", np.float32, 293.0, 310.0),
}


def frame(kind, cold, warm, inside=INSIDE):
    return np.where(inside, warm, cold).astype(kind)


def write_frames(root, suffix=".png", values=(np.uint16, 7800, 7920), scene=SCENE, change=lambda image: image):
    write_plain(root, scene)
    for picture in scene:
        (root / f"images/{picture.stem}.png").unlink()
        assert cv2.imwrite(str(root / f"images/{picture.stem}{suffix}"), change(frame(*values, picture.mask > 0)))
    return root


def loaded(data, stem="first"):
    return next(sample for sample in data.samples if f"images/{stem}" in sample.name).load()[0].astype(int)


def model_with(path, value_range):
    """It finds what is bright."""
    step = toy_step(path, {"warm": (255, 255, 255)}, size_wh=(64, 32))
    manifest = replace(step.manifest, settings=replace(step.manifest.settings, value_range=value_range))
    with step.folder.writing() as writer:
        writer.commit(Store(manifest, step.tensors), {})
    return ModelFolder(path).load()


@pytest.mark.parametrize("camera", CAMERAS)
def test_the_contrast_survives_alike_in_learning_and_predicting(tmp_path, camera):
    suffix, *values = CAMERAS[camera]
    data = read_dataset(write_frames(tmp_path / "data", suffix, values))
    image = loaded(data)
    assert image[INSIDE].min() - image[~INSIDE].max() > 190
    assert (loaded(data, "third") == image[~INSIDE][0]).all()  # an empty frame is not stretched on its own
    file = tmp_path / f"data/images/first{suffix}"
    np.testing.assert_array_equal(read_image(file, value_range=data.value_range), image)
    model_with(tmp_path / "model", data.value_range)
    predictor = Predictor(tmp_path / "model")
    with nullcontext(file) if camera == "doubles" else Image.open(file) as opened:  # which Pillow cannot open
        for given in (file, opened, frame(*values), np.dstack([frame(*values)] * 3)):
            np.testing.assert_array_equal(predictor.predict(given).labels > 0, INSIDE)


@pytest.mark.parametrize("suffix", [".png", ".tif", ".ppm"])
def test_12_bit_colour(tmp_path, suffix):
    colour = np.random.default_rng(0).integers(0, 4096, (6, 8, 3), np.uint16)
    file = tmp_path / f"a{suffix}"
    assert cv2.imwrite(str(file), colour[..., ::-1])
    np.testing.assert_array_equal(read_image(file, value_range=(0, 4095)), np.rint(colour / 4095 * 255))


def tiff_in_blocks(values, *, tiled=False, planar=False, compression=1, order="<"):
    """One tile or strip, or with `planar` one for each channel. OpenCV writes few of these kinds."""
    height, width, channels = (values := np.atleast_3d(values)).shape
    parts = values.transpose(2, 0, 1) if planar else [values]
    blocks = [COMPRESSIONS[compression](part.astype(values.dtype.newbyteorder(order)).tobytes()) for part in parts]
    sizes = [len(block) for block in blocks]
    *starts, end = np.cumsum([8, *sizes]).tolist()
    tags = {256: width, 257: height, 258: [8 * values.itemsize] * channels, 259: compression, 277: channels}
    tags |= {262: 1 if channels == 1 else 2, 284: 1 + planar, 339: ["uif".index(values.dtype.kind) + 1] * channels}
    tags |= {322: width, 323: height, 324: starts, 325: sizes} if tiled else {273: starts, 278: height, 279: sizes}
    entries, arrays = struct.pack(f"{order}H", len(tags)), b""
    for tag, value in sorted(tags.items()):
        numbers = np.array(value, f"{order}u4", ndmin=1)
        place = numbers[0] if len(numbers) == 1 else end + 6 + 12 * len(tags) + len(arrays)
        entries += struct.pack(f"{order}HHII", tag, 4, len(numbers), place)
        arrays += numbers.tobytes()
    header = (b"II" if order == "<" else b"MM") + struct.pack(f"{order}HI", 42, end)
    return io.BytesIO(header + b"".join(blocks) + entries + bytes(4) + arrays)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("compression", [1, DEFLATE])
@pytest.mark.parametrize(("tiled", "planar"), [(False, False), (True, False), (False, True), (True, True)])
def test_12_bit_colour_in_tiles_or_planes(tiled, planar, compression, order):
    colour = np.random.default_rng(0).integers(0, 4096, (16, 32, 3), np.uint16)
    file = tiff_in_blocks(colour, tiled=tiled, planar=planar, compression=compression, order=order)
    np.testing.assert_array_equal(read_image(file, value_range=(0, 4095)), np.rint(colour / 4095 * 255))


def test_a_damaged_deep_tiff_is_refused_or_read_and_never_crashes():
    whole, rng = (
        tiff_in_blocks(np.ones((16, 16, 3), np.uint16), compression=DEFLATE).getvalue(),
        np.random.default_rng(0),
    )
    refused = 0
    for at in rng.integers(4, len(whole), 60):
        try:
            assert read_values(io.BytesIO(whole[:at] + b"\x7f" + whole[at + 1 :]), max_pixels=10_000).ndim in (2, 3)
        except CilError:
            refused += 1
    assert refused > 10
    with pytest.raises(CilError, match="more than 100 pixels"):
        read_values(io.BytesIO(whole), max_pixels=100)


@pytest.mark.parametrize("compression", [1, DEFLATE])
@pytest.mark.parametrize("dtype", [np.uint16, np.int16, np.int32, np.float32, np.float64])
def test_big_endian_grey(dtype, compression):
    grey = np.arange(48, dtype=dtype).reshape(6, 8)
    np.testing.assert_array_equal(read_values(tiff_in_blocks(grey, compression=compression, order=">")), grey)


@pytest.mark.parametrize("orientation", range(2, 9))
def test_deep_colour_is_turned_upright(orientation):
    colour = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint16) * 257
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    plain, tagged = cv2.imencode(".png", colour)[1].tobytes(), io.BytesIO()
    Image.new("L", (1, 1)).save(tagged, "PNG", exif=exif)
    chunk = re.search(rb"(?s)(....eXIf.*)....IDAT", tagged.getvalue())[1]
    data = plain[:33] + chunk + plain[33:]
    expected = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(data))))
    np.testing.assert_array_equal(read_image(io.BytesIO(data), value_range=(0, 65535)), expected)


def test_dead_pixels_do_not_set_the_range_and_a_small_object_does(tmp_path):
    def damage(image):
        image[3, 60], image[:, 62], image[28:30, 2:4] = 65535, 0, 8000
        return image

    assert read_dataset(write_frames(tmp_path, change=damage)).value_range == (7780, 8020)


def test_values_that_are_no_numbers_are_black(tmp_path):
    def damage(image):
        image[:4, 56:], image[10:14, 56:] = np.nan, np.inf
        return image

    data = read_dataset(write_frames(tmp_path, ".tif", (np.float32, 20, 30), change=damage))
    assert (data.value_range, loaded(data)[0, 60, 0], loaded(data)[12, 60, 0]) == ((19, 31), 0, 255)


def test_a_held_out_split_takes_the_training_range(tmp_path):
    write_frames(tmp_path / "train")
    write_frames(tmp_path / "val", values=(np.uint16, 7800, 7860), scene=HELD_OUT)
    data = read_dataset(tmp_path)
    assert data.value_range == data.validation.value_range == (7788, 7932) and "7788 to 7932" in notes(data)


def test_images_that_differ_only_below_the_top_8_bits_are_different_data(tmp_path):
    folders = [write_frames(tmp_path / str(warm), values=(np.uint16, 7800, warm)) for warm in (7900, 7920)]
    assert len({read_dataset(folder).digest for folder in folders}) == 2


def test_a_model_of_8_bit_images_stretches_each_deep_image_on_its_own(tmp_path):
    assert read_dataset(write_plain(tmp_path / "data")).value_range == "own"
    model_with(tmp_path / "model", "own")
    for cold in (7800, 9000):
        file = put(tmp_path / "a.png", frame(np.uint16, cold, cold + 120))
        np.testing.assert_array_equal(Predictor(tmp_path / "model").predict(file).labels > 0, INSIDE)


def test_a_model_without_a_range_keeps_its_answers(tmp_path):
    deep = np.random.default_rng(0).integers(0, 65536, (6, 8, 3), np.uint16)
    np.testing.assert_array_equal(read_image(put(tmp_path / "a.png", deep[..., 0]))[..., 0], deep[..., 0] >> 8)
    cv2.imwrite(str(tmp_path / "colour.png"), deep)
    put(tmp_path / "float.tif", (deep[..., 0] / 200 - 20).astype(np.float32))
    for name in ("colour.png", "float.tif"):
        with Image.open(tmp_path / name) as image:
            np.testing.assert_array_equal(read_image(tmp_path / name), image.convert("RGBA").convert("RGB"))


def test_a_later_step_is_refused_when_blank_or_clipped_and_warned_when_faint(tmp_path):
    folder = write_frames(tmp_path)
    for value_range in (None, (100, 200)):
        assert "values from 7800 to 7920" in refusal(folder, value_range=value_range)
    assert "only 7 of 256 grey levels" in notes(read_dataset(folder, value_range=(5000, 10000)))
    assert "mostly outside the value range 7700,7830" in doubts(read_dataset(folder, value_range=(7700, 7830)))
    assert not read_dataset(folder, value_range=(7788, 7932)).warnings


@pytest.mark.parametrize(("value_range", "warnings"), [((7788, 7932), 0), ((100, 200), 1), (None, 1)])
def test_predicting_warns_once_of_lost_contrast(caplog, value_range, warnings):
    contrast._warn_once.cache_clear()
    for _ in range(2):
        contrast.to_pixels(frame(np.uint16, 7800, 7920), value_range)
    assert caplog.text.count("lose their contrast") == warnings


def test_the_flag_sets_the_first_step_and_cannot_change_a_model(tmp_path):
    assert [wanted_range(None, flag) for flag in (None, " 0, 4095", "own")] == ["fit", (0, 4095), "own"]
    model = model_with(tmp_path / "model", (0, 4095))
    assert wanted_range(model) == wanted_range(model, (0, 4095)) == (0, 4095)
    for flag, cause in {
        "0,1023": "contradicts",
        "9,3": "not a range",
        "0,inf": "not a range",
        "hot": "not a range",
    }.items():
        with pytest.raises(CilError, match=cause):
            wanted_range(model, flag)


def test_the_export_manuals_formula_gives_the_same_pixels(tmp_path):
    page = (Path(__file__).parents[4] / "docs/data.md").read_text(encoding="utf-8")
    (code,) = re.findall(r"(?s)```python\n(.*?)```", page)
    values = np.random.default_rng(0).integers(7700, 8000, (32, 64), np.uint16)
    scope = {"np": np, "json": json, "values": values, "metadata": describe(model_with(tmp_path, (7788, 7932)), "fp32")}
    exec(code, scope)
    np.testing.assert_array_equal(scope["image"], contrast.to_pixels(values, (7788, 7932)))


@pytest.mark.parametrize(("dtype", "shape"), [(np.float32, (6, 8, 3)), (np.float16, (6, 8)), (np.uint32, (6, 8))])
def test_rare_kinds_of_tiff(dtype, shape):
    values = np.random.default_rng(0).integers(0, 1000, shape).astype(dtype)
    np.testing.assert_array_equal(read_values(tiff_in_blocks(values)), values)
    assert image_size(tiff_in_blocks(values).getvalue(), "It") == (8, 6)
