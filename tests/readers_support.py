"""One small scene, and a writer of it for every format. The true masks come from pycocotools, not from cil."""

import base64
import io
import json
import warnings
import zipfile
from typing import NamedTuple

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_mask

from cil.learner.data.dataset import IGNORE
from cil.learner.data.readers import read_dataset
from cil.runtime.errors import CilError

WIDTH, HEIGHT = 64, 32  # powers of two, so that YOLO's fractions are exact
NAMES = ("cat", "dog")
COLOURS = np.array([(0, 0, 0), (250, 50, 83), (50, 183, 250)], np.uint8)


class Picture(NamedTuple):
    stem: str
    image: np.ndarray
    objects: list  # of (mask value, [x1, y1, x2, y2, ...]), the lowest first

    @property
    def mask(self):
        mask = np.zeros((HEIGHT, WIDTH), np.uint8)
        for value, polygon in self.objects:
            mask[filled(polygon)] = value
        return mask


def filled(polygon):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # pycocotools' own, under NumPy 2
        return coco_mask.decode(coco_mask.frPyObjects([list(map(float, polygon))], HEIGHT, WIDTH))[..., 0] > 0


def noise(seed, size_wh=(WIDTH, HEIGHT)):
    return np.random.default_rng(seed).integers(0, 256, (*size_wh[::-1], 3), np.uint8)


def box(left, top, right, bottom):
    return [left, top, right, top, right, bottom, left, bottom]


SCENE = (
    Picture("first", noise(1), [(1, [4, 3, 50.5, 6, 40, 29.25, 8, 22]), (2, box(20, 10, 30, 18))]),
    Picture("second", noise(2), [(2, [0, 0, 30, 2, 9, 32]), (1, box(50, 20, 64, 32))]),
    Picture("third", noise(3), []),
)
HELD_OUT = (Picture("fourth", noise(4), [(1, box(2, 2, 20, 20))]),)


def put(path, content, **options):
    """Write text, bytes, a JSON document, an array or an image."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, dict):
        content = json.dumps(content, indent=1, ensure_ascii=False)
    if isinstance(content, np.ndarray):
        content = Image.fromarray(content)
    if isinstance(content, Image.Image):
        content.save(path, **options)
    else:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def edit_json(path, change):
    document = json.loads(path.read_bytes())
    change(document)
    put(path, document)


def png_base64(array):
    file = io.BytesIO()
    Image.fromarray(array).save(file, "PNG")
    return base64.b64encode(file.getvalue()).decode()


def zipped(folder, top="", method=zipfile.ZIP_DEFLATED):
    path = folder.with_name(folder.name + ".zip")
    with zipfile.ZipFile(path, "w", method) as archive:
        for file in sorted(folder.rglob("*")):
            archive.write(file, f"{top}{file.relative_to(folder)}")
    return path


def with_palette(mask):
    image = Image.fromarray(mask)
    image.putpalette(COLOURS.tobytes() + bytes(range(253)) * 3)
    return image


def write_plain(root, scene=SCENE, encode=lambda mask: mask, names=NAMES):
    put(root / "classes.txt", "\n".join(["background", *names, ""]))
    for picture in scene:
        put(root / "images" / f"{picture.stem}.png", picture.image)
        put(root / "masks" / f"{picture.stem}.png", encode(picture.mask))
    return root


def write_colours(root, scene=SCENE):
    write_plain(root, scene, lambda mask: COLOURS[mask])
    (root / "classes.txt").unlink()
    put(root / "class_dict.csv", "name,r,g,b\nbackground,0,0,0\ncat,250,50,83\ndog,50,183,250\n")
    return root


def write_voc(root, scene=SCENE, encode=with_palette, class_list=("class_names.txt", "_background_\ncat\ndog\n")):
    put(root / class_list[0], class_list[1])
    put(root / "ImageSets/Segmentation/default.txt", "".join(f"{picture.stem}\n" for picture in scene))
    for picture in scene:
        put(root / "JPEGImages" / f"{picture.stem}.png", picture.image)
        put(root / "SegmentationClass" / f"{picture.stem}.png", encode(picture.mask))
        put(root / "SegmentationObject" / f"{picture.stem}.png", with_palette(picture.mask * 7))
    return root


def write_cvat(root, scene=SCENE):
    text = "# label:color_rgb:parts:actions\nbackground:0,0,0::\ncat:250,50,83::\ndog:50,183,250::\n"
    return write_voc(root, scene, lambda mask: COLOURS[mask], ("labelmap.txt", text))


def write_roboflow(root, scene=SCENE, split="train"):
    put(root / "README.roboflow.txt", "Exported on 3 May\n")
    put(root / split / "_classes.csv", "Pixel Value, Class\n0, background\n1, cat\n2, dog")
    for picture in scene:
        put(root / split / f"{picture.stem}_jpg.rf.0a1b.png", picture.image)
        put(root / split / f"{picture.stem}_jpg.rf.0a1b_mask.png", picture.mask)
    return root


def compressed_rle(inside):
    rle = coco_mask.encode(np.asfortranarray(inside, np.uint8))
    return {"size": rle["size"], "counts": rle["counts"].decode()}


def plain_rle(inside):
    flat = inside.ravel("F").astype(int)
    edges = [0, *np.flatnonzero(np.diff(flat, prepend=0)), flat.size]
    return {"size": list(inside.shape), "counts": np.diff(edges).tolist()}


def write_coco(root, scene=SCENE, rle=None, split="train"):
    """Ids have gaps, and the objects are listed from the top down."""
    images = [
        {"id": 10 * index, "file_name": f"{picture.stem}.png", "width": WIDTH, "height": HEIGHT}
        for index, picture in enumerate(scene)
    ]
    annotations = [
        {
            "image_id": 10 * index,
            "category_id": 7 * value,
            "segmentation": rle(filled(polygon)) if rle else [polygon],
            "iscrowd": int(rle is plain_rle),
        }
        for index, picture in enumerate(scene)
        for value, polygon in reversed(picture.objects)
    ]
    categories = [{"id": 14, "name": "dog"}, {"id": 7, "name": "cat"}]
    document = {"images": images, "annotations": annotations, "categories": categories}
    put(root / "annotations" / f"instances_{split}2017.json", document)
    for picture in scene:
        put(root / f"{split}2017" / f"{picture.stem}.png", picture.image)
    return root


def write_yolo(root, scene=SCENE, class_list=("data.yaml", "train: images/train\nnames: [cat, dog]\n"), split="train"):
    put(root / class_list[0], class_list[1])
    for picture in scene:
        put(root / "images" / split / f"{picture.stem}.png", picture.image)
        lines = [
            " ".join(map(str, [value - 1, *(np.reshape(polygon, (-1, 2)) / (WIDTH, HEIGHT)).ravel()])) + "\n"
            for value, polygon in reversed(picture.objects)
        ]
        put(root / "labels" / split / f"{picture.stem}.txt", "".join(lines))
    return root


def labelme_shape(label, numbers, kind="polygon", **more):
    return {"label": label, "points": np.reshape(numbers, (-1, 2)).tolist(), "shape_type": kind, **more}


def write_labelme(root, scene=SCENE, embedded=False):
    for picture in scene:
        document = {
            "shapes": [labelme_shape(NAMES[value - 1], polygon) for value, polygon in picture.objects],
            "imagePath": f"{picture.stem}.png",
            "imageData": png_base64(picture.image) if embedded else None,
            "imageHeight": HEIGHT,
            "imageWidth": WIDTH,
        }
        put(root / f"{picture.stem}.json", document)
        if not embedded:
            put(root / f"{picture.stem}.png", picture.image)
    return root


WRITERS = {
    "index": write_plain,
    "palette": lambda root, scene=SCENE: write_plain(root, scene, with_palette),
    "16-bit": lambda root, scene=SCENE: write_plain(root, scene, lambda mask: mask.astype(np.uint16)),
    "grey as RGB": lambda root, scene=SCENE: write_plain(root, scene, lambda mask: np.dstack([mask] * 3)),
    "colours": write_colours,
    "voc": write_voc,
    "cvat": write_cvat,
    "roboflow": write_roboflow,
    "coco polygons": write_coco,
    "coco compressed": lambda root, scene=SCENE: write_coco(root, scene, compressed_rle),
    "coco crowds": lambda root, scene=SCENE: write_coco(root, scene, plain_rle),
    "yolo": write_yolo,
    "yolo map": lambda root, scene=SCENE: write_yolo(root, scene, ("pets.yaml", "names:\n  1: dog\n  0: cat\n")),
    "label studio": lambda root, scene=SCENE: write_yolo(root, scene, ("classes.txt", "cat\ndog\n"), ""),
    "labelme": write_labelme,
    "labelme embedded": lambda root, scene=SCENE: write_labelme(root, scene, embedded=True),
}


def named_masks(data):
    """{an image's bytes: the class name at each of its pixels}, whatever the order of samples and classes."""
    names = np.array([*data.names, "ignored"])
    loaded = (sample.load() for sample in data.samples)
    return {image.tobytes(): names[np.where(mask == IGNORE, len(data.names), mask)] for image, mask in loaded}


def mask_of(data, picture):
    return named_masks(data)[picture.image.tobytes()]


def assert_scene(data, scene=SCENE, names=("background", *NAMES)):
    found = named_masks(data)
    assert len(data.samples) == len(scene)
    for picture in scene:
        np.testing.assert_array_equal(found[picture.image.tobytes()], np.array(names)[picture.mask])


def refusal(path, **options):
    with pytest.raises(CilError) as caught:
        read_dataset(path, **options)
    return str(caught.value)


def doubts(data):
    return "\n".join(data.doubts)


def notes(data):
    return "\n".join(data.warnings)
