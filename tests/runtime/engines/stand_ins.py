"""The GPU's code path on the CPU. It tests cil's logic, and says nothing about any GPU."""

from cil.runtime.engines.cuda import CudaBackend


class CudaOnCpu(CudaBackend):
    provider, device = "CPUExecutionProvider", "cpu"


class Faulty(CudaOnCpu):
    """One part's outputs pass through `fault`: all of them, or the one named `only`."""

    def __init__(self, part, fault, only=None):
        super().__init__("fp32")
        self._part, self._fault, self._only = part, fault, only

    def load(self, graph, part):
        stage = super().load(graph, part)
        if part != self._part:
            return stage
        return lambda tensors: {name: self._spoil(name, output) for name, output in stage(tensors).items()}

    def _spoil(self, name, output):
        if self._only not in (None, name):
            return output
        return self._runtime.OrtValue.ortvalue_from_numpy(self._fault(self.download(output)))
