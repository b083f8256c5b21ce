"""Adapters that PEFT made, merged by us and by PEFT."""

import copy
import json
import shutil
import warnings
from pathlib import Path

import peft
import pytest
import tensorctl as package
import torch
import transformers
from helpers import download_model, hashes, report, tensorctl
from quantized_models import SCHEMES
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM

TOKENS = torch.tensor([[1, 7, 2, 19, 5, 3]])


def save_base(kind="llama", is_tied=False):
    torch.manual_seed(0)
    if kind == "gpt2":
        config = transformers.GPT2Config(vocab_size=20, n_embd=16, n_layer=2, n_head=2, n_positions=8)
    else:
        sizes = {"hidden_size": 16, "intermediate_size": 40, "num_hidden_layers": 2, "num_attention_heads": 2}
        config = transformers.LlamaConfig(vocab_size=20, tie_word_embeddings=is_tied, attention_bias=True, **sizes)
    model = AutoModelForCausalLM.from_config(config)
    model.save_pretrained("base")
    return model


def save_adapter(model, folder="adapter", **settings):
    with warnings.catch_warnings(action="ignore"):
        tuned = peft.get_peft_model(copy.deepcopy(model), peft.LoraConfig(**{"r": 3, "lora_alpha": 5} | settings))
        for parameter in tuned.parameters():
            if parameter.requires_grad:
                parameter.data += 0.05 * torch.randn_like(parameter)
        tuned.save_pretrained(folder)
    return tuned.eval()


def logits(model):
    with torch.no_grad():
        return model.eval()(TOKENS).logits


def loaded(folder, kind=AutoModelForCausalLM, **options):
    model, found = kind.from_pretrained(folder, output_loading_info=True, **options)
    assert not any(found.values()), found
    return model


def edit_json(path, **changes):
    Path(path).write_text(json.dumps(json.loads(Path(path).read_text()) | changes))


def refusal(*flags, base="base"):
    message = tensorctl("convert", base, "out/", *flags, status=2).stderr
    assert not Path("out").exists()
    return message


ENDS = ["embed_tokens", "lm_head"]
CASES = {
    "all linear": ({}, {"target_modules": "all-linear"}),
    "rslora": ({}, {"use_rslora": True}),
    "patterns": (
        {},
        {"rank_pattern": {"v_proj": 5}, "alpha_pattern": {r"layers\.1.*q_proj": 1, "q_proj": 7, "proj": 99}},
    ),
    "dora": ({}, {"use_dora": True, "target_modules": ["q_proj", "down_proj", "embed_tokens"]}),
    "both ends": ({}, {"target_modules": ENDS}),
    "bias of B": ({}, {"lora_bias": True}),
    "all biases": ({}, {"bias": "all"}),
    "saved modules": ({}, {"modules_to_save": ["norm", "lm_head"]}),
    "tokens": ({}, {"trainable_token_indices": [7, 2, 19]}),
    "tokens by module": ({}, {"trainable_token_indices": {"embed_tokens": [5, 1]}}),
    "tied tokens": ({"is_tied": True}, {"trainable_token_indices": [7, 2]}),
    "tied and kept so": ({"is_tied": True}, {"target_modules": ENDS, "ensure_weight_tying": True}),
    "tied, both saved": ({"is_tied": True}, {"modules_to_save": ENDS}),
    "tied, head saved": ({"is_tied": True}, {"modules_to_save": ["lm_head"]}),
    "tied, embedding saved": ({"is_tied": True}, {"modules_to_save": ["embed_tokens"]}),
    "tied, saved as one": ({"is_tied": True}, {"modules_to_save": ["embed_tokens"], "ensure_weight_tying": True}),
    "gpt2": ({"kind": "gpt2"}, {"target_modules": ["c_attn", "c_proj"]}),
    "gpt2 dora": ({"kind": "gpt2"}, {"target_modules": ["c_attn", "c_proj"], "use_dora": True}),
}


@pytest.mark.parametrize("case", CASES)
def test_the_merge_is_the_model_that_was_trained(case):
    base, settings = CASES[case]
    model = save_base(**base)
    tuned = save_adapter(model, **settings)
    tensorctl("convert", "base", "out/", "--lora", "adapter", "--strict", "--check")
    assert not torch.allclose(logits(model), logits(tuned), atol=1e-4)
    torch.testing.assert_close(logits(loaded("out")), logits(tuned), atol=2e-6, rtol=1e-5)


@pytest.mark.parametrize("is_stored_twice", [False, True])
def test_one_end_of_a_tied_pair_merges_as_in_peft_with_a_warning(is_stored_twice):
    model = save_base(is_tied=True)
    if is_stored_twice:
        Path("base/model.safetensors").unlink()
        torch.save(model.state_dict(), "base/pytorch_model.bin")
    tuned = save_adapter(model, target_modules=["lm_head"])
    assert "tied" in refusal("--lora", "adapter", "--strict")
    tensorctl("convert", "base", "out.pt", "--lora", "adapter")
    with warnings.catch_warnings(action="ignore"):
        expected = tuned.merge_and_unload().lm_head.weight
    merged = torch.load("out.pt")
    torch.testing.assert_close(merged["model.embed_tokens.weight"], expected)
    assert ("lm_head.weight" in merged) == is_stored_twice
    assert not is_stored_twice or merged["lm_head.weight"].is_set_to(merged["model.embed_tokens.weight"])


@pytest.mark.parametrize("is_tied", [False, True])
def test_a_resized_vocabulary_brings_its_size_and_tokenizer(is_tied):
    model = save_base(is_tied=is_tied)
    model.resize_token_embeddings(23, mean_resizing=False)
    tuned = save_adapter(model)
    with warnings.catch_warnings(action="ignore"):
        tuned.save_pretrained("adapter", save_embedding_layers=True)
    for folder in ("base", "adapter"):
        for name in ("tokenizer.json", "tokenizer_config.json"):
            Path(folder, name).write_text(json.dumps({"of": folder}))
    tensorctl("convert", "base", "out/", "--lora", "adapter")
    merged = loaded("out")
    assert (merged.config.vocab_size, merged.config.tie_word_embeddings) == (23, is_tied)
    torch.testing.assert_close(logits(merged), logits(tuned))
    assert "adapter" in Path("out/tokenizer.json").read_text()
    assert not Path("out/adapter_config.json").exists()


def test_a_new_head_gets_its_labels():
    save_base()
    kind = transformers.AutoModelForSequenceClassification
    tuned = save_adapter(kind.from_pretrained("base", num_labels=5), task_type="SEQ_CLS")
    done = tensorctl("convert", "base", "out/", "--lora", "adapter", "--exclude", "lm_head.*")
    assert "architectures" in done.stderr
    torch.testing.assert_close(logits(loaded("out", kind)), logits(tuned))


@pytest.mark.parametrize("use_dora", [False, True])
def test_convolutions_and_a_matrix_of_many_pieces(use_dora):
    torch.manual_seed(0)
    layers = {
        "wide": torch.nn.Linear(777, 701),
        "table": torch.nn.Embedding(1500, 210),
        "conv": torch.nn.Conv2d(5, 6, 3),
    }
    model = torch.nn.ModuleDict(layers)
    save_file(model.state_dict(), "base.safetensors")
    expected = save_adapter(model, target_modules=list(layers), use_dora=use_dora).merge_and_unload().state_dict()
    tensorctl("convert", "base.safetensors", "out.safetensors", "--lora", "adapter")
    torch.testing.assert_close(load_file("out.safetensors"), dict(expected), atol=1e-6, rtol=2e-6)


def test_strengths_add_up_and_round_once():
    model = save_base().bfloat16()
    model.save_pretrained("base")
    for name in ("a", "b"):
        save_adapter(model, name)
    name = "model.layers.1.self_attn.q_proj"
    a, b = (load_file(f"{each}/adapter_model.safetensors") for each in "ab")
    update = [
        5 / 3 * each[f"base_model.model.{name}.lora_B.weight"] @ each[f"base_model.model.{name}.lora_A.weight"]
        for each in (a, b)
    ]
    flags = ("--lora", "a", "--lora", "b/adapter_model.safetensors", "--lora-strength", "0.5,-2")
    tensorctl("convert", "base", "exact/", *flags, "--cast", "f32")
    exact = load_file("exact/model.safetensors")[f"{name}.weight"]
    torch.testing.assert_close(
        exact, model.state_dict()[f"{name}.weight"] + 0.5 * update[0] - 2 * update[1], atol=1e-7, rtol=1e-6
    )
    tensorctl("convert", "base", "rounded/", *flags)
    assert load_file("rounded/model.safetensors")[f"{name}.weight"].equal(exact.bfloat16())
    package.convert("base", "python/", lora={"a": 0.5, "b": -2})
    assert hashes("python") == hashes("rounded")
    assert "2 adapters" in refusal("--lora", "a", "--lora", "b", "--lora-strength", "1")
    assert "finite" in refusal("--lora", "a", "--lora-strength", "inf")


def test_the_strength_of_dora_leads_from_the_base_to_the_merge():
    save_adapter(save_base(), use_dora=True)
    for strength in (0, 0.25, 1):
        package.convert("base", f"{strength}/", lora=[("adapter", strength)])
    assert hashes("0") == hashes("base")
    tensorctl("average", "0", "1", "--weights", "3,1", "--output", "blend/")
    tensorctl("diff", "0.25", "blend", "--atol", "1e-7")


def test_a_fine_tune_is_stored_as_a_delta():
    save_adapter(save_base())
    package.convert("base", "whole/", lora="adapter")
    assert report("convert", "base", "tuned.tckpt", "--lora", "adapter", "--base", "base")["base"]
    tensorctl("diff", "whole", "tuned.tckpt")
    changed = {each["name"].split(".")[-2] for each in report("diff", "base", "tuned.tckpt", status=1)["tensors"]}
    assert changed == {"q_proj", "v_proj"}


def test_a_quantized_base_is_dequantized_and_rounded_once():
    torch.manual_seed(0)
    model = SCHEMES["gptq"](32, 64)
    model.save("base")
    layers = torch.nn.ModuleDict({"proj": torch.nn.Linear(64, 32, bias=False)})
    layers.proj.weight.data = model.weight.contiguous()
    expected = save_adapter(layers, target_modules=["proj"]).merge_and_unload().proj.weight
    tensorctl("convert", "base", "exact/", "--lora", "adapter", "--cast", "f32")
    tensorctl("convert", "base", "out/", "--lora", "adapter")
    exact = load_file("exact/model.safetensors")["proj.weight"]
    torch.testing.assert_close(exact, expected, atol=1e-7, rtol=1e-6)
    assert load_file("out/model.safetensors")["proj.weight"].equal(exact.bfloat16())
    assert json.loads(Path("out/config.json").read_text()) == {"dtype": "bfloat16"}


def test_bad_adapters_are_refused_by_name():
    save_adapter(save_base(), "good")
    stem = "base_model.model.model.layers.0.self_attn.q_proj."
    for settings, tensors, cause in (
        ({"peft_type": "LOHA"}, {}, "LOHA"),
        ({"init_lora_weights": "pissa_niter_4"}, {}, "pissa"),
        ({"init_lora_weights": "olora"}, {}, "olora"),
        ({"layer_replication": [[0, 2]]}, {}, "layer_replication"),
        ({"target_parameters": ["experts.up"]}, {}, "target_parameters"),
        ({"r": 4}, {}, "rank 3"),
        ({"lora_alpha": "big"}, {}, "lora_alpha"),
        ({"alpha_pattern": {"(": 1}}, {}, "pattern"),
        ({"use_dora": True}, {}, "lora_magnitude_vector"),
        ({}, {"lora_B.weight": None}, "q_proj"),
        ({}, {"lora_B.weight": torch.ones(16, 4)}, "share no rank"),
        ({}, {"lora_A.weight": torch.ones(3, 32)}, "another model"),
        ({}, {"lora_A.weight": torch.ones(3, 16).int()}, "i32"),
        ({}, {"lora_E": torch.ones(3, 1)}, "lora_E"),
        ({}, {"lora_magnitude_vector": torch.ones(3)}, "lora_magnitude_vector"),
        ({}, {"lora_B.bias": torch.ones(3)}, "q_proj.bias"),
        ({}, {"base_layer.weight": torch.ones(17, 16)}, "[17, 16]"),
        ({}, {"x.lora_A.weight": torch.ones(3, 4), "x.lora_B.weight": torch.ones(4, 3)}, "q_proj.x"),
        ({"trainable_token_indices": [16]}, {"token_adapter.trainable_tokens_delta": torch.ones(1, 16)}, "token 16"),
    ):
        shutil.copytree("good", "bad", dirs_exist_ok=True)
        edit_json("bad/adapter_config.json", **settings)
        changed = load_file("good/adapter_model.safetensors") | {stem + name: each for name, each in tensors.items()}
        save_file({name: each for name, each in changed.items() if each is not None}, "bad/adapter_model.safetensors")
        assert cause in refusal("--lora", "bad")
    Path("good/adapter_config.json").unlink()
    assert "adapter_config.json" in refusal("--lora", "good")
    assert "no factor" in refusal("--lora", "base")
    assert "nowhere" in refusal("--lora", "nowhere")


def test_single_files():
    torch.manual_seed(0)
    base = {
        "model.diffusion_model.block_0.to_q.weight": torch.randn(6, 4),
        "model.diffusion_model.conv.weight": torch.randn(6, 4, 1, 1),
    }
    save_file(base, "base.safetensors")
    down, up = torch.randn(2, 4), torch.randn(6, 2)

    def pair(module, names=("lora_down", "lora_up")):
        return {f"{module}.{names[0]}.weight": down.clone(), f"{module}.{names[1]}.weight": up.clone()}

    def merge(tensors, metadata=None, status=0):
        save_file(tensors, "lora.safetensors", metadata)
        return tensorctl(
            "convert", "base.safetensors", "out.safetensors", "--force", "--lora", "lora.safetensors", status=status
        ).stderr

    def assert_scales(*scales):
        expected = {
            name: weight + scale * (up @ down).reshape(weight.shape)
            for (name, weight), scale in zip(base.items(), scales, strict=True)
        }
        torch.testing.assert_close(load_file("out.safetensors"), expected)

    kohya = pair("lora_unet_block_0_to_q") | pair("lora_unet_conv") | {"lora_unet_conv.alpha": torch.tensor(8)}
    assert "lora_te_" in merge(kohya | pair("lora_te_encoder_q"))
    assert_scales(1, 4)
    config = {"transformer.r": 2, "transformer.lora_alpha": 6}
    merge(pair("transformer.block_0.to_q", ("lora_A", "lora_B")), {"lora_adapter_metadata": json.dumps(config)})
    assert_scales(3, 0)
    assert "lora_unet_other" in merge(kohya | pair("lora_unet_other"), status=2)
    assert "lora_unet_other" in merge(pair("lora_unet_other"), status=2)
    assert "hada_w1_a" in merge(kohya | {"lora_unet_conv.hada_w1_a": torch.ones(2)}, status=2)
    save_file(base | {"model.diffusion_model.block.0.to_q.weight": torch.randn(6, 4)}, "base.safetensors")
    assert "more than one" in merge(kohya, status=2)


def test_a_kohya_file_reaches_the_components_of_a_pipeline():
    adapter = {}
    for component, prefix in (("unet", "lora_unet"), ("text_encoder", "lora_te"), ("vae", None)):
        Path("pipeline", component).mkdir(parents=True)
        Path("pipeline", component, "config.json").write_text("{}")
        save_file({"a.b.weight": torch.zeros(2, 2)}, f"pipeline/{component}/model.safetensors")
        if prefix:
            adapter |= {
                f"{prefix}_a_b.lora_down.weight": torch.ones(1, 2),
                f"{prefix}_a_b.lora_up.weight": torch.full((2, 1), float(len(component))),
            }
    save_file(adapter, "lora.safetensors")
    tensorctl("convert", "pipeline", "out/", "--lora", "lora.safetensors", "--strict")
    found = [load_file(f"out/{name}/model.safetensors")["a.b.weight"][0, 0] for name in ("unet", "text_encoder", "vae")]
    assert found == [4, 12, 0]


@pytest.mark.large
def test_smollm2_with_a_trained_adapter_has_pefts_logits():
    base = download_model("HuggingFaceTB/SmolLM2-135M-Instruct")
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_pretrained(base, dtype=torch.float32)
    before = logits(model)
    tuned = peft.get_peft_model(model, peft.LoraConfig(r=16, lora_alpha=32, target_modules="all-linear"))
    optimizer = torch.optim.AdamW([each for each in tuned.parameters() if each.requires_grad], lr=3e-4)
    for _ in range(3):
        optimizer.zero_grad()
        tuned(TOKENS, labels=TOKENS).loss.backward()
        optimizer.step()
    tuned.save_pretrained("adapter")
    assert (logits(tuned) - before).abs().max() > 1

    tensorctl("convert", base, "exact/", "--lora", "adapter", "--cast", "f32")
    torch.testing.assert_close(logits(loaded("exact")), logits(tuned), atol=1e-3, rtol=0)
    tensorctl("convert", base, "ours/", "--lora", "adapter")
    peft.PeftModel.from_pretrained(
        AutoModelForCausalLM.from_pretrained(base), "adapter"
    ).merge_and_unload().save_pretrained("theirs")
    # Sums in another order move a few values to the neighbouring bf16.
    tensorctl("diff", "ours", "theirs", "--rtol", 2**-7, "--atol", 1e-8)
    differences = report("diff", "ours", "theirs", "--allow", "changed")
    assert differences["mismatched_elements"] < differences["compared_elements"] / 10_000
