"""Quantized weights as the weights that they stand for."""

import json
import random
import shutil
import subprocess
from pathlib import Path

import pytest
import tensorctl as package
import torch
from helpers import BIN, assert_same_tensors, download_model, hashes, peak_mib, report, tensorctl
from quantized_models import SCHEMES, bytes_of
from safetensors.torch import load_file, save_file

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"


def make(scheme, rows=32, columns=64):
    torch.manual_seed(0)
    return SCHEMES[scheme](rows, columns)


def refusal(source="quantized"):
    message = tensorctl("convert", source, "out/", "--dequantize", status=2).stderr
    assert not Path("out").exists()
    return message


@pytest.mark.parametrize("scheme", SCHEMES)
def test_each_scheme_gives_its_weights_bit_for_bit(scheme):
    # Pieces of 1 MiB end inside these rows, and blocks of 128 inside these sides.
    model = make(scheme, 672, 864)
    model.save()
    for dtype, flags in ((torch.bfloat16, ()), (torch.float32, ("--cast", "f32"))):
        tensorctl("convert", "quantized", "out/", "--dequantize", "--force", "--strict", *flags)
        expected = {model.name: model.weight.to(dtype), "norm.weight": torch.ones(8, dtype=dtype)}
        assert_same_tensors(load_file("out/model.safetensors"), expected)
        assert json.loads(Path("out/config.json").read_text()) == {"dtype": str(dtype).removeprefix("torch.")}

    summary = report("inspect", "quantized")["quantization"]
    assert summary["parameters"] == model.weight.numel() + 8
    stored = sum(part.nbytes for name, part in model.parts.items() if name != "input_scale")
    assert summary["groups"][0]["bits_per_weight"] == pytest.approx(8 * stored / model.weight.numel())


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_missing_or_misshapen_part_is_refused_by_name(scheme):
    for name in list(make(scheme).parts)[1:]:
        for is_missing in (True, False):
            is_optional = name in ("weight_format", "g_idx") and "reordered" not in scheme
            if name == "input_scale" or (is_missing and (is_optional or name == "comfy_quant")):
                continue
            model = make(scheme)
            part = model.parts.pop(name)
            if not is_missing:
                model.parts[name] = torch.stack([part.view(part.dtype)] * 3).flatten()
            model.save()
            assert name in refusal()
            assert name in report("inspect", "quantized")["quantization"]["problem"]
            shutil.rmtree("quantized")


@pytest.mark.parametrize(
    ("scheme", "settings", "cause"),
    [
        ("gptq", {"quant_method": "hqq"}, "hqq"),
        ("gptq", {"checkpoint_format": "marlin"}, "marlin"),
        ("gptq", {"pack_dtype": "int16"}, "int16"),
        ("gptq", {"bits": 5}, "bits"),
        ("gptq", {"bits": 8}, "bits"),
        ("gptq", {"bits": "four"}, "bits"),
        ("gptq", {"group_size": 0}, "group_size"),
        ("gptq", {"quant_method": "awq"}, "scales"),
        ("gptq", {"quant_method": "fp8"}, "fits no layer of fp8"),
        ("awq", {"version": "gemv"}, "gemv"),
        ("mlx", {"mode": "mxfp4"}, "mxfp4"),
        ("mlx", {"bits": 4}, "scales"),
        ("modelopt nvfp4", {"quant_algo": "W4A8_AWQ"}, "w4a8_awq"),
        ("fp8 blocks", {"weight_block_size": [0, 128]}, "weight_block_size"),
        ("fp8 blocks", {"weight_block_size": [16, 16]}, "weight_scale_inv"),
        ("compressed int4", {"format": "marlin-24"}, "marlin-24"),
        ("compressed int4", {"transform_config": {"config_groups": {}}}, "transform_config"),
        ("compressed int4", {"sparsity_config": {"format": "sparse-24-bitmask"}}, "sparse-24-bitmask"),
        ("compressed int4", {"config_groups": {}}, "config_groups"),
    ],
)
def test_unknown_settings_are_refused_by_name(scheme, settings, cause):
    model = make(scheme)
    model.config |= settings
    model.save()
    assert cause in refusal()
    tensorctl("convert", "quantized", "out/")
    assert hashes("out") == hashes("quantized")


def test_wrong_values_in_parts_are_refused():
    for scheme, name, value, cause in (
        ("gptq", "g_idx", torch.full((64,), 2, dtype=torch.int32), "group 2"),
        ("gptq", "g_idx", torch.full((64,), -1, dtype=torch.int32), "group -1"),
        ("compressed int4", "weight_shape", torch.tensor([32, 1 << 62]), "overflows"),
        ("comfyui", "comfy_quant", bytes_of({"format": "nvfp4"}), "nvfp4"),
        ("bitsandbytes 8", "weight_format", torch.tensor(2, dtype=torch.uint8), "weight_format"),
        ("awq", "weight", torch.ones(32, 64), "there too"),
    ):
        model = make(scheme)
        model.parts[name] = value
        model.save()
        assert cause in refusal()
        shutil.rmtree("quantized")


def test_random_damage_ends_in_a_result_or_an_error():
    choose = random.Random(0).choice
    for scheme in list(SCHEMES) * 6:
        model = make(scheme)
        name = choose(list(model.parts))
        shape = [choose([0, 1, 2, 3, side, side, 2 * side]) for side in (*model.parts[name].shape, 1)]
        dtype = choose([model.parts[name].dtype] * 4 + [torch.uint8, torch.int32, torch.float64, torch.bool])
        model.parts[name] = torch.ones(shape[: choose([-1, -1, -1, 0, 1, 9])]).to(dtype)
        model.save()
        done = subprocess.run(
            [BIN / "tensorctl", "inspect", "quantized", "--dequantize", "--hash"], capture_output=True, check=False
        )
        assert done.returncode in (0, 2), (scheme, name, shape, dtype)
        shutil.rmtree("quantized")


@pytest.mark.parametrize("scheme", ["gptq", "fp8 blocks", "mlx", "mxfp4", "compressed int4", "bitsandbytes 8"])
def test_a_scheme_is_never_guessed(scheme):
    make(scheme).save()
    assert "nothing says in which scheme" in refusal("quantized/model.safetensors")


def test_plain_weights_stay_and_bare_fp8_is_widened():
    tensors = {"a.weight": torch.randn(4, 4).to(torch.float8_e4m3fn), "a.bias": torch.randn(4).half()}
    tensors |= {"ids": torch.arange(4)[None], "key_norm.scale": torch.ones(4).half()}
    save_file(tensors, "bare.safetensors")
    assert_same_tensors(
        package.load("bare.safetensors", "torch", dequantize=True), tensors | {"a.weight": tensors["a.weight"].half()}
    )


def test_the_first_files_of_comfyui_need_a_scale_for_each_marked_layer():
    codes = torch.randn(4, 4).to(torch.float8_e4m3fn)
    tensors = {"model.scaled_fp8": codes[0, :0].clone(), "model.a.weight": codes, "vae.weight": codes.clone()}
    save_file(tensors, "lacking.safetensors")
    assert "model.a.scale_weight" in refusal("lacking.safetensors")
    save_file(tensors | {"model.a.scale_weight": torch.tensor(3.0)}, "whole.safetensors")
    expected = {"model.a.weight": 3 * codes.float(), "vae.weight": codes.float()}
    assert_same_tensors(package.load("whole.safetensors", "torch", dequantize=True), expected)


def test_every_command_takes_the_flag():
    model = make("gptq")
    model.save()
    Path("quantized/quantize_config.json").write_text(json.dumps(model.config))
    tensorctl("convert", "quantized", "plain/", "--dequantize", "--check")
    assert sorted(path.name for path in Path("plain").iterdir()) == ["config.json", "model.safetensors"]

    page = tensorctl("inspect", "quantized").stdout
    assert "gptq" in page
    assert "int4 in groups of 32" in page
    assert "2056 parameters" in page
    described = report("inspect", "quantized", "--dequantize", "--hash")
    assert described["fingerprint"] == report("inspect", "plain", "--hash")["fingerprint"]
    assert "quantization" not in described
    shown = report("show", "quantized", "proj.weight", "--dequantize", "--slice", "3,5:9")
    assert torch.tensor(shown["values"]).bfloat16().equal(model.weight[3, 5:9].bfloat16())
    assert "--dequantize" in tensorctl("diff", "plain", "quantized", status=1).stdout
    assert "--dequantize" not in tensorctl("diff", "quantized", "quantized").stdout
    tensorctl("diff", "plain", "quantized", "--dequantize")
    assert report("verify", "quantized", "--dequantize", "--finite")["files"][0]["tensors"] == 2
    tensorctl("average", "quantized", "plain", "--dequantize", "--output", "mean/")
    assert hashes("mean") == hashes("plain")
    assert "quantization_config" not in Path("mean/config.json").read_text()
    tensorctl("convert", "quantized", "one.pt", "--dequantize", "--include", "proj.*", "--rename", "proj=p")
    assert_same_tensors(torch.load("one.pt"), {"p.weight": model.weight.bfloat16()})
    tensorctl("convert", "quantized", "kept/", "--dequantize", "--cast", "f16", "--keep-precision", "proj.*")
    assert load_file("kept/model.safetensors")["proj.weight"].equal(model.weight)
    assert "quantize_config.json" in tensorctl("convert", "quantized", "quantized/", "--dequantize", "--force").stderr
    assert hashes("quantized") == hashes("plain")


def test_python_takes_it_too():
    model = make("awq")
    model.save()
    expected = model.weight.bfloat16()
    assert package.load("quantized", "torch", dequantize=True)["proj.weight"].equal(expected)
    with package.open("quantized", "torch", dequantize=True) as opened:
        assert opened.get_slice("proj.weight")[5:9, 3].equal(expected[5:9, 3])
    package.convert("quantized", "plain/", dequantize=True)
    (group,) = package.inspect("quantized").quantization.groups
    assert (group.scheme, group.codes, group.weights, group.bits_per_weight) == (
        "awq",
        "int4 in groups of 32",
        1,
        4.625,
    )
    assert package.inspect("quantized", dequantize=True).parameters == expected.numel() + 8
    assert package.diff("plain", "quantized").suggests_dequantizing
    assert package.diff("plain", "quantized", dequantize=True).equal
    assert package.show("quantized", "proj.weight", "0", dequantize=True).shape == (64,)
    assert package.verify("quantized", dequantize=True).tensors == 2
    package.average(["quantized", "plain"], "mean/", dequantize=True)
    assert hashes("mean") == hashes("plain")


def test_what_only_the_scales_make_wrong_is_found():
    model = make("fp8 rows")
    model.parts["weight_scale"][3] = 1e6
    model.save()
    message = tensorctl("convert", "quantized", "out/", "--dequantize", "--cast", "f16", status=2).stderr
    assert "overflow f16" in message
    assert not Path("out").exists()
    model.parts["weight_scale"][3] = 3e38
    model.save("huge")
    tensorctl("verify", "huge", "--finite")
    tensorctl("verify", "huge", "--finite", "--dequantize", status=1)
    del model.parts["weight_scale"]
    model.save("lacking")
    assert "weight_scale" in tensorctl("verify", "lacking", "--dequantize", status=1).stdout


def test_a_state_dict_keeps_its_tree():
    model = make("gptq")
    model.save()
    torch.save(load_file("quantized/model.safetensors"), "quantized/pytorch_model.bin")
    Path("quantized/model.safetensors").unlink()
    tensorctl("convert", "quantized", "plain.pt", "--dequantize")
    assert_same_tensors(
        torch.load("plain.pt"), {"proj.weight": model.weight.bfloat16(), "norm.weight": torch.ones(8).bfloat16()}
    )


@pytest.mark.parametrize("has_main", [False, True])
def test_each_component_has_its_own_scheme(has_main):
    make("mlx").save("model") if has_main else Path("model").mkdir()
    models = {"transformer": make("bitsandbytes 4"), "text_encoder": make("gptq")}
    for name, model in models.items():
        model.save(f"model/{name}")
    Path("model/text_encoder/quantize_config.json").write_text("{}")
    tensorctl("convert", "model", "out/", "--dequantize")
    for name, model in models.items():
        assert load_file(f"out/{name}/model.safetensors")["proj.weight"].equal(model.weight.bfloat16())
        assert json.loads(Path(f"out/{name}/config.json").read_text()) == {"dtype": "bfloat16"}
    assert not Path("out/text_encoder/quantize_config.json").exists()
    tensorctl("diff", "model", "out", "--dequantize")


@pytest.mark.parametrize("scheme", ["gptq", "awq", "mxfp4"])
def test_transposes_that_need_bands(scheme):
    model = make(scheme, *((1088, 1056) if scheme == "mxfp4" else (2080, 2112)))
    model.save()
    assert peak_mib("convert", "quantized", "out/", "--dequantize", "--quiet") < 100
    assert load_file("out/model.safetensors")[model.name].equal(model.weight.bfloat16())


def logits(model):
    with torch.no_grad():
        return model.eval()(torch.arange(100, 1700, 100)[None]).logits


@pytest.mark.large
@pytest.mark.parametrize("settings", [{"bnb_4bit_quant_type": "nf4", "bnb_4bit_use_double_quant": True}, {}])
def test_smollm2_from_bitsandbytes_has_its_logits(settings):
    pytest.importorskip("bitsandbytes", reason="see requirements-quantized.txt")
    from transformers import AutoModelForCausalLM, BitsAndBytesConfig

    config = BitsAndBytesConfig(load_in_4bit=True, **settings)
    source = download_model(SMOLLM2)
    AutoModelForCausalLM.from_pretrained(
        source, quantization_config=config, dtype=torch.bfloat16, device_map="cpu"
    ).save_pretrained("quantized")
    tensorctl("convert", "quantized", "plain/", "--dequantize")
    theirs = AutoModelForCausalLM.from_pretrained("quantized", device_map="cpu").dequantize()
    assert logits(AutoModelForCausalLM.from_pretrained("plain")).equal(logits(theirs))
    assert report("inspect", "quantized")["quantization"]["parameters"] == report("inspect", source)["parameters"]
    assert 0.01 < report("diff", source, "quantized", "--dequantize", status=1)["relative_l2"] < 0.2


@pytest.mark.large
@pytest.mark.parametrize(
    "weights",
    [
        {"num_bits": 4, "type": "int", "symmetric": False, "strategy": "group", "group_size": 64},
        {"num_bits": 8, "type": "float", "strategy": "channel"},
    ],
)
def test_smollm2_from_compressed_tensors_has_its_logits(weights):
    pytest.importorskip("compressed_tensors", reason="see requirements-quantized.txt")
    from compressed_tensors import ModelCompressor
    from compressed_tensors.quantization import QuantizationConfig, apply_quantization_config
    from compressed_tensors.quantization.utils import calculate_qparams
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained(download_model(SMOLLM2), dtype=torch.bfloat16)
    groups = {"group_0": {"targets": ["Linear"], "weights": weights}}
    apply_quantization_config(model, QuantizationConfig(config_groups=groups, ignore=["lm_head"]))
    for module in model.modules():
        if scheme := getattr(module, "quantization_scheme", None):
            values = module.weight.data.reshape(*module.weight_scale.shape, -1)
            scale, zero = calculate_qparams(values.amin(-1), values.amax(-1), scheme.weights)
            module.weight_scale.data.copy_(scale)
            module.weight_zero_point.data.copy_(zero)
    compressor = ModelCompressor.from_pretrained_model(model)
    compressor.compress_model(model)
    model.save_pretrained("quantized")
    compressor.update_config("quantized")

    assert report("inspect", "quantized")["quantization"]["groups"][0]["weights"] == 210
    tensorctl("convert", "quantized", "plain/", "--dequantize")
    assert logits(AutoModelForCausalLM.from_pretrained("plain")).equal(
        logits(AutoModelForCausalLM.from_pretrained("quantized"))
    )
