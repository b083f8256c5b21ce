import filecmp
import json
import shutil

import gguf
import numpy as np
import pytest

pytestmark = [pytest.mark.large, pytest.mark.skipif(not shutil.which("llama-quantize"), reason="needs llama.cpp")]

WIDTH = 256
TYPES = "Q4_0 Q4_1 Q5_0 Q5_1 Q8_0 Q2_K Q3_K Q4_K Q5_K Q6_K IQ4_NL IQ4_XS TQ1_0 TQ2_0"


@pytest.fixture(autouse=True)
def small_llama(in_temporary_folder):
    tokens = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    writer = gguf.GGUFWriter("f32.gguf", "llama")
    writer.add_context_length(64)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(WIDTH)
    writer.add_block_count(1)
    writer.add_head_count(4)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(tokens)
    writer.add_token_scores([0.0] * len(tokens))
    writer.add_token_types([2, 3, 3] + [6] * 256)
    random = np.random.default_rng(0)
    shapes = {"token_embd": (len(tokens), WIDTH), "output": (len(tokens), WIDTH)}
    shapes |= {name: (WIDTH,) for name in ("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm")}
    for name in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
        shapes[f"blk.0.{name}"] = (WIDTH, WIDTH)
    for name, shape in shapes.items():
        writer.add_tensor(f"{name}.weight", random.normal(0, 0.1, shape).astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def test_llama_cpp_runs_our_copies_and_splits(run, tensorctl):
    run("llama-quantize", "f32.gguf", "q.gguf", "Q4_K_M")
    tensorctl("convert", "q.gguf", "q.tckpt", "--compress", "fast")
    tensorctl("convert", "q.tckpt", "copy.gguf", "--strict")
    tensorctl("convert", "q.tckpt", "split.gguf", "--shard-size", "250KB")
    assert filecmp.cmp("copy.gguf", "q.gguf", shallow=False)
    texts = {
        run("llama-simple", "-m", model, "-n", "12", "Hello")
        for model in ("q.gguf", "copy.gguf", "split-00001-of-00002.gguf")
    }
    assert len(texts) == 1 and len(texts.pop()) > len("<s> Hello\n")
    run("llama-gguf-split", "--merge", "split-00001-of-00002.gguf", "merged.gguf")
    tensorctl("diff", "merged.gguf", "q.gguf")
    run("llama-gguf-split", "--split-max-tensors", "6", "--no-tensor-first-split", "q.gguf", "theirs")
    tensorctl("diff", "theirs-00001-of-00003.gguf", "q.gguf", "--metadata")


@pytest.mark.parametrize("kind", TYPES.split())
def test_we_dequantize_as_ggml_does(run, tensorctl, kind):
    run("llama-quantize", "--pure", "f32.gguf", "q.gguf", kind)
    assert kind.lower() in {each["dtype"] for each in json.loads(tensorctl("inspect", "q.gguf", "--json"))["tensors"]}
    run("llama-quantize", "--allow-requantize", "q.gguf", "theirs.gguf", "F32")
    tensorctl("convert", "q.gguf", "ours.gguf", "--cast", "f32")
    tensorctl("diff", "ours.gguf", "theirs.gguf")
    run("llama-simple", "-m", "ours.gguf", "-n", "1", "Hello")


@pytest.mark.parametrize("dtype", ["f16", "bf16"])
def test_llama_cpp_runs_a_cast_that_is_the_same_as_its_own(run, tensorctl, dtype):
    tensorctl("convert", "f32.gguf", "ours.gguf", "--cast", dtype)
    run("llama-quantize", "f32.gguf", "theirs.gguf", dtype.upper())
    tensorctl("diff", "ours.gguf", "theirs.gguf")
    run("llama-simple", "-m", "ours.gguf", "-n", "2", "Hello")


def test_llama_cpp_takes_the_keys_that_we_set(run, tensorctl):
    settings = ["llama.rope.freq_base=3", "llama.attention.head_count_kv=4", "tokenizer.ggml.add_bos_token=false"]
    tensorctl("convert", "f32.gguf", "set.gguf", *(word for each in settings for word in ("--set", each)))
    assert run("llama-simple", "-m", "f32.gguf", "-n", "2", "Hello").startswith("<s>")
    # A vocabulary of single bytes spells the leading space as SentencePiece's mark.
    assert run("llama-simple", "-m", "set.gguf", "-n", "2", "Hello").lstrip(" ▁").startswith("Hello")
