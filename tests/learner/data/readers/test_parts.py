"""Good and bad parts, in the layouts of MVTec AD, VisA and anomalib."""

from collections import Counter

import numpy as np
import pytest
from readers_support import SCENE, doubts, noise, notes, put, refusal, write_plain, zipped

from cil.learner.data.dataset import IGNORE
from cil.learner.data.readers import read_dataset
from cil.runtime.errors import CilError

DEFECT = SCENE[0].mask > 0
WHITE = DEFECT * np.uint8(255)


def write(root, images, masks=(), mask=WHITE):
    """Two files for each pattern."""
    for number in range(2):
        for pattern in images:
            put(root / pattern.format(number), noise([number, *pattern.encode()]))
        for pattern in masks:
            put(root / pattern.format(number), mask)
    return root


def mvtec(root):
    put(root / "license.txt", "CC BY-NC-SA 4.0")
    images = [f"{folder}/00{{}}.png" for folder in ("train/good", "test/good", "test/cut", "test/hole")]
    return write(root, images, ["ground_truth/cut/00{}_mask.png", "ground_truth/hole/00{}_mask.png"])


def visa(root):
    images = ["Data/Images/Normal/000{}.JPG", "Data/Images/Normal/001{}.JPG", "Data/Images/Anomaly/00{}.JPG"]
    write(root, images, ["Data/Masks/Anomaly/00{}.png"], SCENE[0].mask)
    rows = [
        f"{root.name},{split},any,{root.name}/{image.format(number)},"
        for split, image in zip(("train", "test", "test"), images, strict=True)
        for number in range(2)
    ]
    put(root.parent / "split_csv/1cls.csv", "\n".join(["object,split,label,image,mask", *rows]))
    put(root / "image_anno.csv", f"image,label,mask\n{root.name}/{images[0].format(0)},normal,")
    return root


def anomalib(root):
    return write(root, ["normal/{}.png", "normal_test/{}.png", "abnormal/{}.png"], ["mask/the_{}_truth.png"])


def parts_of(data):
    return Counter(defects_of(data, sample) for sample in data.samples)


def defects_of(data, sample):
    masked = tuple(data.names[label] for label in sample.labels if label)
    return (sample.unmasked_defect,) if sample.unmasked_defect else masked


def score(root):
    return read_dataset(root, scoring=True, model_task="segmentation")


@pytest.mark.parametrize(
    ("layout", "good", "kinds"),
    [(mvtec, "train/good", ["cut", "hole"]), (visa, "Normal/000", ["Anomaly"]), (anomalib, "/normal/", ["abnormal"])],
)
def test_a_layout_gives_good_parts_defects_and_a_test(tmp_path, layout, good, kinds):
    root = layout(tmp_path / "nut")
    learned = read_dataset(root, good=True)
    assert [good in sample.name for sample in learned.samples] == [True, True]
    scored, defects = score(root), read_dataset(root)
    assert parts_of(scored) == {(): 2, **{(kind,): 2 for kind in kinds}}
    assert not any(good in sample.name for sample in scored.samples)
    for sample in scored.samples:
        np.testing.assert_array_equal(sample.load()[1] > 0, DEFECT & bool(defects_of(scored, sample)))
    # By the digest, `cil eval` can tell that a model has learned the very images that it scores.
    assert defects.digest == scored.digest and "cannot score them" in notes(defects)
    assert not (learned.doubts or scored.doubts or defects.doubts)


def test_a_spare_mask_does_not_label_another_defects_part(tmp_path):
    (mvtec(tmp_path) / "test/cut/001.png").unlink()
    (tmp_path / "ground_truth/hole/001_mask.png").unlink()
    assert [sample.unmasked_defect for sample in score(tmp_path).samples if "hole/001" in sample.name] == ["hole"]


def test_a_zip_of_mvtec(tmp_path):
    assert score(zipped(mvtec(tmp_path / "nut"), "nut/")).digest == score(tmp_path / "nut").digest


def test_several_products_are_not_learned_as_one(tmp_path):
    mvtec(tmp_path / "nut"), mvtec(tmp_path / "screw")
    assert "nut, screw" in doubts(read_dataset(tmp_path, good=True))
    assert not read_dataset(tmp_path, good=True, assume="one-product").doubts


def test_bad_parts_without_masks_are_scored_and_not_learned(tmp_path):
    root = write(tmp_path, ["good/{}.jpg", "colour/{}.jpg", "crack/{}.jpg"], ["mask/colour/{}.jpg"])
    assert parts_of(scored := score(root)) == {(): 2, ("colour",): 2, ("crack",): 2}
    assert all((sample.load()[1] == IGNORE).all() for sample in scored.samples if sample.unmasked_defect)
    assert "There is no test split" in notes(scored)
    assert (data := read_dataset(root)).names[1:] == ("colour",) and "Bad parts without a mask" in doubts(data)
    assert len(read_dataset(root, good=True).samples) == 2


@pytest.mark.parametrize("above", ["", "test/"])
def test_class_folders_are_parts_to_a_segmenter_if_one_is_good(tmp_path, above):
    write(tmp_path, [f"{above}OK/{{}}.png", f"{above}NG/{{}}.png"])
    assert parts_of(score(tmp_path)) == {(): 2, ("NG",): 2}
    assert read_dataset(tmp_path, scoring=True, model_task="classification").names[1:] == ("NG", "OK")


@pytest.mark.parametrize(
    ("images", "learned"),
    [
        (["{}.png"], 2),
        (["day 1/{}.png", "day 2/{}.png"], 4),
        (["good/{}.png", "dent/{}.png"], 2),
        (["train/{}.png", "test/{}.png"], 2),
        (["{}.png", "rejects/{}.png"], 2),
    ],
)
def test_good_parts_without_labels(tmp_path, images, learned):
    data = read_dataset(write(tmp_path, images), good=True)
    assert len(data.samples) == learned and not any(sample.load()[1].any() for sample in data.samples)


def test_folders_of_unknown_meaning_are_not_all_taken_for_good(tmp_path):
    write(tmp_path, ["intact/{}.png", "cracked/{}.png"])
    assert "cracked, intact" in doubts(read_dataset(tmp_path, good=True))
    assert not read_dataset(tmp_path, good=True, assume="all-good").doubts
    put(tmp_path / "intact/0.json", {"label": "dent"})
    assert "--format images" in refusal(tmp_path / "intact", good=True)
    assert len(read_dataset(tmp_path / "intact", good=True, format="images").samples) == 2


def test_the_good_parts_of_a_labelled_folder_are_those_without_objects(tmp_path):
    (sample,) = read_dataset(write_plain(tmp_path / "some"), good=True).samples
    assert sample.name.endswith("third.png")
    with pytest.raises(CilError, match="no good part"):
        read_dataset(write_plain(tmp_path / "none", SCENE[:2]), good=True)


@pytest.mark.parametrize("images", ["images/", ""])
def test_a_good_folder_needs_no_masks(tmp_path, images):
    put(tmp_path / "classes.txt", "background\ncat\ndog")
    write(tmp_path, [images + "good/{}.png", images + "pets/{}.png"], ["masks/pets/{}_mask.png"], SCENE[0].mask)
    assert parts_of(read_dataset(tmp_path)) == {(): 2, ("cat", "dog"): 2}


def test_folders_of_masks_are_classes_or_batches(tmp_path):
    def read(name, images, masks, folders, **options):
        patterns = ([pattern.replace("*", folder) for folder in folders] for pattern in (images, masks))
        return read_dataset(write(tmp_path / name, *patterns), **options)

    kinds = read("a", "*/{}.png", "mask/*/{}.png", ["dent", "cut"])
    batches = read("b", "*/Part{}.jpg", "*/Part{}_label.bmp", ["kos01", "kos02"])
    assert (kinds.names[1:], batches.names[1:], kinds.doubts + batches.doubts) == (("cut", "dent"), ("b",), ())
    unclear = ("c", "images/*/{}.png", "masks/*/{}.png", ["dent", "cut"])
    assert "cut, dent" in doubts(read(*unclear))
    assert [read(*unclear, assume=word).names[1:] for word in ("one-class", "folder-classes")] == [
        ("c",),
        kinds.names[1:],
    ]


def test_masks_beside_class_folders_without_a_good_one_are_no_photos(tmp_path):
    write(tmp_path, ["train/bent/{}.png", "test/cut/{}.png"], ["ground_truth/cut/{}_mask.png"])
    assert "holds masks" in refusal(tmp_path)
