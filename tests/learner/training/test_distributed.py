import os
import socket
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest
from learner.training.tiny import FLAGS, learn, tensors

from cil.learner.training.weights import load_committed
from cil.runtime.model.folder import ModelFolder


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
def test_two_processes_agree_and_store_the_statistics_of_one(start, monkeypatch):
    pairs = {method: start(method, method) for method in FLAGS}
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    script = Path(__file__).with_name("two_processes.py")
    launch = ["torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}", script]
    path = os.pathsep.join(filter(None, [str(script.parents[2]), os.environ.get("PYTHONPATH")]))
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo", "PYTHONPATH": path}
    command = [sys.executable, "-m", *launch, *(path for pair in pairs.values() for path in pair)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    for method, (model, folder) in pairs.items():
        together = ModelFolder(model).load()
        assert len(together.manifest.steps) == 2
        assert {model.with_suffix(f".rank{rank}").read_bytes() for rank in (0, 1)} == {together.read("weights")}

        # One process takes the weights that the two trained, and does all the counting and measuring itself.
        def adopt(network, *arguments, together=together):
            if hasattr(network, "join_heads"):
                network.join_heads()
            load_committed(network.eval(), together)

        monkeypatch.setattr(import_module(f"cil.learner.{method}.method"), "train", adopt)
        alone, _ = start(method, f"{method}-alone")
        learn(alone, folder, method, epochs=2)
        for name, tensor in tensors(alone).items():
            assert together.tensors[name] == pytest.approx(tensor, rel=1e-4, abs=1e-6), name
