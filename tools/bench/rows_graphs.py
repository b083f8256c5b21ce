"""ONNX and GGUF. Run as a script, this file is also the peers of these rows, and makes their inputs."""

import filecmp
import json
import shlex
import sys
from collections.abc import Callable

from harness import Bench, Command
from rows import F32, check_equal

ONNX = "f32.onnx"
Q4_K = "q4_k.gguf"


def script(*arguments: object) -> Command:
    return Command(shlex.join([sys.executable, __file__, *map(str, arguments)]))


def need_onnx(bench: Bench) -> None:
    bench.need(F32)
    if not (bench.folder / ONNX).exists():
        bench.run(script("make_onnx", F32, ONNX))
    bench.need()


def onnx_inspect(bench: Bench) -> None:
    need_onnx(bench)
    ours, peer = Command(f"tensorctl inspect {ONNX} --json"), script("list_onnx", ONNX)
    bench.compare("`inspect`, ONNX", ours, "`onnx.load`", peer)
    if {tensor["name"]: tensor["shape"] for tensor in json.loads(bench.run(ours))["tensors"]} != json.loads(
        bench.run(peer)
    ):
        raise SystemExit("inspect disagrees with onnx")


def onnx_convert(bench: Bench) -> None:
    need_onnx(bench)
    peer_name, peer = "`onnx.load`, `onnx.save`", script("copy_onnx", ONNX, "out.peer")
    bench.compare(
        "`convert` ONNX to `.tckpt`", Command(f"tensorctl convert {ONNX} out.tckpt --no-sync"), peer_name, peer
    )
    (bench.folder / "out.tckpt").rename(bench.folder / "onnx.tckpt")
    bench.compare(
        "`convert` `.tckpt` to ONNX", Command("tensorctl convert onnx.tckpt out.onnx --no-sync"), peer_name, peer
    )
    if not filecmp.cmp(bench.folder / ONNX, bench.folder / "out.onnx", shallow=False):
        raise SystemExit("the ONNX file did not come back the same")


def dequantize(bench: Bench) -> None:
    bench.run(script("make_gguf", Q4_K, bench.layers))
    bench.need()
    ours, peer = (
        Command(f"tensorctl convert {Q4_K} out.safetensors --cast f32 --no-sync"),
        script("widen_gguf", Q4_K, "out.peer"),
    )
    bench.compare("`convert --cast f32`, GGUF q4_k", ours, "gguf and safetensors", peer)
    bench.run(peer)
    check_equal(bench, "out.safetensors", "out.peer")


def make_onnx(source: str, target: str) -> None:
    import onnx
    from safetensors.numpy import load_file

    weights = load_file(source)
    nodes = [
        onnx.helper.make_node("Add" if name.endswith("bias") else "MatMul", [f"x{index}", name], [f"x{index + 1}"])
        for index, name in enumerate(weights)
    ]
    tensors = [onnx.numpy_helper.from_array(values, name) for name, values in weights.items()]
    onnx.save(onnx.helper.make_model(onnx.helper.make_graph(nodes, "layers", [], [], tensors)), target)


def list_onnx(source: str) -> None:
    import onnx

    print(json.dumps({tensor.name: list(tensor.dims) for tensor in onnx.load(source).graph.initializer}))


def copy_onnx(source: str, target: str) -> None:
    import onnx

    onnx.save(onnx.load(source), target)


def make_gguf(target: str, layers: str) -> None:
    import gguf
    import numpy as np

    random = np.random.default_rng(0)
    writer = gguf.GGUFWriter(target, "example")
    for layer in range(int(layers)):
        blocks = random.integers(256, size=(12288, 4, 144), dtype=np.uint8)
        blocks[..., :4] = np.array([1e-4, 1e-3], np.float16).view(np.uint8)
        writer.add_tensor(f"blk.{layer}.weight", blocks.reshape(12288, -1), raw_dtype=gguf.GGMLQuantizationType.Q4_K)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def widen_gguf(source: str, target: str) -> None:
    import gguf
    from safetensors.numpy import save_file

    save_file(
        {each.name: gguf.dequantize(each.data, each.tensor_type) for each in gguf.GGUFReader(source).tensors}, target
    )


ROWS: dict[str, Callable[[Bench], None]] = {row.__name__: row for row in (onnx_inspect, onnx_convert, dequantize)}

if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
