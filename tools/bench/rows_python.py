"""The Python package and its torch.distributed.checkpoint plugin, timed inside the process that calls them."""

import json
import subprocess
import sys
from collections.abc import Callable

from harness import HERE, Bench, print_times


def print_rows(bench: Bench, probe: str, job: str) -> None:
    bench.need("f32.safetensors")
    command = [sys.executable, str(HERE / probe), job, str(bench.rounds)]
    for line in subprocess.check_output(command, cwd=bench.folder, text=True).splitlines():
        print_times(*json.loads(line))


ROWS: dict[str, Callable[[Bench], None]] = {
    "python": lambda bench: print_rows(bench, "python_probe.py", "package"),
    "python_formats": lambda bench: print_rows(bench, "loaders_probe.py", "package"),
    "python_distributed": lambda bench: print_rows(bench, "python_probe.py", "plugin"),
}
