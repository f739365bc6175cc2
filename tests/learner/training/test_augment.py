import numpy as np
import pytest

from cil.learner.training.augment import crop_scene, random_box, shift_and_brighten


def test_a_crop_never_zooms_out_and_keeps_its_aspect():
    rng = np.random.default_rng(0)
    boxes = [random_box((500, 375), (0.5, 2), 1, rng) for _ in range(300)]
    heights, widths = np.array([[side.stop - side.start for side in box] for box in boxes]).T
    assert all(rows.stop <= 375 and columns.stop <= 500 for rows, columns in boxes)
    assert 0.49 < (heights * widths).min() / (500 * 375) < 0.55
    assert (min(widths / heights), max(widths / heights)) == pytest.approx((3 / 4, 4 / 3), abs=0.03)


def test_a_crop_that_never_fits_is_the_largest_central_one():
    assert random_box((1000, 90), (0.5, 2), 1, np.random.default_rng(0)) == (slice(0, 90), slice(440, 560))


def test_image_and_mask_are_cropped_and_flipped_together():
    mask = np.zeros((60, 80), np.uint16)
    mask[20:, :40] = 1
    rng, sides = np.random.default_rng(0), set()
    for _ in range(20):
        image, labels = crop_scene(np.repeat(255 * mask[..., None], 3, 2).astype(np.uint8), mask, (32, 32), rng)
        assert ((image[..., 0] > 127) == labels).mean() > 0.95
        sides.add(int(labels[-1, 0]))
    assert sides == {0, 1}


def test_cifar_augmentation_shifts_by_up_to_four_and_scales_brightness():
    rng, grey = np.random.default_rng(0), np.full((32, 32, 3), 100, np.uint8)
    images = [shift_and_brighten(grey, np.ones((1, 1)), (32, 32), rng)[0] for _ in range(400)]
    assert {int((image[16, :, 0] == 0).sum()) for image in images} == {0, 1, 2, 3, 4}
    assert (min(image.max() for image in images), max(image.max() for image in images)) == (75, 124)
