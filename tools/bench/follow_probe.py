"""Writes runs in which 1% of the values move at each step, and times following them beside loading them whole."""

import json
import sys
import time
from pathlib import Path

import tensorctl
import torch


def main(source: str, folder: str, url: str, rounds: str) -> None:
    torch.manual_seed(0)
    state = tensorctl.load(source, mmap=False)
    steps = range(int(rounds) + 2)
    Path(folder, "chain").mkdir()
    with tensorctl.CheckpointManager(f"{folder}/managed", incremental=True, sync=False) as run:
        for step in steps:
            for values in (each.view(torch.int16).view(-1) for each in state.values()):
                values[torch.randint(len(values), (len(values) // 100,))] += 1
            run.save(step, state)
            base = f"{folder}/chain/step-{step - 1}.tckpt" if step else None
            tensorctl.save(state, f"{folder}/chain/step-{step}.tckpt", base=base, sync=False)

    times: dict[str, list[float]] = {"whole": [], "chain": [], "managed": []}
    held = {name: tensorctl.load(f"{folder}/{name}/step-0.tckpt", mmap=False) for name in ("chain", "managed")}
    followers = {name: tensorctl.Follower(weights) for name, weights in held.items()}
    for step in steps[1:]:
        start = time.perf_counter()
        tensorctl.load(f"{url}/managed/step-0.tckpt")
        times["whole"].append(time.perf_counter() - start)
        for name, follower in followers.items():
            start = time.perf_counter()
            follower.update(f"{url}/{name}/step-{step}.tckpt")
            times[name].append(time.perf_counter() - start)
    if not all(weights[name].equal(state[name]) for weights in held.values() for name in state):
        raise SystemExit("a follower has other values than the last step")
    print(json.dumps({name: seconds[1:] for name, seconds in times.items()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
