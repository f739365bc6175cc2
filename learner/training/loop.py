"""The training loop that STAR and PRAKA share."""

import time
from collections.abc import Callable, Iterable
from itertools import islice

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from cil.learner.training.batches import Batches
from cil.learner.training.checkpoint import Checkpoint
from cil.runtime.errors import CilError

Losses = Callable[[Tensor, Tensor], dict[str, Tensor]]  # images and labels to weighted terms, which are summed
SECONDS_BETWEEN_UPDATES = 0.5  # reading a loss makes the CPU wait for the GPU
STALE_STATISTICS = 0.001  # the most that BatchNorm keeps of its statistics from before a step


class _Objective(nn.Module):
    """DistributedDataParallel wants every use of the weights inside one `forward`."""

    def __init__(self, network: nn.Module, losses: Losses) -> None:
        super().__init__()
        self.network, self.losses = network, losses

    def forward(self, images: Tensor, labels: Tensor) -> dict[str, Tensor]:
        return self.losses(images, labels)


def train(
    network: nn.Module, losses: Losses, optimiser: torch.optim.Optimizer, rate: Callable[[int], float], batches: Batches
) -> None:
    """`rate` scales the optimiser's rates at an iteration, counted from 0. The network ends in evaluation mode."""
    session = batches.session
    step, group, per_epoch = session.step, session.group, batches.per_epoch
    scaler = torch.amp.GradScaler(group.where.type, enabled=session.device.dtype == torch.float16)
    checkpoint = Checkpoint(session, network, optimiser, scaler)
    rates = [part["lr"] for part in optimiser.param_groups]
    epochs = range(checkpoint.restore(), session.epochs)
    _hasten_batch_norm(network, session.epochs * per_epoch)
    objective: nn.Module = _Objective(network, losses)
    if group.size > 1:
        objective = DistributedDataParallel(objective)
    task = step.progress.add_task("Training", total=session.epochs * per_epoch, completed=epochs.start * per_epoch)
    stream, shown = batches.training(epochs), 0.0
    for epoch in epochs:
        session.reseed(1 + epoch, group.rank)  # so that a resumed step needs no stored generator
        for iteration, (images, labels) in enumerate(islice(stream, per_epoch), epoch * per_epoch):
            for part, peak in zip(optimiser.param_groups, rates, strict=True):
                part["lr"] = peak * rate(iteration)
            terms = objective(images, labels)
            scaler.scale(torch.stack(list(terms.values())).sum()).backward()
            scaler.step(optimiser)
            scaler.update()
            optimiser.zero_grad()
            step.progress.advance(task)
            if time.monotonic() - shown > SECONDS_BETWEEN_UPDATES:
                text = "  ".join(f"{name} {term.item():.3f}" for name, term in terms.items())
                step.progress.update(task, description=f"Epoch {epoch + 1}/{session.epochs}  {text}")
                shown = time.monotonic()
        refuse_divergence(network.parameters(), epoch + 1, max(rates))
        checkpoint.save(epoch + 1)
    group.copy_first(network.buffers())  # unless BatchNorm is synchronised, each process has its own statistics
    network.eval()


def refuse_divergence(tensors: Iterable[Tensor], epoch: int, rate: float) -> None:
    """For weights, and for what is measured with them: finite weights can give features that overflow."""
    if not torch.stack([tensor.sum() for tensor in tensors]).isfinite().all():
        raise CilError(
            f"Training diverged in epoch {epoch}. The model is unchanged. "
            f"Lower the learning rate, as with --set lr={rate / 10:g}."
        )


def _hasten_batch_norm(network: nn.Module, iterations: int) -> None:
    """At the published momenta, a short run would end with mostly the statistics that it started with."""
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d | nn.SyncBatchNorm):
            module.momentum = max(module.momentum or 0, 1 - STALE_STATISTICS ** (1 / iterations))
