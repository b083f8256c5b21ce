"""The release's portable command beside the one that was built for this system."""

import sys
from collections.abc import Callable

from harness import HERE, Bench, Command

PORTABLE = HERE.parents[1] / "build/portable/bin/tensorctl"
F32 = "f32.safetensors"
# The work, its arguments and their status.
WORKS = (
    ("`--version`", "--version", 0),
    ("`inspect`", f"inspect {F32} --all", 0),
    ("`convert --no-sync` to `.tckpt`", f"convert {F32} out.tckpt --no-sync", 0),
    ("`verify`", "verify f32.tckpt", 0),
    ("`diff`, all values changed", f"diff {F32} tuned.safetensors --json", 1),
    ("`diff`, bf16", "diff bf16.safetensors tuned_bf16.safetensors --json", 1),
    ("`convert --cast f16`", f"convert {F32} out.safetensors --cast f16 --no-sync", 0),
    ("`convert --compress fast`", f"convert {F32} out.tckpt --compress fast --no-sync", 0),
)


def portable(bench: Bench) -> None:
    if not PORTABLE.exists():
        print("The rows of the portable command are left out: tools/dev release builds it.", file=sys.stderr)
        return
    bench.need(F32, "tuned.safetensors", "bf16.safetensors", "tuned_bf16.safetensors")
    bench.run(Command(f"tensorctl convert {F32} f32.tckpt --force"))
    for work, arguments, status in WORKS:
        ours, native = (Command(f"{program} {arguments}", status) for program in (PORTABLE, "tensorctl"))
        bench.compare(f"Portable: {work}", ours, "the native build", native)
        if arguments.startswith(("diff", "inspect")) and bench.run(ours) != bench.run(native):
            raise SystemExit(f"the two builds disagree on {arguments}")


ROWS: dict[str, Callable[[Bench], None]] = {"portable": portable}
