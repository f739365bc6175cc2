"""The peak memory of `cil learn`, and of a server that meanwhile watches a video and takes up the step.

    python benchmarks/memory.py MODEL STEP VIDEO

It works on a copy of MODEL. Exits 1 if the two peaks add up to 4 GB or more, which is half of an Orin Nano.
"""

import argparse
import json
import shutil
import sys
import tempfile
import time
from pathlib import Path

from serving import Server, serving
from timing import time_cil

from cil.runtime.model.folder import ModelFolder
from cil.tools.doctor.peaks import MIB, proc_mib

LIMIT_BYTES = 4e9
SWAP_SECONDS = 120


def wait_for_step(server: Server, model_hash: str) -> None:
    for _ in range(SWAP_SECONDS):
        with server.open("/status") as reply:
            if json.load(reply)["model_hash"] == model_hash:
                return
        time.sleep(1)
    sys.exit("The server did not take up the step.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("model", "step", "video"):
        parser.add_argument(name, type=Path)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        model = Path(shutil.copytree(given.model, Path(work) / "model"))
        with serving("--model", model, "--source", given.video) as server:
            learning = time_cil("learn", "--new-classes", given.step, "--model", model).peak_mib
            wait_for_step(server, ModelFolder(model).load().hash)
            serving_peak = proc_mib(Path(f"/proc/{server.pid}/status"), "VmHWM") or sys.exit("It needs Linux's /proc.")
    together = (learning + serving_peak) * MIB
    print(f"Learning: {learning:,.0f} MiB. The server: {serving_peak:,} MiB. Together: {together / 1e9:.2f} GB.")
    sys.exit(together >= LIMIT_BYTES)


if __name__ == "__main__":
    main()
