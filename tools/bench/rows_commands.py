"""Statistics and averaging. Run as a script, it is their peer: what people would write with torch."""

import json
import math
import sys
from collections.abc import Callable

from harness import Bench, Command
from rows import F32

PEER = f"{sys.executable} {__file__}"


def torch_stats(path: str) -> None:
    from safetensors.torch import load_file

    found = {}
    for name, tensor in load_file(path).items():
        low, high = map(float, tensor.aminmax())
        found[name] = {
            "min": low,
            "max": high,
            "mean": float(tensor.mean()),
            "std": float(tensor.std(correction=0)),
            "zeros": tensor.numel() - int(tensor.count_nonzero()),
            "nans": int(tensor.isnan().count_nonzero()),
            "infinities": int(tensor.isinf().count_nonzero()),
            "histogram": tensor.histc(32, low, high).tolist(),
        }
    print(json.dumps(found))


def torch_average(first: str, second: str, target: str) -> None:
    from safetensors.torch import load_file, save_file

    a, b = load_file(first), load_file(second)
    save_file({name: (tensor + b[name]) / 2 for name, tensor in a.items()}, target)


def stats(bench: Bench) -> None:
    bench.need(F32)
    ours, peer = Command(f"tensorctl inspect {F32} --stats --json"), Command(f"{PEER} torch_stats {F32}")
    bench.compare("`inspect --stats`", ours, "safetensors and torch", peer)
    found = {tensor["name"]: tensor["stats"] for tensor in json.loads(bench.run(ours))["tensors"]}
    for name, expected in json.loads(bench.run(peer)).items():
        if not all(
            math.isclose(found[name][key], expected[key], abs_tol=1e-7) for key in expected.keys() - {"histogram"}
        ):
            raise SystemExit(f"the statistics of {name} disagree with torch")


def average(bench: Bench) -> None:
    bench.need(F32, "tuned.safetensors")
    ours = Command(f"tensorctl average {F32} tuned.safetensors --output out.safetensors --no-sync")
    peer = Command(f"{PEER} torch_average {F32} tuned.safetensors out.peer")
    bench.compare("`average` of two", ours, "safetensors and torch", peer)
    bench.run(peer)
    bench.run(Command("tensorctl diff out.safetensors out.peer"))


ROWS: dict[str, Callable[[Bench], None]] = {row.__name__: row for row in (stats, average)}

if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
