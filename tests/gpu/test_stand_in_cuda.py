"""The stand-in device, on planted faults and on what CUDA allows."""

import copy

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from gpu.stand_in_cuda import stand_in_cuda


def ones(*shape, **options):
    return torch.ones(*shape, device="cuda", **options)


class _LeakyGradient(torch.autograd.Function):
    forward = staticmethod(lambda context, x: x * 2)
    backward = staticmethod(lambda context, gradient: gradient * torch.from_numpy(np.ones(3, np.float32)))


MIXED = "same device"
FAULTS = {
    "adding across devices": (lambda: ones(3) + torch.ones(3), MIXED),
    "joining across devices": (lambda: torch.cat([ones(3), torch.ones(3)]), MIXED),
    "a factory without a device": (lambda: ones(3, 3) @ torch.eye(3), MIXED),
    "a result that is taken for the CPU's": (lambda: (ones(3) * 2).exp()[1:] - torch.ones(2), MIXED),
    "a module left on the CPU": (lambda: torch.nn.Linear(3, 3)(ones(3)), MIXED),
    "an input left on the CPU": (lambda: torch.nn.Linear(3, 3).to("cuda")(torch.ones(3)), MIXED),
    "labels left on the CPU": (lambda: F.cross_entropy(ones(2, 3), torch.tensor([0, 1])), MIXED),
    "the device's indices into the CPU": (lambda: torch.ones(3)[ones(1).long()], MIXED),
    "the CPU's indices in a gather": (lambda: ones(3).gather(0, torch.tensor([1])), MIXED),
    "adding into a CPU scalar": (lambda: torch.tensor(0.0).add_(ones(3).sum()), MIXED),
    "a fault in the backward pass": (lambda: _LeakyGradient.apply(ones(3, requires_grad=True)).sum().backward(), MIXED),
    "numpy": (lambda: ones(3).numpy(), "to numpy"),
    "asarray": (lambda: np.asarray(ones(3)), "to numpy"),
    "a CPU generator": (lambda: torch.rand(3, device="cuda", generator=torch.Generator()), "generator"),
    "a CUDA generator": (lambda: torch.randperm(3, generator=torch.Generator("cuda")), "generator"),
    "pinning": (lambda: ones(3).pin_memory(), "cannot pin"),
    "a product of integers": (lambda: ones(3, 3).long() @ ones(3, 3).long(), "not implemented"),
    "a product of two precisions": (lambda: ones(3, 3).bfloat16() @ ones(3, 3), "dtype"),
    "cholesky": (lambda: torch.linalg.cholesky(torch.eye(3, device="cuda")), "Jetson"),
    "eigh": (lambda: torch.linalg.eigh(ones(3, 3)), "Jetson"),
    "solve": (lambda: torch.linalg.solve(torch.eye(3, device="cuda"), ones(3)), "Jetson"),
}
ALLOWED = {
    "a CPU scalar": lambda: ones(3) * torch.tensor(2.0),
    "the CPU's indices": lambda: ones(3)[torch.tensor([1])],
    "a copy across devices": lambda: ones(3).copy_(torch.zeros(3)),
    "a moved module": lambda: torch.nn.Linear(3, 3).to("cuda")(ones(3)),
    "a deep copy": lambda: copy.deepcopy(ones(3)),
    "its own generator": lambda: torch.rand(3, device="cuda", generator=torch.Generator("cuda")),
    "a norm": lambda: torch.linalg.vector_norm(ones(3)),
    "one_hot": lambda: F.one_hot(ones(2).long(), 3),
    "solving on the CPU": lambda: torch.linalg.cholesky(torch.eye(3, device="cuda").cpu()).to(ones(1)),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_refused(fault):
    commit, cause = FAULTS[fault]
    with stand_in_cuda(), pytest.raises((RuntimeError, TypeError), match=cause):
        commit()


@pytest.mark.parametrize("case", ALLOWED)
def test_what_cuda_allows_ends_on_the_device(case):
    with stand_in_cuda():
        result = ALLOWED[case]()
        assert (result.device.type, result.cpu().device.type) == ("cuda", "cpu")


def test_moving_leaves_the_source_where_it_was():
    with stand_in_cuda():
        source = torch.ones(3)
        assert source.to("cuda").is_cuda and torch.as_tensor(source, device="cuda").is_cuda and source.is_cpu


def test_waits_and_unrepeatable_kernels_are_logged():
    with stand_in_cuda() as log:
        x = torch.ones(3).to("cuda", non_blocking=True) * 2
        assert not log.waits and not log.unrepeatable
        assert (x.sum().item(), x.tolist(), len(x[x > 0]), len(x.cpu().cumsum(0))) == (6, [2, 2, 2], 3, 3)
        torch.multinomial(x, 5, replacement=True)
        for places in ([0, 1, 2], [1, 0, 1]):
            x.index_add(0, torch.tensor(places).to("cuda", non_blocking=True), torch.arange(3.0, device="cuda"))
    assert log.waits.total() == 4
    assert log.unrepeatable == {"multinomial at outside cil": 1, "index_add at outside cil": 1}


@pytest.mark.parametrize(("term", "repeats"), [(0.1, False), (1.0, True)])
def test_a_running_sum_repeats_only_for_whole_numbers(term, repeats):
    with stand_in_cuda() as log:
        (ones(3) * term).cumsum(0)
    assert (not log.unrepeatable) == repeats
