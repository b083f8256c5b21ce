"""CheckpointManager against a plain reference, and in real loops that are killed."""

import math
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import tensorctl as tc
import torch
from helpers import assert_same_tensors
from remote_servers import for_an_hour, s3_error

FROZEN = torch.randn(256, 256, generator=torch.Generator().manual_seed(0))


def state_of(seed):
    return {"frozen": FROZEN, "head": torch.randn(64, 64, generator=torch.Generator().manual_seed(seed))}


def fill(run, steps, **options):
    with tc.CheckpointManager(run, **options) as manager:
        for step in steps:
            manager.save(step, state_of(step))


def flip_a_weight(path):
    content = bytearray(Path(path).read_bytes())
    content[len(content) // 2] ^= 1
    Path(path).write_bytes(content)


def kept_by(losses, keep_last, keep_every, keep_best, mode):
    steps = sorted(losses)
    scored = [step for step in steps if not math.isnan(losses[step])]
    best = sorted(scored, key=lambda step: losses[step] * (1 if mode == "min" else -1))
    kept = {*steps[-max(keep_last, 1) :], *best[:keep_best], *(step for step in steps if step % keep_every == 0)}
    return sorted(kept), best[0] if best else None


@pytest.mark.parametrize(("seed", "in_bucket"), [*((seed, False) for seed in range(8)), (8, True), (9, True)])
def test_random_saves_restarts_and_rewinds_follow_the_reference(seed, in_bucket, request):
    run = request.getfixturevalue("bucket").url + "/a/run" if in_bucket else "a/run"
    choose = random.Random(seed)
    rules = {"keep_last": choose.randint(0, 3), "keep_every": choose.choice([5, 7, 1000])}
    rules |= {"keep_best": choose.randint(1, 2), "mode": choose.choice(["min", "max"])}
    losses, seeds = {}, {}
    for _ in range(4):
        with tc.CheckpointManager(run, metric="loss", incremental=seed % 4 != 3, sync=False, **rules) as manager:
            assert manager.latest_step() == max(losses, default=None)
            for _ in range(6):
                step = max(losses, default=0) + choose.randint(1, 3)
                if rewinds := bool(losses) and choose.random() < 0.15:
                    # A base that has expired is a step again once those above it are gone.
                    step = choose.choice(list(losses))
                    with pytest.raises(tc.InvalidArgumentError, match="rewind"):
                        manager.save(step, {})
                losses = {earlier: loss for earlier, loss in losses.items() if earlier < step}
                losses[step], seeds[step] = choose.choice([math.nan, 1.0, choose.random()]), choose.getrandbits(30)
                manager.save(step, state_of(seeds[step]), metrics={"loss": losses[step]}, rewind=rewinds)
                listed = manager.all_steps()
                if rewinds:
                    losses |= {found: manager.metrics(found)["loss"] for found in listed if found < step}
                kept, best = kept_by(losses, **rules)
                assert (listed, manager.best_step()) == (kept, best)
                losses = {found: losses[found] for found in kept}
            for step in losses:
                assert_same_tensors(manager.restore(step), state_of(seeds[step]))


def test_frozen_layers_are_stored_once_and_nothing_is_rewritten():
    fill("run", [1], incremental=True)
    first = os.stat("run/step-1.tckpt")
    fill("run", range(2, 30), keep_last=3, incremental=True)
    assert sorted(os.listdir("run")) == [f"step-{step}.tckpt" for step in (1, 27, 28, 29)]
    assert os.stat("run/step-1.tckpt").st_ino == first.st_ino
    assert os.stat("run/step-29.tckpt").st_size < first.st_size / 10


def test_a_chain_ends_when_its_deltas_have_grown():
    weights = FROZEN.clone()
    with tc.CheckpointManager("run", keep_last=1, incremental=True, compress="fast") as manager:
        bases = []
        for step in range(30):
            weights[step * 8 : step * 8 + 8] *= math.pi
            manager.save(step, {"w": weights})
            bases.append(manager.wait().base)
    assert 2 <= bases.count(None) <= 6
    assert len(os.listdir("run")) <= 2


@pytest.mark.parametrize("state", [None, 3, [torch.ones(2), "text"], torch.ones(2), {"step": 1}, {}])
def test_any_state_comes_back_without_the_record(state):
    with tc.CheckpointManager("run") as manager:
        manager.save(0, state, metrics={"loss": torch.ones((), requires_grad=True) * 2})
        assert repr(manager.restore()) == repr(state)
        assert manager.metrics(0) == {"loss": 2.0}


@pytest.mark.parametrize(
    "damage", [flip_a_weight, lambda path: os.truncate(path, 0), lambda path: os.truncate(path, 999)]
)
def test_a_damaged_step_is_passed_over_loudly_and_set_aside(damage):
    fill("run", [1, 2, 3])
    damage("run/step-3.tckpt")
    with tc.CheckpointManager("run") as manager:
        with pytest.warns(tc.RunWarning, match="step 3 is damaged"):
            assert_same_tensors(manager.restore(), state_of(2))
        assert (manager.restored_step, manager.all_steps()) == (2, [1, 2])
        with pytest.raises(tc.CorruptError):
            manager.restore(3)
        manager.save(3, state_of(30))
        with pytest.warns(tc.RunWarning, match="step-3.tckpt.damaged"):
            assert_same_tensors(manager.restore(), state_of(30))


def test_a_run_of_only_damaged_steps_is_not_a_new_one():
    fill("run", [1, 2], incremental=True)
    os.remove("run/step-1.tckpt")
    with pytest.raises(tc.CorruptError, match="every step"), pytest.warns(tc.RunWarning):
        tc.CheckpointManager("run").latest_step()


def test_a_damaged_base_does_not_stop_the_saves():
    fill("run", [1, 2], incremental=True)
    flip_a_weight("run/step-1.tckpt")
    with pytest.warns(tc.RunWarning, match="step 1 is damaged"):
        fill("run", [3], incremental=True)
    assert tc.inspect("run/step-3.tckpt").bases == []


@pytest.mark.parametrize("status", [403, 503])
@pytest.mark.parametrize("failing", ["list-type", "step-2"])
def test_a_failing_server_causes_no_fall_back_and_no_fresh_start(bucket, minio, serve, monkeypatch, status, failing):
    fill(f"{bucket.url}/run", [1, 2])
    refusal = for_an_hour(s3_error(status, "No"))
    server = serve(lambda request: refusal if failing in request.target else minio.forward(request))
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", server.url)
    with pytest.raises(tc.InputOutputError):
        tc.CheckpointManager(f"{bucket.url}/run").latest_step()


@pytest.mark.parametrize("in_bucket", [False, True])
def test_a_second_writer_is_detected_and_a_reader_is_not_in_the_way(in_bucket, request):
    run = request.getfixturevalue("bucket").url + "/run" if in_bucket else "run"
    with tc.CheckpointManager(run) as first, tc.CheckpointManager(run) as second:
        first.save(1, {})
        first.wait()
        assert second.latest_step() == 1
        # A bucket has no locks, so there the first writer learns of the second.
        if in_bucket:
            second.save(2, {})
            second.wait()
        with pytest.raises(tc.ExistsError, match="another writer"):
            (first if in_bucket else second).save(3, {})


def test_a_rewind_that_was_cut_short_still_holds():
    fill("run", [1, 2, 3])
    stale = Path("run/step-3.tckpt").read_bytes()
    with tc.CheckpointManager("run") as manager:
        manager.save(2, {}, rewind=True)
    Path("run/step-3.tckpt").write_bytes(stale)
    assert tc.CheckpointManager("run").all_steps() == [1, 2]
    assert tc.prune("run", keep_last=1).kept[0].path == "run/step-2.tckpt"


def test_only_its_own_files_go_and_those_that_need_them_stay_readable():
    fill("run", [2])
    tc.save(state_of(1), "run/step-1.tckpt")
    tc.save(state_of(7), "run/best.tckpt", base="run/step-2.tckpt")
    Path("run/.step-9.tckpt.00a2e4c50.tensorctl.tmp").write_text("left by a dead writer")
    os.utime("run/.step-9.tckpt.00a2e4c50.tensorctl.tmp", (0, 0))
    fill("run", [3], keep_last=1)
    assert sorted(os.listdir("run")) == ["best.tckpt", "step-1.tckpt", "step-3.tckpt"]
    assert_same_tensors(tc.load("run/best.tckpt"), state_of(7))


def test_a_failed_save_is_raised_at_the_next_call_and_loses_nothing(bucket, minio, serve, monkeypatch):
    def refuse_step_2(request):
        is_refused = request.method == "PUT" and "step-2" in request.target
        return s3_error(403, "QuotaExceeded") if is_refused else minio.forward(request)

    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", serve(refuse_step_2).url)
    with tc.CheckpointManager(f"{bucket.url}/run", keep_last=1) as manager:
        manager.save(1, state_of(1))
        manager.save(2, state_of(2))
        with pytest.raises(tc.InputOutputError, match="QuotaExceeded"):
            manager.save(3, state_of(3))
        assert_same_tensors(manager.restore(), state_of(1))


def test_a_preemption_signal_sets_a_flag():
    before = signal.getsignal(signal.SIGUSR1)
    with tc.CheckpointManager("run", preemption_signals=[signal.SIGUSR1]) as manager:
        assert not manager.preempted
        signal.raise_signal(signal.SIGUSR1)
        assert manager.preempted
    assert signal.getsignal(signal.SIGUSR1) == before


LOOP = """
import sys, tensorctl, torch
torch.manual_seed(0)
torch.set_num_threads(1)
frozen = torch.nn.Linear(8, 4096).requires_grad_(False)
model = torch.nn.Sequential(frozen, torch.nn.Dropout(), torch.nn.Linear(4096, 1))
optimizer = torch.optim.Adam(model[2].parameters())
with tensorctl.CheckpointManager(sys.argv[1], keep_last=2, keep_best=1, metric="loss", incremental=True) as run:
    start = 0
    if run.latest_step() is not None:
        state = run.restore()
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
        torch.set_rng_state(state["rng"])
        start = run.restored_step + 1
    for step in range(start, 60):
        loss = model(torch.randn(4, 8)).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(step, loss.item().hex(), flush=True)
        state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "rng": torch.get_rng_state()}
        run.save(step, state, metrics={"loss": loss})
"""


def test_a_loop_that_is_killed_resumes_to_the_same_losses():
    def train(run, steps_before_kill=None):
        environment = os.environ | {"PYTHONPATH": str(Path(tc.__file__).parents[1])}
        command = [sys.executable, "-W", "error::UserWarning", "-c", LOOP, run]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
            lines = [process.stdout.readline() for _ in range(steps_before_kill or 0)]
            if steps_before_kill:
                time.sleep(choose.random() * 0.005)
                process.kill()
            lines += process.stdout
        assert steps_before_kill or process.returncode == 0
        return lines

    choose = random.Random(0)
    expected = train("whole")
    pieces = [train("killed", 9), train("killed", 14), train("killed")]
    assert {line for piece in pieces for line in piece} == set(expected)
    assert len(pieces[-1]) <= 60 - 9 - 14 + 4
    assert tc.diff("whole/step-59.tckpt", "killed/step-59.tckpt").equal
