"""Augmented batches. An image's augmentation depends on the seed and the pass, not on workers or processes."""

import multiprocessing
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from cil.learner.data.dataset import RULED_OUT
from cil.learner.training.augment import Size
from cil.learner.training.session import Session
from cil.runtime.arrays import Array, Pixels
from cil.runtime.errors import CilError

Augment = Callable[[Pixels, Array, Size, np.random.Generator], tuple[Pixels, Array]]
Batch = tuple[Tensor, Tensor]  # UINT8 [B, H, W, 3], and labels [B, H, W] or [B, 1, 1]
Order = tuple[int, list[tuple[int, int]]]  # the pass, and each image's place in it and index in the folder
_COUNTING, _STATISTICS, _FIRST_EPOCH = 1, 2, 3
MOST_WORKERS = 8


@dataclass(frozen=True)
class Batches(Dataset[Batch | CilError]):
    session: Session
    augment: Augment
    batch: int  # over all processes
    workers: int  # -1 chooses
    keep_last: bool = False

    @property
    def per_epoch(self) -> int:
        whole, rest = divmod(len(self.session.step.data.samples), self.batch)
        return max(1, whole + (self.keep_last and rest > 0))

    @property
    def per_process(self) -> int:
        return self._share(min(self.batch, len(self.session.step.data.samples)))

    def training(self, epochs: range) -> Iterator[Batch]:
        """This process's share of each batch of these epochs."""
        return self._load(order for epoch in epochs for order in self._epoch(_FIRST_EPOCH + epoch))

    def counting(self) -> Iterator[Batch]:
        """As many batches as an epoch has, dealt out among the processes."""
        return self._survey(_COUNTING, self.per_epoch, "Counting pixels")

    def every_image(self) -> Iterator[Batch]:
        """Each image once, dealt out among the processes."""
        return self._survey(_STATISTICS, None, "Measuring prototypes")

    def __getitem__(self, order: Order) -> Batch | CilError:
        number, items = order
        step, pairs = self.session.step, []
        for place, index in items:
            try:
                image, mask = step.data.samples[index].load()
            except CilError as error:
                return error  # raised in a worker, its message would gain a traceback
            rng = np.random.default_rng(self.session.entropy(number, 1 + place))
            pairs.append(self.augment(image, mask, step.manifest.settings.size, rng))
        images, masks = zip(*pairs, strict=True)
        labels = np.stack(masks).astype(np.int32)
        labels[labels == RULED_OUT] = 0  # here, 0 already means none of the step's classes
        return torch.from_numpy(np.stack(images)), torch.from_numpy(labels)

    def _epoch(self, number: int) -> Iterator[Order]:
        group = self.session.group
        # An image's place seeds its augmentation. Batches are spaced so that no two share a place, however padded.
        places_a_batch = 2 * (self.batch + group.size)
        for batch_number, indices in enumerate(self._shuffled(number)[: self.per_epoch]):
            padded_size = self._share(len(indices)) * group.size
            padded = np.resize(indices, padded_size).tolist()  # repeats images until all processes have as many
            placed = list(enumerate(padded, start=batch_number * places_a_batch))
            yield number, placed[group.rank :: group.size]

    def _share(self, images: int) -> int:
        return max(2, -(-images // self.session.group.size))  # BatchNorm needs two

    def _shuffled(self, number: int) -> list[list[int]]:
        count = len(self.session.step.data.samples)
        indices = np.random.default_rng(self.session.entropy(number)).permutation(count).tolist()
        return [indices[start : start + self.batch] for start in range(0, count, self.batch)]

    def _survey(self, number: int, limit: int | None, description: str) -> Iterator[Batch]:
        group, progress = self.session.group, self.session.step.progress
        batches = self._shuffled(number)[:limit]
        orders = [(number, list(enumerate(indices, place * self.batch))) for place, indices in enumerate(batches)]
        mine = orders[group.rank :: group.size]
        task = progress.add_task(description, total=len(mine))
        for batch in self._load(iter(mine)):
            yield batch
            progress.advance(task)
        progress.remove_task(task)

    def _load(self, orders: Iterator[Order]) -> Iterator[Batch]:
        where, workers = self.session.group.where, self._worker_count()
        loader = DataLoader(
            self,
            batch_size=None,
            sampler=orders,
            num_workers=workers,
            multiprocessing_context="fork" if workers else None,
            pin_memory=where.type == "cuda",
            generator=torch.Generator(),  # or starting the loader would draw from the stream that training uses
        )
        for batch in loader:
            if isinstance(batch, CilError):
                raise batch
            yield batch[0].to(where, non_blocking=True), batch[1].to(where, non_blocking=True).long()

    def _worker_count(self) -> int:
        if "fork" not in multiprocessing.get_all_start_methods():
            return 0  # samples hold closures, which only a fork can pass on
        if self.workers >= 0:
            return self.workers
        cores = (os.cpu_count() or 1) // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        return min(MOST_WORKERS, cores) if self.session.group.where.type == "cuda" else 0
