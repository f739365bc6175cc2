"""Images as cameras and scanners save them."""

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps
from readers_support import SCENE, WRITERS, assert_scene, noise, notes, put, write_plain

from cil.learner.data.readers import read_dataset
from cil.runtime.vision import images

# What a camera stores for each orientation, given the upright picture.
STORED = {
    2: np.fliplr,
    3: lambda array: np.rot90(array, 2),
    4: np.flipud,
    5: lambda array: array.swapaxes(0, 1),
    6: np.rot90,
    7: lambda array: np.rot90(array, 2).swapaxes(0, 1),
    8: lambda array: np.rot90(array, -1),
}


def put_turned(path, upright, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    put(path, STORED[orientation](upright), exif=exif)
    with Image.open(path) as image:
        assert np.array_equal(ImageOps.exif_transpose(image), upright) or path.suffix == ".jpg"


@pytest.mark.parametrize("orientation", STORED)
@pytest.mark.parametrize("name", ["index", "coco polygons", "yolo", "labelme"])
def test_labels_drawn_on_the_upright_picture(tmp_path, name, orientation):
    path = next(file for file in WRITERS[name](tmp_path).rglob("first.png") if file.parent.name != "masks")
    put_turned(path, SCENE[0].image, orientation)
    assert_scene(data := read_dataset(tmp_path))
    assert ("EXIF" in notes(data)) == (orientation < 5)


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif"])
def test_a_mask_drawn_on_the_stored_pixels_turns_with_them(tmp_path, orientation, suffix):
    (write_plain(tmp_path, SCENE[:1]) / "images/first.png").unlink()
    put_turned(tmp_path / f"images/first{suffix}", SCENE[0].image, orientation)
    put(tmp_path / "masks/first.png", STORED[orientation](SCENE[0].mask))
    image, mask = read_dataset(tmp_path).samples[0].load()
    assert image.shape == SCENE[0].image.shape
    np.testing.assert_array_equal(mask, SCENE[0].mask)


@pytest.mark.parametrize(
    ("name", "image"),
    [
        ("grey.png", Image.new("L", (8, 8), 90)),
        ("grey and alpha.png", Image.new("LA", (8, 8), (90, 255))),
        ("alpha.png", Image.new("RGBA", (8, 8), (90, 90, 90, 255))),
        ("cmyk.jpg", Image.new("CMYK", (8, 8), (165, 165, 165, 0))),
        ("deep.png", np.full((8, 8), 90 * 257, np.uint16)),
        ("deep.tiff", np.full((8, 8), 90 * 257, np.uint16)),
        ("plain.bmp", Image.new("RGB", (8, 8), (90, 90, 90))),
    ],
)
def test_every_kind_of_image_loads_as_rgb(tmp_path, name, image):
    put(tmp_path / "grey" / name, image)
    np.testing.assert_allclose(read_dataset(tmp_path).samples[0].load()[0], np.full((8, 8, 3), 90), atol=1)


def test_a_large_jpeg_keeps_its_size_although_it_is_checked_small(tmp_path):
    put(tmp_path / "cat/a.jpg", Image.fromarray(noise(0)).resize((1301, 1100)))
    (sample,) = read_dataset(tmp_path).samples
    assert (sample.size_wh, sample.load()[0].shape) == ((1301, 1100), (1100, 1301, 3))


@pytest.mark.parametrize(("kind", "warns"), [("TIFF", True), ("PNG", True), ("WEBP", True), ("MPO", False)])
def test_further_pages_are_not_dropped_in_silence(tmp_path, caplog, kind, warns):
    first, second = (Image.new("RGB", (8, 8), grey) for grey in ("black", "white"))
    first.save(tmp_path / "stack", kind, save_all=True, append_images=[second])
    images._warn_of_further_pages.cache_clear()
    assert images.read_image(tmp_path / "stack").max() < 10
    assert ("only the first is read" in caplog.text) == warns
