"""The Python package and its torch.distributed.checkpoint plugin, timed inside the process that calls them."""

import json
import statistics
import subprocess
import sys
from collections.abc import Callable

from harness import HERE, Bench, print_row, spread


def print_rows(bench: Bench, probe: str, job: str) -> None:
    bench.need("f32.safetensors")
    command = [sys.executable, str(HERE / probe), job, str(bench.rounds)]
    for line in subprocess.check_output(command, cwd=bench.folder, text=True).splitlines():
        work, ours, peer_name, peer = json.loads(line)
        ratio = statistics.median(ours) / statistics.median(peer)
        result = f"{1 / ratio:.1f} times as fast" if ratio < 0.5 else f"{ratio:.2f} of its time"
        print_row(work, spread(ours), "", peer_name, spread(peer), "", result)


ROWS: dict[str, Callable[[Bench], None]] = {
    "python": lambda bench: print_rows(bench, "python_probe.py", "package"),
    "python_formats": lambda bench: print_rows(bench, "loaders_probe.py", "package"),
    "python_distributed": lambda bench: print_rows(bench, "python_probe.py", "plugin"),
}
