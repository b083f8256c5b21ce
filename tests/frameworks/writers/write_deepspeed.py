"""Trains with each ZeRO stage, and expects what DeepSpeed's zero_to_fp32.py gives."""

import random
from pathlib import Path

import torch
from cpu_deepspeed import engine_for
from deepspeed.utils.zero_to_fp32 import get_fp32_state_dict_from_zero_checkpoint
from expectation import expect, start
from gloo_ranks import launch


class Model(torch.nn.Module):
    def __init__(self, words, width, hidden):
        super().__init__()
        self.embed = torch.nn.Embedding(words, width)
        self.up = torch.nn.Linear(width, hidden)
        self.frozen = torch.nn.Linear(hidden, width).requires_grad_(False)
        self.head = torch.nn.Linear(width, words, bias=False)
        self.head.weight = self.embed.weight
        self.gain = torch.nn.Parameter(torch.ones(1))
        self.register_buffer("table", torch.randn(width))
        self.register_buffer("seen", torch.tensor(7))

    def forward(self, ids):
        return (self.gain * self.head(self.frozen(self.up(self.embed(ids))))).float().square().mean()


def train(name, seed, sizes, stage, dtype, steps, zero):
    torch.manual_seed(seed)
    model = Model(*sizes)
    # Stage 1 saves no frozen parameters for the script, which then leaves them out.
    model.frozen.requires_grad_(stage == 1)
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    groups = [{"params": [each for each in trained if each.dim() == rank]} for rank in (2, 1)]
    engine = engine_for(model, groups, stage, dtype, **zero)
    for _ in range(steps):
        engine.backward(engine(torch.randint(sizes[0], (2, 3))))
        engine.step()
        engine.save_checkpoint(name, client_state={"epoch": 3})


arguments = start()
pick = random.Random(arguments.seed).randint
cases = {"zero2": (2, 2, torch.bfloat16, 2, {}), "zero3": (3, 3, torch.bfloat16, 1, {"sub_group_size": 40})}
if not arguments.fixtures:
    cases["zero1"] = (pick(1, 4), 1, torch.float32, 1, {})
    cases["zero2_round_robin"] = (3, 2, torch.float32, 1, {"round_robin_gradients": True})
    cases["zero3_f32"] = (pick(1, 4), 3, torch.float32, 1, {})
for name, (ranks, *settings) in cases.items():
    sizes = (11, 5, 7) if arguments.fixtures else (pick(1000, 9000), pick(3, 90), pick(3, 90))
    launch(ranks, train, name, arguments.seed, sizes, *settings)
for name in cases:
    state = get_fp32_state_dict_from_zero_checkpoint(name)
    # As a command, the script also widens the frozen parameters.
    expect(name, {key: value.float() if value.is_floating_point() else value for key, value in state.items()})
    for script in Path(name).glob("*.py") if arguments.fixtures else ():
        script.unlink()
