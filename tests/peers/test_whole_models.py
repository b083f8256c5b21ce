"""Model folders from the real libraries, through every command and back into those libraries."""

import json
import logging
import random
import shutil
import warnings
from contextlib import contextmanager
from pathlib import Path

import diffusers
import pytest
import sentence_transformers
import tensorctl as tc
import torch
import transformers
from helpers import report, tensorctl
from sentence_transformers.sentence_transformer.modules import Dense, Pooling, Transformer

TOKENS = torch.tensor([[1, 5, 9, 2, 7, 3]])
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "cat", "sat"]


def small_gpt2():
    config = transformers.GPT2Config(vocab_size=32, n_embd=16, n_layer=2, n_head=2, n_positions=16)
    config.bos_token_id = config.eos_token_id = 0
    return transformers.GPT2LMHeadModel(config).eval()


def train(output, resume=None):
    torch.manual_seed(0)
    data = [{"input_ids": row, "labels": row} for row in torch.randint(32, (16, 8))]
    arguments = transformers.TrainingArguments(
        output, max_steps=4, save_steps=2, logging_steps=1, per_device_train_batch_size=2, learning_rate=1e-2,
        report_to=[], use_cpu=True, disable_tqdm=True,
    )  # fmt: skip
    trainer = transformers.Trainer(small_gpt2(), arguments, train_dataset=data)
    trainer.train(resume_from_checkpoint=resume)
    return [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]


def save_sentence_model(folder):
    config = transformers.BertConfig(
        vocab_size=8, hidden_size=8, num_hidden_layers=1, num_attention_heads=1, intermediate_size=8
    )
    transformers.BertModel(config).save_pretrained(folder / "bert")
    transformers.BertTokenizer(vocab={word: index for index, word in enumerate(WORDS)}).save_pretrained(folder / "bert")
    modules = [Transformer(str(folder / "bert")), Pooling(8), Dense(8, 4)]
    sentence_transformers.SentenceTransformer(modules=modules).save(str(folder / "sentence"), create_model_card=False)


def save_pipeline(folder):
    sizes = {"block_out_channels": (8,), "norm_num_groups": 4, "layers_per_block": 1}
    blocks = {"down_block_types": ("DownBlock2D",), "up_block_types": ("UpBlock2D",)}
    unet = diffusers.UNet2DModel(sample_size=4, **sizes, **blocks)
    pipeline = diffusers.LDMPipeline(diffusers.VQModel(**sizes), unet, diffusers.DDIMScheduler())
    pipeline.save_pretrained(folder / "pipeline")
    pipeline.to(torch.float16).save_pretrained(folder / "with_variants", variant="fp16")
    shutil.copytree(folder / "pipeline", folder / "with_variants", dirs_exist_ok=True)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    torch.manual_seed(0)
    small_gpt2().save_pretrained(folder / "gpt2", max_shard_size="12KB")
    save_sentence_model(folder)
    save_pipeline(folder)
    (folder / "losses.json").write_text(json.dumps(train(folder / "run")))
    shutil.copytree(folder / "run/checkpoint-2", folder / "trainer")
    return folder


@contextmanager
def no_warnings():
    records = []
    handler = logging.Handler(logging.WARNING)
    handler.emit = records.append
    loggers = [logging.getLogger(name) for name in ("transformers", "diffusers", "sentence_transformers")]
    for logger in loggers:
        logger.addHandler(handler)
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        yield
    for logger in loggers:
        logger.removeHandler(handler)
    # That one is about the dtype that was asked for, and not about the files.
    assert [record.getMessage() for record in records if "may be significantly slower" not in record.getMessage()] == []


def roles(folder):
    return {part["name"]: part["role"] for part in report("inspect", folder)["parts"] if part["role"] != "companion"}


def loss_kinds(*arguments):
    return [loss["kind"] for loss in report("convert", *arguments)["losses"]]


def test_a_cast_model_loads_in_its_new_dtype(models):
    assert report("convert", models / "gpt2", "deep/out/", "--cast", "torch.bfloat16", "--strict", "--check")["checked"]
    with no_warnings():
        ours = transformers.AutoModelForCausalLM.from_pretrained("deep/out")
    theirs = transformers.AutoModelForCausalLM.from_pretrained(models / "gpt2", dtype=torch.bfloat16)
    assert ours.dtype == torch.bfloat16
    assert torch.equal(ours(TOKENS).logits, theirs(TOKENS).logits)
    before, after = (json.loads((Path(folder) / "config.json").read_text()) for folder in (models / "gpt2", "deep/out"))
    assert list(after.items()) == list((before | {"dtype": "bfloat16"}).items())
    assert report("inspect", "deep/out")["config"] == {
        "architecture": "GPT2LMHeadModel",
        "layers": 2,
        "dtype": "bfloat16",
    }


def test_a_sentence_model_keeps_its_dense_layer(models):
    source = models / "sentence"
    assert roles(source) == {"model.safetensors": "main", "2_Dense": "component"}
    assert report("convert", source, "out/", "--cast", "bf16", "--strict", "--check")["components"] == ["2_Dense"]
    with no_warnings():
        ours = sentence_transformers.SentenceTransformer("out")
    theirs = sentence_transformers.SentenceTransformer(str(source)).to(torch.bfloat16)
    assert {parameter.dtype for parameter in ours.parameters()} == {torch.bfloat16}
    assert (ours.encode(["a cat sat"]) == theirs.encode(["a cat sat"])).all()
    assert tc.load("out", part="2_Dense")["linear.weight"].dtype == torch.bfloat16

    assert loss_kinds(source, "one.safetensors") == ["files"]
    removed = report("diff", source, "one.safetensors", status=1)["tensors"]
    assert sorted(tensor["name"] for tensor in removed) == ["2_Dense.linear.bias", "2_Dense.linear.weight"]


def test_the_mean_of_folders_covers_their_components(models):
    shutil.copytree(models / "sentence", "tripled")
    dense = tc.load("tripled/2_Dense")
    tc.save({name: 3 * value for name, value in dense.items()}, "tripled/2_Dense/model.safetensors")
    tensorctl("diff", models / "sentence", "tripled", status=1)
    tensorctl("average", models / "sentence", "tripled", "--output", "mean/", "--strict", "--check")
    assert torch.allclose(tc.load("mean/2_Dense")["linear.weight"], 2 * dense["linear.weight"])


def picture(folder, **options):
    pipeline = diffusers.DiffusionPipeline.from_pretrained(folder, **options)
    pipeline.set_progress_bar_config(disable=True)
    return pipeline(num_inference_steps=2, generator=torch.manual_seed(0), output_type="np").images


def test_a_pipeline_is_its_components(models):
    source = models / "pipeline"
    assert roles(source) == {"unet": "component", "vqvae": "component"}
    assert "unet.conv_in.weight" in tc.open(source)
    tensorctl("convert", source, "out/", "--cast", "f16", "--keep-precision", "vqvae.*", "--strict", "--check")
    dtypes = {part.name: list(part.dtypes) for part in tc.open("out").parts if part.format}
    assert dtypes == {"unet": ["f16"], "vqvae": ["f32"]}

    tensorctl("convert", source, "out/", "--cast", "f16", "--force", "--shard-size", "20kB")
    with no_warnings():
        ours = picture("out")
    assert (ours == picture(models / "with_variants", variant="fp16")).all()

    tensorctl("convert", source, "unet/", "--select", "unet", "--strict")
    with no_warnings():
        unet = diffusers.UNet2DModel.from_pretrained("unet")
    assert torch.equal(unet.conv_in.weight, tc.load(source)["unet.conv_in.weight"])


def test_a_variant_can_be_chosen(models):
    source = models / "with_variants"
    assert roles(source)["unet/diffusion_pytorch_model.fp16.safetensors"] == "alternative"
    assert loss_kinds(source, "half/", "--variant", "fp16") == []
    assert list(report("inspect", "half")["dtypes"]) == ["f16"]
    assert set(roles("half").values()) == {"component"}
    assert tc.load(source, part="unet", variant="fp16")["conv_in.weight"].dtype == torch.float16
    assert "variant" in tensorctl("inspect", source, "--variant", "ema", status=2).stderr


def test_a_trainer_resumes_from_a_converted_checkpoint(models):
    source = models / "trainer"
    assert loss_kinds(source, "served/") == ["files"]
    assert "optimizer.pt" in tensorctl("convert", source, "strict/", "--strict", status=2).stderr
    assert not Path("strict").exists()
    assert report("diff", source, "served")["not_compared"] == ["optimizer.pt", "rng_state.pth", "scheduler.pt"]

    tensorctl("convert", source, "resumed/", "--keep-training-state", "--shard-size", "12kB", "--strict", "--check")
    assert train("run", "resumed") == json.loads((models / "losses.json").read_text())

    Path("resumed/optimizer.pt").write_bytes((source / "optimizer.pt").read_bytes()[:-100])
    assert "optimizer.pt" in tensorctl("verify", "resumed", status=1).stdout


def test_a_folder_of_checkpoints_is_verified_whole(models):
    shutil.copytree(models / "run", "run")
    assert "checkpoint-2" in tensorctl("inspect", "run", status=2).stderr
    tensorctl("verify", "run")
    Path("run/checkpoint-4/scheduler.pt").write_bytes(b"PK\3\4 cut")
    assert "checkpoint-4/scheduler.pt" in tensorctl("verify", "run", status=1).stdout


def test_a_hub_cache_snapshot_is_a_folder_like_any_other(models):
    snapshot = Path("cache/snapshots/abc")
    Path("cache/blobs").mkdir(parents=True)
    for number, file in enumerate(path for path in (models / "sentence").rglob("*") if path.is_file()):
        link = snapshot / file.relative_to(models / "sentence")
        link.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, f"cache/blobs/{number}")
        link.symlink_to(Path(f"cache/blobs/{number}").absolute().relative_to(link.parent.absolute(), walk_up=True))
    shutil.move(snapshot / "2_Dense", "cache/snapshots/abc/.dense")
    (snapshot / "2_Dense").symlink_to(".dense")
    tensorctl("convert", snapshot, "out/", "--strict", "--check")
    assert not any(path.is_symlink() for path in Path("out").rglob("*"))
    assert report("diff", "out", models / "sentence")["files"] == []


def test_a_training_checkpoint_becomes_a_folder_like_its_base(models):
    tuned = small_gpt2()
    torch.save({"state_dict": {f"net.{name}": value for name, value in tuned.state_dict().items()}}, "last.ckpt")
    command = ["convert", "last.ckpt", "out/", "--select", "state_dict", "--like", models / "gpt2", "--cast", "bf16"]
    assert r"--rename '^net\.=' lines them up" in tensorctl(*command, status=2).stderr
    assert not Path("out").exists()

    tensorctl(*command, "--rename", r"^net\. = ", "--strict", "--check")
    assert "lm_head.weight" not in tc.open("out")
    with no_warnings():
        ours = transformers.AutoModelForCausalLM.from_pretrained("out")
    assert torch.equal(ours(TOKENS).logits, tuned.to(torch.bfloat16)(TOKENS).logits)

    tuned.resize_token_embeddings(40, mean_resizing=False)
    torch.save(tuned.state_dict(), "wider.pt")
    assert "[40, 16]" in tensorctl("convert", "wider.pt", "wider/", "--like", models / "gpt2", status=2).stderr


def test_fewer_layers_need_a_config_that_says_so(models):
    command = ["convert", models / "gpt2", "out/", "--exclude", "*.h.1.*", "--force"]
    assert "n_layer = 2" in report(*command)["warnings"][0]
    assert report(*command, "--set-config", "n_layer = 1")["warnings"] == []
    with no_warnings():
        assert len(transformers.AutoModelForCausalLM.from_pretrained("out").transformer.h) == 1
    assert report("diff", models / "gpt2", "out", status=1)["files"] == ["config.json: changed n_layer: 2 -> 1"]


def test_a_config_may_name_the_weights(models):
    small_gpt2().save_pretrained("in")
    tensorctl("convert", models / "gpt2", "in/model.tuned.safetensors")
    config = json.loads(Path("in/config.json").read_text()) | {"transformers_weights": "model.tuned.safetensors"}
    Path("in/config.json").write_text(json.dumps(config))
    expected = transformers.AutoModelForCausalLM.from_pretrained(models / "gpt2")(TOKENS).logits
    for output, *flags in (["whole/"], ["sharded/", "--shard-size", "12kB"]):
        tensorctl("convert", "in", output, *flags)
        assert torch.equal(transformers.AutoModelForCausalLM.from_pretrained(output)(TOKENS).logits, expected)


def spoil(path, chance):
    content = bytearray(path.read_bytes())
    how = chance.choice(["remove", "cut", "flip", "append"])
    if how == "remove":
        return path.unlink()
    if how == "flip":
        # In weights it is the values that count, and the last bytes are values.
        content[-1 - chance.randrange(8 if path.suffix == ".safetensors" else len(content))] ^= 1 << chance.randrange(8)
    # An index is judged by what it says, so white space is no change there.
    tail = b"x" if ".index." in path.name else b"\n"
    path.write_bytes({"cut": content[: chance.randrange(len(content) - 1)], "append": content + tail}.get(how, content))
    return None


@pytest.mark.parametrize("name", ["gpt2", "sentence", "pipeline", "trainer"])
def test_hashes_notice_a_change_to_any_file(models, name):
    Path("hashes.json").write_text(tensorctl("inspect", models / name, "--json", "--hash").stdout)
    assert tc.verify(models / name, against="hashes.json").status == "ok"
    tensorctl("convert", models / name, "converted/", "--to", "tckpt", "--keep-training-state")
    assert tc.verify("converted", against="hashes.json").status == "ok"

    chance = random.Random(name)
    for attempt in range(40):
        copy = Path(shutil.copytree(models / name, f"copy{attempt}"))
        file = chance.choice(sorted(path for path in copy.rglob("*") if path.is_file()))
        spoil(file, chance)
        assert not tc.verify(copy, against="hashes.json").ok, file


def test_a_dense_module_is_never_put_into_shards(models):
    tensorctl("convert", models / "sentence", "shards/", "--shard-size", 100)
    assert Path("shards/model.safetensors.index.json").exists()
    assert [path.name for path in Path("shards").glob("*Dense/model*")] == ["model.safetensors"]


def test_leaving_out_a_whole_component_warns(models):
    done = tensorctl("convert", models / "pipeline", "p/", "--exclude", "unet.*")
    assert 'no tensor of "unet" is left' in done.stderr
