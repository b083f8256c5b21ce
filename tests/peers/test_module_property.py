"""Random real modules, pickled whole in old and new layouts, have the names and values of their state_dict().

TENSORCTL_MODULE_SEEDS sets how many are tried.
"""

import functools
import os
import pickle
import random
import zipfile
from pathlib import Path

import old_torch
import pytest
import torch
from helpers import assert_same_tensors, hash_of, report, tensorctl
from safetensors.torch import load_file
from torch import nn
from torch.nn.utils import parametrizations, parametrize, prune

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning", "ignore::DeprecationWarning")

SEEDS = int(os.environ.get("TENSORCTL_MODULE_SEEDS", "60"))


class Block(nn.Module):
    def observe(self, *arguments):
        pass


class Recorder:
    """A hook that holds on to a module and a tensor."""

    def __init__(self, module):
        self.module, self.last = module, torch.randn(2)

    def __call__(self, *arguments):
        pass


def ignore(*arguments):
    pass


def traced():
    inner = nn.Sequential(nn.Linear(2, 2), nn.Sequential(nn.ReLU(), nn.LayerNorm(2)))
    return torch.fx.symbolic_trace(inner)


def tied():
    pair = nn.ModuleDict({"embed": nn.Embedding(3, 2), "head": nn.Linear(2, 3, bias=False)})
    pair.head.weight = pair.embed.weight
    return pair


LAYERS = [
    lambda: nn.Linear(2, 3),
    lambda: nn.Linear(2, 3, bias=False).half(),
    lambda: nn.Conv2d(1, 2, 2).to(memory_format=torch.channels_last),
    lambda: nn.BatchNorm1d(2),
    lambda: nn.InstanceNorm1d(2),
    lambda: nn.LSTM(2, 3, num_layers=2, proj_size=1),
    lambda: nn.GRU(2, 2, bidirectional=True),
    lambda: nn.RNNCell(2, 2),
    lambda: nn.MultiheadAttention(2, 1),
    lambda: nn.ParameterList([torch.randn(2), torch.randn(())]),
    lambda: nn.ParameterDict({"scale": torch.randn(2)}),
    lambda: nn.utils.weight_norm(nn.Linear(2, 2)),
    lambda: nn.utils.spectral_norm(nn.Linear(2, 2)),
    lambda: prune.l1_unstructured(nn.Linear(2, 2), "weight", 0.5),
    lambda: parametrize.register_parametrization(nn.Linear(2, 2), "weight", nn.PReLU()),
    lambda: parametrizations.spectral_norm(nn.Linear(2, 2)),
    lambda: parametrizations.orthogonal(nn.Linear(2, 2)),
    traced,
    tied,
]


def random_module(rng, finished, depth=0):
    """`finished` gets every module that is made, so that later ones can share it."""
    if depth and finished and rng.random() < 0.25:
        return rng.choice(finished)
    if rng.random() < 0.1 + 0.35 * depth:
        module = rng.choice(LAYERS)()
    else:
        module = rng.choice([Block, nn.Sequential, nn.ModuleList, nn.ModuleDict])()
        for name in rng.sample(["0", "1", "body", "_private", "größe"], rng.randint(1, 3)):
            module.add_module(name, random_module(rng, finished, depth + 1))
    finished.append(module)
    return module


def decorate(rng, module, everything):
    """Adds what real models carry besides layers. `other` may be the module itself, or lie above or below it."""
    other, name = rng.choice(everything), f"extra{rng.getrandbits(24)}"
    with_attribute = nn.Parameter(torch.randn(2))
    with_attribute.main_grad = torch.randn(2)
    rng.choice(
        [
            lambda: module.register_buffer(name, torch.randn(2, 3).t()),
            lambda: module.register_buffer(name, torch.randn(2), persistent=False),
            lambda: module.register_buffer(name, None),
            lambda: module.register_parameter(name, None),
            lambda: module.register_module(name, None),
            lambda: module.register_parameter(name, next(other.parameters(), None)),
            lambda: module.register_parameter(name, with_attribute),
            lambda: setattr(module, name, torch.randn(2)),
            lambda: setattr(module, name, {"grid": [torch.randn(2)], "weights": list(other.parameters())}),
            lambda: setattr(module, name, [other]),
            lambda: setattr(module, name, (nn.Linear(1, 1),)),
            lambda: module.register_forward_hook(Recorder(other)),
            lambda: module.register_forward_pre_hook(functools.partial(ignore, other)),
            lambda: module.register_forward_hook(getattr(other, "observe", ignore)),
            lambda: module.register_load_state_dict_pre_hook(ignore),
        ]
    )()


def save_randomly(rng, value, can_use_builtin_pickler):
    """Returns the path."""
    layout = rng.choice(["zip", "zip", "unzipped", "legacy", "legacy", "tar", "pickle"])
    pickler = rng.choice([old_torch.Python2Pickler, old_torch.Torch03Pickler, old_torch.Torch04Pickler, None, None])
    protocol = rng.randrange(3 if pickler else 6)
    pickler = pickler or (pickle.Pickler if can_use_builtin_pickler else old_torch.Pickler)
    print(layout, pickler.__name__, protocol)
    if layout == "tar":
        old_torch.write_tar(old_torch.tar_members(value), "model.pth")
    elif layout == "pickle":
        with Path("model.pth").open("wb") as file:
            pickler(file, protocol).dump(value)
    else:
        old_torch.save(value, "model.pth", pickler, protocol, zipped=layout != "legacy")
    if layout != "unzipped":
        return "model.pth"
    with zipfile.ZipFile("model.pth") as archive:
        archive.extractall("unzipped")
    return "unzipped"


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_whole_module_has_the_names_and_values_of_its_state_dict(seed):
    rng = random.Random(seed)
    torch.manual_seed(seed)
    everything = []
    model = random_module(rng, everything)
    model.register_parameter("gain", nn.Parameter(torch.randn(1)))
    # An fx module is pickled as a call with its attributes, so pickle cannot save one that they lead back to.
    plain = [module for module in everything if not isinstance(module, torch.fx.GraphModule)]
    for _ in range(rng.randrange(6) if plain else 0):
        decorate(rng, rng.choice(plain), plain)
    key = rng.choice(["", "model"])
    is_parametrized = any(map(parametrize.is_parametrized, everything))
    path = save_randomly(rng, {key: model, "epoch": 3} if key else model, not is_parametrized)
    state = model.state_dict()
    prefix = key and key + "."

    listing = report("inspect", path, "--hash")
    assert listing["unread"] == []
    found = {tensor["name"]: tensor["xxh128"] for tensor in listing["tensors"]}
    assert {name: found.get(prefix + name) for name in state} == {name: hash_of(state[name]) for name in state}

    if rng.random() < 0.3:
        tensorctl("convert", path, "between.tckpt", "--strict")
        path = "between.tckpt"
    tensorctl("convert", path, "out.pt")
    copy = torch.load("out.pt")
    assert_same_tensors(copy[key] if key else copy, state)
    tensorctl("convert", path, "out.safetensors", *(["--select", key] if key else []))
    assert_same_tensors(load_file("out.safetensors"), state)
