import subprocess

import pytest
from helpers import BIN, ROOT, tensorctl


@pytest.mark.parametrize("compress", ["none", "fast"])
def test_protoc_decodes_a_whole_file(compress):
    subprocess.run([BIN / "example_demo_models"], check=True)
    tensorctl("convert", "base.tckpt", "a.tckpt", "--compress", compress)
    command = ["protoc", f"--proto_path={ROOT}/proto", "--decode=tensorctl.v1.File", "tensorctl/v1/checkpoint.proto"]
    with open("a.tckpt", "rb") as file:
        text = subprocess.run(command, stdin=file, capture_output=True, text=True, check=True).stdout
    assert 'name: "head.weight"\n    dtype: DTYPE_BF16\n    shape: 2000\n    shape: 128\n    storage: 0' in text
    assert 'op: "Gather"' in text
    assert ("CODEC_EXPONENT_PLANES" in text) == (compress == "fast")
