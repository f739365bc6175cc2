"""What a user would do without cil: keep every image, and train a U-Net on ResNet-18 with all classes at once."""

import time
from typing import Any, cast

import numpy as np
import timm
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from trial import Trial, command_line, print_row

from cil.learner.data.dataset import IGNORE
from cil.learner.data.scoring import score_dataset
from cil.learner.method import Request
from cil.learner.mixture.recipe import configure
from cil.runtime.arrays import Labels, Pixels
from cil.runtime.progress import progress_bars
from cil.runtime.vision.images import resize_image, resize_labels

UPDATES = {"weeds": 200, "tiles": 600}
BATCH, CROP, RATE = 8, 128, 1e-3
WIDTHS = (128, 64, 32, 16)  # of the decoder


class UNet(nn.Module):
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.encoder = timm.create_model("resnet18.a1_in1k", pretrained=True, features_only=True)
        deepest, *skips = reversed(cast(Any, self.encoder).feature_info.channels())
        self.decoder = nn.ModuleList(
            nn.Sequential(nn.Conv2d(below + skip, width, 3, padding=1, bias=False), nn.BatchNorm2d(width), nn.ReLU())
            for below, skip, width in zip((deepest, *WIDTHS), skips, WIDTHS, strict=False)
        )
        self.classifier = nn.Conv2d(WIDTHS[-1], classes, 3, padding=1)

    def forward(self, images: Tensor) -> Tensor:
        """UINT8 [N, H, W, 3] to logits [N, C, H, W]."""
        x, *skips = reversed(self.encoder((images.permute(0, 3, 1, 2) / 255 - 0.45) / 0.225))
        for block, skip in zip(self.decoder, skips, strict=True):
            x = block(torch.cat([F.interpolate(x, skip.shape[2:], mode="bilinear"), skip], 1))
        return F.interpolate(self.classifier(x), images.shape[1:3], mode="bilinear")


def random_crop(image: Pixels, mask: Labels, rng: np.random.Generator) -> tuple[Pixels, Labels]:
    """Two in three lie around a labelled pixel, or a rare class would hardly be seen. Each is flipped at random."""
    places = np.argwhere((mask > 0) & (mask != IGNORE))
    middle = rng.choice(places) if len(places) and rng.random() < 2 / 3 else rng.integers(mask.shape)
    top, left = (middle - rng.integers(CROP, size=2)).clip(0, np.subtract(mask.shape, CROP))
    window, axes = np.s_[top : top + CROP, left : left + CROP], np.flatnonzero(rng.random(2) < 0.5).tolist()
    return np.flip(image[window], tuple(axes)), np.flip(mask[window], tuple(axes))


def cross_entropy_and_dice(logits: Tensor, masks: Tensor) -> Tensor:
    known = (masks != IGNORE)[:, None]
    truth = F.one_hot(masks * known[:, 0], logits.shape[1]).permute(0, 3, 1, 2) * known
    probs = logits.softmax(1) * known
    dice = (2 * (probs * truth).sum((0, 2, 3)) + 1) / ((probs + truth).sum((0, 2, 3)) + 1)
    return F.cross_entropy(logits, masks, ignore_index=IGNORE) + 1 - dice[1:].mean()


def measure(trial: Trial, name: str) -> None:
    """At the size that cil chooses for these images."""
    data, rng, started = trial.splits.train, np.random.default_rng(0), time.process_time()
    size = configure(Request(), data).size
    loaded = (sample.load() for sample in data.samples)
    examples = [(resize_image(image, size), resize_labels(mask, size)) for image, mask in loaded]
    torch.manual_seed(0)
    network = UNet(len(data.names))
    optimiser = torch.optim.AdamW(network.parameters(), RATE, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, RATE, total_steps=UPDATES[name], pct_start=0.1)
    for picks in rng.integers(len(examples), size=(UPDATES[name], BATCH)):
        crops = (random_crop(*examples[int(pick)], rng) for pick in picks)
        images, masks = map(np.stack, zip(*crops, strict=True))
        optimiser.zero_grad()
        cross_entropy_and_dice(network(torch.tensor(images)), torch.tensor(masks.astype(np.int64))).backward()
        optimiser.step()
        schedule.step()
    seconds = time.process_time() - started
    network.eval()

    @torch.inference_mode()
    def answer(image: Pixels) -> Labels:
        logits = network(torch.tensor(resize_image(image, size))[None])
        return F.interpolate(logits, image.shape[:2], mode="bilinear")[0].argmax(0).numpy()

    scores = score_dataset(trial.truth, data.names, answer, progress_bars(show=False))
    print_row(name, scores.overall, seconds, ", ".join(f"{key} {iou:.0f}" for key, iou in scores.by_class.items()))


def main() -> None:
    arguments = command_line(__doc__, *UPDATES)
    print_row("Data", "mIoU", "CPU seconds of training", "IoU by class")
    for name in arguments.only:
        measure(arguments.trial(name), name)


if __name__ == "__main__":
    main()
