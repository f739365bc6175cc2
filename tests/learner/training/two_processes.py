"""Run by torchrun: learns each MODEL FOLDER pair, and records the weights that this process ended with."""

import os
import sys
from pathlib import Path

from learner.training.tiny import learn
from torch import distributed

from cil.learner.training import weights

weight_bytes = weights.weight_bytes
for model, folder in zip(map(Path, sys.argv[1::2]), sys.argv[2::2], strict=True):

    def record(arrays, model=model):
        model.with_suffix(f".rank{os.environ['RANK']}").write_bytes(data := weight_bytes(arrays))
        return data

    weights.weight_bytes = record
    learn(model, folder, model.name, epochs=2)
    distributed.barrier()
