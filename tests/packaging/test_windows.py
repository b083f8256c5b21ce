"""The Windows build's programs under Wine. Run it with `tools/dev test-windows`."""

import re
import shutil
import subprocess
from pathlib import Path

import torch
from huggingface_hub import snapshot_download
from transformers import GPT2LMHeadModel

ROOT = Path(__file__).resolve().parents[2]
WINDOWS = ROOT / "build/windows/bin"
# "The quick brown fox jumps over"
PROMPT = [464, 2068, 7586, 21831, 18045, 625]


def run(*words):
    return subprocess.run(list(map(str, words)), stdout=subprocess.PIPE, text=True, check=True).stdout


def test_the_example_generates_what_transformers_does(tmp_path):
    source = Path(snapshot_download("distilbert/distilgpt2", allow_patterns=["config.json", "model.safetensors"]))
    model, tokens = GPT2LMHeadModel.from_pretrained(source).eval(), list(PROMPT)
    with torch.no_grad():
        for _ in range(20):
            tokens.append(int(model(torch.tensor([tokens])).logits[0, -1].argmax()))

    convert = [ROOT / "build/release/bin/tensorctl", "convert", "--no-sync", source / "model.safetensors"]
    run(*convert, tmp_path / "model.tckpt", "--compress", "fast")
    run(*convert, f"{tmp_path}/shards/", "--shard-size", "200MB")
    assert len(list(tmp_path.glob("shards/*.safetensors"))) > 1
    for name in ("model.tckpt", "shards"):
        generated = run("wine", WINDOWS / "example_generate.exe", tmp_path / name, 20, *PROMPT)
        assert list(map(int, generated.split())) == tokens[len(PROMPT) :]


def test_the_dll_has_only_the_c_api_and_needs_only_windows(tmp_path):
    library = shutil.copy(WINDOWS / "libtensorctl_c.dll", tmp_path)
    headers = run("x86_64-w64-mingw32-objdump", "-p", library)
    assert set(re.findall(r"DLL Name: (\S+)", headers)) == {"KERNEL32.dll", "msvcrt.dll"}
    exported = re.findall(r"^\t\[ *\d+\] (\w+)$", headers, re.MULTILINE)
    assert len(exported) > 50 and all(name.startswith("tensorctl_") for name in exported)

    app, source = tmp_path / "app.exe", ROOT / "docs/examples/first_values.c"
    run("x86_64-w64-mingw32-gcc-posix", source, f"-I{ROOT}/lib/include", library, "-o", app)
    golden = ROOT / "testdata/golden/valid/every_feature.tckpt"
    assert run("wine", app, golden, "transposed").split() == ["0", "6", "12", "18"]
