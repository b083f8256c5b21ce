"""From a sharded training checkpoint to one safetensors file, beside the scripts in sharded_peers.py."""

import shlex
import shutil
from collections.abc import Callable

from harness import HERE, Bench, Command

OURS = "out.safetensors"
# DeepSpeed and Orbax are large, so they are taken from the environment that `tools/dev test-frameworks` makes.
PYTHON = HERE.parents[1] / "build/frameworks/bin/python"


def script(*arguments: object) -> Command:
    return Command(shlex.join([str(PYTHON), str(HERE / "sharded_peers.py"), *map(str, arguments)]))


def make(bench: Bench, kind: str) -> bool:
    if not PYTHON.exists():
        print(f"Skipped {kind}: run `tools/dev test-frameworks` once, which installs its framework.")
        return False
    bench.run(script(f"make_{kind}", bench.layers))
    bench.need()
    return True


def zero3(bench: Bench) -> None:
    if not make(bench, "zero3"):
        return
    ours = Command(f"tensorctl convert zero3 {OURS} --cast bf16 --no-sync")
    steps = f"{shlex.quote(str(PYTHON))} zero3/zero_to_fp32.py zero3 fp32 --safe_serialization"
    peer = Command(shlex.join(["sh", "-c", f"DS_ACCELERATOR=cpu {steps} && mv fp32/model.safetensors out.peer"]))
    bench.compare("ZeRO-3 on four ranks to bf16 safetensors", ours, "`zero_to_fp32.py`", peer)
    bench.run(peer)
    bench.run(Command("tensorctl convert out.peer out.rounded.safetensors --cast bf16 --no-sync"))
    bench.run(Command(f"tensorctl diff {OURS} out.rounded.safetensors --atol 0"))
    bench.clear_outputs()
    for name in ("zero3", "fp32"):
        shutil.rmtree(bench.folder / name)


def orbax(bench: Bench) -> None:
    if not make(bench, "orbax"):
        return
    ours, peer = Command(f"tensorctl convert orbax {OURS} --no-sync"), script("restore_orbax", "out.peer")
    bench.compare("Orbax to safetensors", ours, "`restore`, then `save_file`", peer)
    bench.run(peer)
    bench.run(Command(f"tensorctl diff {OURS} out.peer --atol 0"))
    bench.clear_outputs()
    shutil.rmtree(bench.folder / "orbax")


ROWS: dict[str, Callable[[Bench], None]] = {row.__name__: row for row in (zero3, orbax)}
