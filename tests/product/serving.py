import subprocess
from contextlib import contextmanager

import httpx


@contextmanager
def serving(command, cwd, env=None, log=None):
    """A client of a `cil serve` command, which must end cleanly."""
    command = [*command, "--port", "0"]
    with subprocess.Popen(command, cwd=cwd, env=env, stdout=subprocess.PIPE, stderr=log, text=True) as process:
        try:
            with httpx.Client(base_url=process.stdout.readline().split()[-1], timeout=60, trust_env=False) as http:
                yield http
        finally:
            process.terminate()
    assert process.returncode == 0
