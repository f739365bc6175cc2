"""Miniatures of the published data sets, under the file names of their distributions."""

import shutil

import numpy as np
import pytest
from PIL import Image

from cil import CilError
from cil.learner.data.dataset import IGNORE
from cil.tools.bench.datasets import open_splits


def write(path, content):
    """Text, bytes, a mask, or a number for a plain picture of that brightness."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str | bytes):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    else:
        Image.fromarray(np.full((2, 4, 3), content, np.uint8) if isinstance(content, int) else content).save(path)


def mask(*row):
    return np.array([row, row], np.uint8)


def by_brightness(splits, samples):
    return {round(sample.load()[0].mean(), -1): splits.train.names[sample.labels[-1]] for sample in samples}


@pytest.fixture
def voc(tmp_path):
    root = tmp_path / "VOCdevkit" / "VOC2012"
    for number, stem in enumerate(["2007_000032", "2007_000033", "2008_000002"], start=1):
        write(root / "JPEGImages" / f"{stem}.jpg", 10 * number)
        write(root / "SegmentationClassAug" / f"{stem}.png", mask(0, 255, 1, 20))
    for stem in ("2007_000032", "2007_000033"):
        picture = Image.fromarray(mask(0, 255, 1, 15))
        picture.putpalette(np.random.default_rng(0).integers(256, size=768).tolist())
        (root / "SegmentationClass").mkdir(exist_ok=True)
        picture.save(root / "SegmentationClass" / f"{stem}.png")
    write(root / "ImageSets/Segmentation/train.txt", "2007_000032\n")
    write(root / "ImageSets/Segmentation/val.txt", "2007_000033\n")
    return root


def test_voc_trains_on_the_augmented_masks_outside_the_validation_list(voc, tmp_path):
    splits = open_splits(tmp_path)
    assert (splits.name, splits.preset, splits.unseen, splits.notes[1:]) == ("voc", "voc", 0, ())
    assert splits.train.names == ("background", "aeroplane", "tvmonitor")
    assert by_brightness(splits, splits.train.samples).keys() == {10, 30}
    assert by_brightness(splits, splits.test).keys() == {20}
    assert splits.test[0].load()[1][0].tolist() == [0, IGNORE, 1, 0]  # not the augmented mask, which ends in 2


@pytest.mark.parametrize(
    ("path", "line"),
    [
        ("ImageSets/Segmentation/train_aug.txt", "2008_000002"),
        (
            "ImageSets/SegmentationAug/train_aug.txt",
            "/JPEGImages/2008_000002.jpg /SegmentationClassAug/2008_000002.png",
        ),
    ],
)
def test_voc_trains_on_the_images_of_train_aug(voc, path, line):
    write(voc / path, f"{line}\r\n")
    splits = open_splits(voc)
    assert by_brightness(splits, splits.train.samples).keys() == {30}


def test_voc_with_only_the_augmented_masks_is_not_the_published_experiment(voc):
    shutil.rmtree(voc / "SegmentationClass")
    splits = open_splits(voc)
    assert splits.name != "voc" and "scored on other masks" in splits.notes[-1]


def test_voc_without_the_augmented_masks_says_so(voc):
    shutil.rmtree(voc / "SegmentationClassAug")
    splits = open_splits(voc)
    assert by_brightness(splits, splits.train.samples) == {10: "person"}
    assert "no SegmentationClassAug" in splits.notes[-1]


def test_scenes_are_scored_on_a_central_square_of_512(voc):
    splits = open_splits(voc)
    image, labels = splits.view(*splits.test[0].load())
    assert image.shape == (512, 512, 3) and labels[0].tolist() == [IGNORE] * 256 + [1] * 256


def test_a_missing_or_foreign_file_is_named(voc):
    write(voc / "SegmentationClassAug/2007_000032.png", mask(0, 0, 21, 0))
    with pytest.raises(CilError, match=r"2007_000032.png holds more than the values 0 to 20"):
        open_splits(voc)
    (voc / "JPEGImages/2008_000002.jpg").unlink()
    with pytest.raises(CilError, match=r"lacks JPEGImages/2008_000002.jpg"):
        open_splits(voc)


def test_ade20k_from_its_zip(tmp_path):
    root = tmp_path / "ADEChallengeData2016"
    write(root / "objectInfo150.txt", "Idx\tRatio\tTrain\tVal\tName\n")
    for shade, folder, stem in ((10, "training", "ADE_train_00000001"), (20, "validation", "ADE_val_00000001")):
        write(root / "images" / folder / f"{stem}.jpg", shade)
        write(root / "annotations" / folder / f"{stem}.png", mask(0, 150, 10, 9))
    shutil.make_archive(root, "zip", tmp_path, root.name)
    splits = open_splits(root.with_suffix(".zip"))
    assert (splits.name, splits.preset, splits.unseen) == ("ade20k", "ade20k", IGNORE)
    assert splits.train.names[1:] == ("class 9", "class 10", "class 150")
    assert by_brightness(splits, splits.test) == {20: "class 150"}


def test_cifar100_takes_the_fine_label_and_three_planes(tmp_path):
    root, planes = tmp_path / "cifar-100-binary", np.random.default_rng(0).integers(256, size=(3, 3, 32, 32))
    records = [bytes([7, label, *image.ravel().tolist()]) for label, image in zip((1, 0, 1), planes, strict=True)]
    write(root / "fine_label_names.txt", "apple\naquarium_fish\n")
    write(root / "train.bin", records[0] + records[1])
    write(root / "test.bin", records[2])
    splits = open_splits(tmp_path)
    assert (splits.name, splits.protocol, splits.order_seed) == ("cifar100", "50-10", None)
    assert [splits.train.names[sample.labels[0]] for sample in splits.train.samples] == ["aquarium_fish", "apple"]
    assert splits.test[0].load()[0][5, 9].tolist() == planes[2, :, 5, 9].tolist()
    write(root / "test.bin", records[2][:-1])
    with pytest.raises(CilError, match=r"test.bin is cut short"):
        open_splits(root)


@pytest.mark.parametrize("given", [".", "cifar-100-python"])
def test_the_pickled_cifar100_is_refused(tmp_path, given):
    write(tmp_path / "cifar-100-python" / "meta", "")
    with pytest.raises(CilError, match="never loads a pickle"):
        open_splits(tmp_path / given)


def test_tinyimagenet_is_scored_on_its_validation_table(tmp_path):
    root = tmp_path / "tiny-imagenet-200"
    write(root / "wnids.txt", "n02124075\nn01443537\n")
    write(root / "train/n02124075/images/n02124075_0.JPEG", 10)
    write(root / "train/n01443537/images/n01443537_0.JPEG", 20)
    write(root / "val/images/val_0.JPEG", 30)
    write(root / "val/val_annotations.txt", "val_0.JPEG\tn02124075\t0\t32\t44\t62\n")
    write(root / "test/images/test_0.JPEG", 40)
    splits = open_splits(root)
    assert (splits.name, splits.preset, splits.order_seed) == ("tinyimagenet", "tinyimagenet", 1993)
    assert by_brightness(splits, splits.train.samples) == {10: "n02124075", 20: "n01443537"}
    assert by_brightness(splits, splits.test) == {30: "n02124075"}


def test_imagenet_as_kaggle_packs_it(tmp_path):
    images = tmp_path / "ILSVRC/Data/CLS-LOC"
    write(images / "train/n01440764/n01440764_10026.JPEG", 10)
    write(images / "train/n01443537/n01443537_10007.JPEG", 20)
    write(images / "val/ILSVRC2012_val_00000001.JPEG", 30)
    write(
        tmp_path / "LOC_val_solution.csv", "ImageId,PredictionString\nILSVRC2012_val_00000001,n01443537 85 1 499 272 \n"
    )
    splits = open_splits(tmp_path)
    assert (splits.name, splits.preset, splits.order_seed) == ("imagenet", "imagenet", 1993)
    assert by_brightness(splits, splits.test) == {30: "n01443537"}
    crop = splits.view(*splits.test[0].load())[0]
    assert crop.shape == (224, 224, 3) and crop.min() > 0  # resized first


def test_imagenet_subset_is_a_hundred_synset_folders_and_is_cropped_without_resizing(tmp_path):
    for number in range(100):
        write(tmp_path / "train" / f"n{number:08}" / "a.JPEG", number)
    write(tmp_path / "val" / f"n{7:08}" / "b.JPEG", 200)
    splits = open_splits(tmp_path)
    assert (splits.name, splits.protocol, splits.test[0].labels) == ("imagenet-subset", "50-5", (8,))
    assert np.count_nonzero(splits.view(*splits.test[0].load())[0][..., 0]) == 2 * 4
    assert "resize them" in splits.notes[-1]
