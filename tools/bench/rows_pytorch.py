"""PyTorch checkpoints, beside torch.load."""

from collections.abc import Callable

from harness import Bench, Command
from rows import F32, check_equal


def pytorch(bench: Bench) -> None:
    bench.need("f32.pt", F32)
    ours = Command("tensorctl convert f32.pt out.safetensors --no-sync")
    peer = Command("peer torch_to_safetensors f32.pt out.peer")
    bench.compare("`.pt` to safetensors, `--no-sync`", ours, "`torch.load`, `save_file`", peer)
    check_equal(bench, F32, "out.safetensors")
    listing = Command("peer torch_list f32.pt")
    bench.compare("`inspect` a `.pt`", Command("tensorctl inspect f32.pt --all"), "`torch.load(mmap=True)`", listing)


ROWS: dict[str, Callable[[Bench], None]] = {"pytorch": pytorch}
