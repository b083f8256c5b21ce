"""Saves with torch.export, PaddlePaddle and joblib, packs tars, and expects what each framework loads."""

import io
import shutil
import tarfile
from pathlib import Path

import joblib
import numpy as np
import torch
from expectation import expect, start

arguments = start()
random = np.random.default_rng(arguments.seed)
torch.manual_seed(arguments.seed)
WIDTH = 3 if arguments.fixtures else int(random.integers(300, 700))


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = torch.nn.Embedding(5, WIDTH)
        self.head = torch.nn.Linear(WIDTH, 5, bias=False)
        self.head.weight = self.embed.weight
        self.turned = torch.nn.Parameter(torch.randn(WIDTH, WIDTH).t())
        self.register_buffer("scratch", torch.randn(WIDTH), persistent=False)

    def forward(self, ids):
        return self.head(self.embed(ids) @ self.turned + self.scratch).softmax(-1)


def save_export():
    exported = torch.export.export(Model().bfloat16(), (torch.tensor([1, 2]),))
    for node in exported.graph.nodes:
        node.meta.pop("stack_trace", None)
    torch.export.save(exported, "model.pt2")
    program = torch.export.load("model.pt2")
    expect("model.pt2", program.state_dict | program.constants)


def save_nemo(name, mode, layout):
    """NeMo packs these members with tarfile."""
    state, weights = Model().state_dict(), io.BytesIO()
    torch.save(state, weights)
    members = {"model_config.yaml": b"width: 3\n", f"{'0' * 120}_tokenizer.model": b"\0\1"}
    with tarfile.open(name, mode, format=layout) as archive:
        for member, content in (members | {"model_weights.ckpt": weights.getvalue()}).items():
            header = tarfile.TarInfo(f"./{member}")
            header.size = len(content)
            archive.addfile(header, io.BytesIO(content))
    expect(name, state)


def save_packed_folder():
    import torch.distributed.checkpoint as dcp

    state = Model().state_dict()
    dcp.save(state, checkpoint_id="unpacked/model_weights")
    Path("unpacked/model_config.yaml").write_text("width: 3\n")
    with tarfile.open("folder.tar", "w") as archive:
        archive.add("unpacked", ".")
    shutil.rmtree("unpacked")
    expect("folder.tar", state)


def save_joblib(name, **options):
    arrays = {"coef": random.normal(size=(WIDTH, WIDTH)), "columns": np.asfortranarray(random.normal(size=(2, WIDTH)))}
    joblib.dump({"labels": np.array(["a", None], object), **arrays, "n_iter": 12}, name, **options)
    expect(name, {key: value for key, value in joblib.load(name).items() if key in arrays})


def save_paddle():
    import ml_dtypes
    import paddle

    paddle.seed(arguments.seed)
    state = paddle.nn.Linear(WIDTH, WIDTH).state_dict()
    state["half"] = state["weight"].astype("bfloat16")
    for name, saved in {"model.pdparams": state, "nested.pdparams": {"model": state, "epoch": 2}}.items():
        paddle.save(saved, name)
        loaded = paddle.load(name)
        prefix, loaded = ("model.", loaded["model"]) if "model" in loaded else ("", loaded)
        arrays = {prefix + key: value.numpy() for key, value in loaded.items()}
        expect(name, arrays | {prefix + "half": arrays[prefix + "half"].view(ml_dtypes.bfloat16)})


save_export()
save_nemo("plain.nemo", "w", tarfile.PAX_FORMAT)
save_nemo("gzip.nemo", "w:gz", tarfile.GNU_FORMAT)
save_joblib("plain.joblib")
save_joblib("zlib.joblib", compress=3)
if not arguments.fixtures:
    save_packed_folder()
    save_joblib("gzip.pkl", compress=("gzip", 1))
save_paddle()
