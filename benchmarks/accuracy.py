"""The default method's accuracy: `cil bench` commands, run in one process so that they share cached features."""

import io
import json
from contextlib import redirect_stdout

from trial import command_line, print_row

from cil.tools.cli import app

# Large surfaces come first, so that the small objects are background until their own step.
CAMVID_ORDER = "sky,building,road,pavement,tree,car"
FLAGS = {
    "voc": [
        "--protocol 15-1",
        *(f"--protocol {protocol} --no-baselines" for protocol in ("10-1", "5-3", "1-1")),
        *(f"--protocol 15-1 {flag} --no-baselines" for flag in ("--orders 4", "--shots 5", "--budget 41200")),
    ],
    "camvid": [f"--protocol 6-1 --class-order {CAMVID_ORDER}"],
    "weeds": ["--protocol 1-1"],
    "tiles": ["--protocol 1-1"],
    "cifar100": ["--protocol 50-5"],
}


def main() -> None:
    arguments = command_line(__doc__, *FLAGS)
    shared = ["--last-step-only", "--json", *(["--validate"] if arguments.validate else [])]
    print_row("cil bench", "Row", "All classes", "Later classes", "Store bytes", "Head bytes")
    for name in arguments.only:
        for flags in FLAGS[name]:
            with redirect_stdout(io.StringIO()) as output:
                app(["bench", str(arguments.data / name), *flags.split(), *shared], standalone_mode=False)
            runs = [run for result in json.loads(output.getvalue())["results"] for run in result["runs"]]
            for run in runs:
                last, row = run["stages"][-1], run["name"] + (f", order {run['order']}" if run["order"] else "")
                print_row(f"{name} {flags}", row, last["all"], last["new"], run["store_bytes"], run["head_bytes"])


if __name__ == "__main__":
    main()
