import os
import re
import subprocess

import torch
from helpers import BIN, ROOT, hash_of, hashes, report, tensorctl


def save_steps(count):
    torch.manual_seed(0)
    table = torch.nn.Embedding(5000, 64)
    frozen = torch.randn(16, 8, 3, 3).to(memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(table.parameters(), lr=0.1)
    for step in range(100, 100 * count + 1, 100):
        optimizer.zero_grad()
        table(torch.randint(5000, (50,))).square().sum().backward()
        optimizer.step()
        torch.save({"table": table.weight, "frozen": frozen, "step": step}, "now.pt")
        base = ["--base", f"step-{step - 100}.tckpt"] if step > 100 else []
        tensorctl("convert", "now.pt", f"step-{step}.tckpt", *base)
    return {"table": hash_of(table.weight), "frozen": hash_of(frozen)}


def run_recipe():
    recipe = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/incremental.md").read_text(), re.DOTALL)[-1]
    environment = {**os.environ, "PATH": f"{BIN}:{os.environ['PATH']}"}
    return subprocess.run(["sh", "-ec", recipe], env=environment, capture_output=True, text=True, check=False)


def test_the_recipe_deletes_what_nothing_needs():
    expected = save_steps(5)
    assert os.path.getsize("step-500.tckpt") < 0.012 * os.path.getsize("now.pt")
    assert [base["path"] for base in report("inspect", "step-300.tckpt")["bases"]] == [
        "step-200.tckpt",
        "step-100.tckpt",
    ]
    assert run_recipe().returncode == 0
    assert sorted(os.listdir()) == ["now.pt", "step-300.tckpt", "step-400.tckpt", "step-500.tckpt"]
    assert hashes("step-500.tckpt") == expected


def test_the_recipe_keeps_what_a_branch_needs():
    save_steps(4)
    tensorctl("convert", "now.pt", "branch.tckpt", "--base", "step-100.tckpt", "--check")
    assert "branch.tckpt to stand alone" in run_recipe().stdout
    assert not os.path.exists("step-100.tckpt")
    tensorctl("diff", "now.pt", "branch.tckpt")


def test_verify_sums_up_the_tensors_that_miss_their_base():
    torch.save({f"w{index}": torch.randn(4096) for index in range(9)}, "base.pt")
    tensorctl("convert", "base.pt", "next.tckpt", "--base", "base.pt")
    os.remove("base.pt")
    lines = tensorctl("verify", "next.tckpt", status=1).stdout.splitlines()
    assert len(lines) == 4
    assert "6 more that need a base" in lines[-1]
