"""`cil demo`."""

from pathlib import Path
from typing import Annotated

import typer

from cil.runtime.errors import CheckFailed
from cil.tools.console import DeviceOption, JsonOption, WeightsOption, messages, output, print_json, print_table

app = typer.Typer()


@app.command()
def demo(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to work. It replaces an earlier demo.")] = Path(
        "cil-demo"
    ),
    device: DeviceOption = "auto",
    weights: WeightsOption = None,
    as_json: JsonOption = False,
) -> None:
    """On generated scenes: learn good parts, name a flagged defect, then learn objects step by step."""
    from cil.tools.demo import run_demo

    result = run_demo(out.expanduser(), device=device, weights=weights, say=messages.print)
    if not result.audit_ok:
        raise CheckFailed(f"The demo's model fails its audit. See why with: cil audit {out / 'cil-model'}")
    if as_json:
        print_json(vars(result))
        return
    print_table(["Inspected", "Verdict"], result.verdicts.items())
    print_table(["Class", "IoU on new scenes"], result.iou.items())
    output.print(
        f"The store has {result.store_bytes:,} bytes and passes its audit. "
        f"Look at {result.overlays}, and at the overlays in {out / 'inspection'}\n"
        f"To teach it one more class, go to {out} and run: cil learn --new-classes data/step3/",
        soft_wrap=True,
    )
