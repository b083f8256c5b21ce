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


def average_of_copies(bench: Bench, work: str, inputs: list[str], peer_name: str, plain: str) -> None:
    """The peer is the same average of `plain`, which has the values of each input and is simple to stream."""
    ours, peer = (
        Command(f"tensorctl average {' '.join(files)} --output out.tckpt --no-sync")
        for files in (inputs, [plain] * len(inputs))
    )
    bench.compare(work, ours, peer_name, peer)
    bench.run(Command(f"tensorctl diff out.tckpt {plain}"))


def average_transposed(bench: Bench) -> None:
    bench.need("transposed.pt")
    bench.run(Command("tensorctl convert transposed.pt rows.safetensors"))
    # One input has another layout, so the others cannot be summed as they are stored.
    inputs = ["transposed.pt"] * 3 + ["rows.safetensors"]
    average_of_copies(bench, "`average` of four, three transposed", inputs, "All row-major", "rows.safetensors")
    (bench.folder / "rows.safetensors").unlink()


def average_many(bench: Bench) -> None:
    bench.need(F32)
    layers = ("layer.tckpt", "layer.safetensors")
    for layer in layers:
        bench.run(Command(f"tensorctl convert {F32} {layer} --include '*.0.*'"))
    average_of_copies(bench, "`average` of 100 `.tckpt` files", [layers[0]] * 100, "100 safetensors", layers[1])
    for layer in layers:
        (bench.folder / layer).unlink()


ROWS: dict[str, Callable[[Bench], None]] = {
    row.__name__: row for row in (stats, average, average_transposed, average_many)
}

if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
