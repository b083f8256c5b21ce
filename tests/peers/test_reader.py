"""The embedded reader in real apps: against transformers, beside ONNX Runtime, and as it is linked."""

import ctypes
import subprocess
from pathlib import Path

import pytest
import torch
from helpers import BIN, ROOT, download_model, tensorctl
from safetensors.torch import save_file

LIB = BIN.parent / "lib"
MIB = 2**20


def run(*words):
    return subprocess.run(list(map(str, words)), capture_output=True, text=True, check=True).stdout


def check_generation(folder, prompt):
    from transformers import GPT2LMHeadModel

    def greedy(model):
        tokens = list(prompt)
        with torch.no_grad():
            for _ in range(20):
                tokens.append(int(model(torch.tensor([tokens])).logits[0, -1].argmax()))
        return tokens[len(prompt) :]

    def generated(*flags):
        tensorctl("convert", folder / "model.safetensors", "model.tckpt", "--force", "--no-sync", *flags)
        return [int(word) for word in run(BIN / "example_generate", "model.tckpt", 20, *prompt).split()]

    model = GPT2LMHeadModel.from_pretrained(folder).eval()
    expected = greedy(model)
    assert len(set(expected)) > 3
    assert generated() == expected
    assert generated("--compress", "fast") == expected
    assert generated("--store-as", "f16") == greedy(model.half().float())


def test_the_example_generates_what_transformers_does():
    from transformers import GPT2Config, GPT2LMHeadModel

    torch.manual_seed(0)
    config = GPT2Config(vocab_size=500, n_positions=32, n_embd=128, n_head=2, n_layer=2, bos_token_id=0, eos_token_id=0)
    model = GPT2LMHeadModel(config)
    for parameter in model.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    model.save_pretrained("tiny")
    check_generation(Path("tiny"), [1, 2, 3])


@pytest.mark.large
def test_the_example_runs_distilgpt2():
    # "The quick brown fox jumps over"
    check_generation(download_model("distilbert/distilgpt2"), [464, 2068, 7586, 21831, 18045, 625])


@pytest.mark.parametrize("runtime", [[], ["-static-libstdc++"]])
def test_the_default_reader_adds_under_a_mebibyte(runtime):
    flags = ["-Wl,--gc-sections", *runtime]
    Path("empty.cpp").write_text('#include <cstdio>\nint main() try { throw 1; } catch (int) { std::puts(""); }')
    exported = [
        line.split()[2].split("@")[0]
        for line in run("nm", "-D", LIB / "libtensorctl_c.so").splitlines()
        if " T " in line
    ]
    assert len(exported) > 50 and all(name.startswith("tensorctl_") for name in exported)
    keep_all = [f"-Wl,-u,{name}" for name in exported if "gguf" not in name and "cuda" not in name]
    run("c++", "-s", "empty.cpp", *flags, "-o", "without")
    run("c++", "-s", "empty.cpp", *flags, *keep_all, LIB / "libtensorctl_reader.a", "-l:libzstd.a", "-o", "with")
    assert Path("with").stat().st_size - Path("without").stat().st_size < MIB
    assert b"split.tensors.count" not in Path("with").read_bytes(), "the code for GGUF was linked"
    assert b"libcuda" not in Path("with").read_bytes(), "the code for GPUs was linked"
    assert b"split.tensors.count" in (LIB / "libtensorctl_c.so").read_bytes()


def test_the_shared_library_is_small_and_needs_only_the_runtimes():
    run("strip", LIB / "libtensorctl_c.so", "-o", "stripped.so")
    # It has the optional parts too.
    assert Path("stripped.so").stat().st_size < 1.125 * MIB
    needed = [line.split("[")[1] for line in run("readelf", "-d", "stripped.so").splitlines() if "NEEDED" in line]
    assert needed and all(name.startswith(("libstdc++.", "libgcc_s.", "libm.", "libc.", "ld-")) for name in needed)


def test_a_sanitized_app_catches_use_after_a_clear_in_the_ordinary_library():
    Path("app.c").write_text("""
        #include <tensorctl/c_api.h>
        int main(void) {
          tensorctl_resources* resources;
          void* buffer;
          tensorctl_resources_create(TENSORCTL_NO_BUDGET, &resources, NULL);
          tensorctl_resources_make_buffer(resources, TENSORCTL_I32, 4, &buffer, NULL);
          tensorctl_resources_clear_tensors(resources);
          return *(int*)buffer;
        }""")
    run("cc", "-fsanitize=address", "app.c", f"-I{ROOT}/lib/include", f"-L{LIB}", f"-Wl,-rpath,{LIB}", "-ltensorctl_c")
    assert "use-after-poison" in subprocess.run("./a.out", capture_output=True, text=True, check=False).stderr


def test_the_c_example_is_in_the_manual_and_runs():
    assert (ROOT / "docs/examples/first_values.c").read_text() in (ROOT / "docs/c-api.md").read_text()
    save_file({"w": torch.arange(6, dtype=torch.bfloat16)}, "w.safetensors")
    assert run(BIN / "example_first_values", "w.safetensors", "w").split() == ["0", "1", "2", "3"]


class View(ctypes.Structure):
    _fields_ = (
        ("dtype", ctypes.c_int32),
        ("rank", ctypes.c_uint32),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("data", ctypes.c_void_p),
        ("byte_size", ctypes.c_size_t),
    )


def python_function(name, result, *arguments):
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


def test_it_works_in_one_process_with_onnx_runtime():
    import onnxruntime
    from onnx import parser

    library = ctypes.CDLL(str(LIB / "libtensorctl_c.so"), ctypes.RTLD_GLOBAL)
    weight, x = torch.randn(64, 32), torch.randn(3, 64)
    save_file({"weight": weight}, "w.safetensors")
    tensorctl("convert", "w.safetensors", "w.tckpt", "--compress", "fast")
    reader, tensor, exported, resources = (ctypes.c_void_p() for _ in range(4))
    assert library.tensorctl_open(b"w.tckpt", None, ctypes.byref(reader), None) == 0
    assert library.tensorctl_get(reader, b"weight", None, ctypes.byref(tensor), None) == 0
    assert library.tensorctl_tensor_to_dlpack(tensor, ctypes.byref(exported), None) == 0
    library.tensorctl_tensor_free(tensor)
    library.tensorctl_close(reader)
    new_capsule = python_function("PyCapsule_New", ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)
    loaded = torch.from_dlpack(new_capsule(exported, b"dltensor_versioned", None))
    assert loaded.equal(weight)

    model = parser.parse_model("""<ir_version: 8, opset_import: ["": 17]>
        g (float[3, 64] x, float[64, 32] w) => (float[3, 32] y) { y = MatMul(x, w) }""")
    session = onnxruntime.InferenceSession(model.SerializeToString())
    (output,) = session.run(None, {"x": x.numpy(), "w": loaded.numpy()})

    capsule = output.__dlpack__(max_version=(1, 0))
    pointer_in = python_function("PyCapsule_GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    managed = ctypes.c_void_p(pointer_in(capsule, b"dltensor_versioned"))
    python_function("PyCapsule_SetName", ctypes.c_int, ctypes.py_object, ctypes.c_char_p)(
        capsule, b"used_dltensor_versioned"
    )
    view = View()
    assert library.tensorctl_resources_create(ctypes.c_uint64(MIB), ctypes.byref(resources), None) == 0
    assert library.tensorctl_resources_adopt_dlpack(resources, managed, ctypes.byref(view), None) == 0
    assert view.data == output.ctypes.data and view.shape[: view.rank] == [3, 32]
    del output, capsule
    adopted = torch.frombuffer(bytearray(ctypes.string_at(view.data, view.byte_size)), dtype=torch.float32)
    torch.testing.assert_close(adopted.view(3, 32), x @ weight)
    library.tensorctl_resources_free(resources)
