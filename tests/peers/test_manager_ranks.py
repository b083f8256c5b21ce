"""CheckpointManager on many ranks, and rank sets with bases."""

import os
import random
import shutil
import time
from pathlib import Path

import pytest
import rank_runs
import tensorctl as tc
from helpers import assert_same_tensors, report
from rank_runs import tensors_at
from ranks import launch


def run_job(size, job, *arguments):
    assert launch(size, job, *arguments) == [0] * size


def rank_files(folder):
    return sorted(Path(folder).glob("rank-*"), key=lambda path: -path.stat().st_size)


def assert_steps(run, steps):
    assert tc.CheckpointManager(run).all_steps() == steps
    for step in steps:
        assert_same_tensors(tc.load(f"{run}/step-{step}"), tensors_at(step))


def test_steps_are_incremental_expire_and_restore_on_another_number_of_ranks():
    run_job(2, rank_runs.save_steps, "run", list(range(1, 8)), {"keep_last": 2, "keep_best": 1, "metric": "loss"})
    assert sorted(os.listdir("run")) == ["step-1", "step-2", "step-6", "step-7"]
    assert rank_files("run/step-7")[0].stat().st_size < rank_files("run/step-1")[0].stat().st_size / 10
    assert (tc.inspect("run/step-7").bases, tc.verify("run/step-7").ok) == (["run/step-1"], True)
    assert [(row["step"], row["metrics"]) for row in report("log", "run")["steps"]][-1] == (7, {"loss": 5})
    run_job(3, rank_runs.restore_step, "run", 7)

    held = tensors_at(1)
    follower = tc.Follower(held)
    assert [follower.update(f"run/step-{step}").base_bytes_read for step in (6, 7)] == [0, 0]
    assert_same_tensors(held, tensors_at(7))

    Path("run/step-2/notes.txt").write_text("mine")
    run_job(2, rank_runs.save_steps, "run", [6], {"keep_last": 1})
    assert sorted(os.listdir("run")) == ["step-1", "step-2", "step-6"] and os.listdir("run/step-2") == ["notes.txt"]
    assert tc.prune("run", keep_last=1).made_standalone
    assert_steps("run", [6])


def test_a_run_in_a_bucket(bucket):
    environment = {name: value for name, value in os.environ.items() if name.startswith("AWS_")}
    run_job(2, rank_runs.save_steps, f"{bucket.url}/run", [1, 2, 3], {"keep_last": 1}, environment)
    assert {name.split("/")[1] for name in bucket.names()} == {"step-1", "step-3"}
    run_job(2, rank_runs.restore_step, f"{bucket.url}/run", 3, None, environment)


def flip_a_weight(folder):
    content = bytearray(rank_files(folder)[0].read_bytes())
    content[100] ^= 1
    rank_files(folder)[0].write_bytes(content)


@pytest.mark.filterwarnings("ignore::tensorctl.RunWarning")
@pytest.mark.parametrize("damage", [flip_a_weight, lambda folder: os.remove(f"{folder}/index.tcset")])
def test_damage_on_one_rank_takes_all_back_a_step(damage):
    run_job(2, rank_runs.save_steps, "run", [1, 2, 3], {})
    damage("run/step-3")
    run_job(2, rank_runs.restore_step, "run", 2, "step 3 is damaged")
    run_job(2, rank_runs.save_steps, "run", [3, 4], {})
    assert_steps("run", [1, 2, 3, 4])


def test_a_damaged_base_does_not_stop_the_saves():
    run_job(2, rank_runs.save_steps, "run", [1], {})
    flip_a_weight("run/step-1")
    run_job(2, rank_runs.save_steps, "run", [2], {})
    assert tc.inspect("run/step-2").bases == []
    assert_same_tensors(tc.load("run/step-2"), tensors_at(2))


def test_errors_and_signals_reach_every_rank():
    run_job(2, rank_runs.meet_faults)
    assert sorted(os.listdir("run")) == ["step-1", "step-3"]


def test_one_process_carries_on_a_run_of_many():
    run_job(2, rank_runs.save_steps, "run", [1, 2], {})
    with tc.CheckpointManager("run", keep_last=1) as manager:
        assert_same_tensors(manager.restore(), tensors_at(2))
        manager.save(2, tensors_at(5), rewind=True)
        assert_same_tensors(manager.restore(), tensors_at(5))
    assert os.listdir("run") == ["step-2.tckpt"]
    run_job(2, rank_runs.refuse_to_shard_a_file)


def test_a_linked_step_of_another_run_is_left_alone():
    run_job(2, rank_runs.save_steps, "first", [1], {})
    os.mkdir("branch")
    os.symlink("../first/step-1", "branch/step-1")
    with tc.CheckpointManager("branch", keep_last=1) as manager:
        manager.save(2, manager.restore())
    assert_steps("first", [1])


def test_saving_over_a_base_keeps_what_its_dependents_need():
    run_job(2, rank_runs.save_with_base, "a", 1, None)
    run_job(2, rank_runs.save_with_base, "b", 2, "a")
    run_job(2, rank_runs.save_with_base, "a", 3, "a")
    for folder, step in (("a", 3), ("b", 2)):
        assert_same_tensors(tc.load(folder), tensors_at(step))
    shutil.rmtree("b")
    run_job(2, rank_runs.save_with_base, "a", 4, None)
    assert len(rank_files("a")) == 2


def test_no_rank_keeps_a_copy_of_the_state_for_each_save():
    run_job(2, rank_runs.save_without_the_collector)


def test_four_ranks_that_are_killed_resume_to_the_same_losses():
    choose = random.Random(0)

    def losses(run):
        return Path(f"{run}.losses").read_text().splitlines() if os.path.exists(f"{run}.losses") else []

    def kill_after(step):
        def kill(processes):
            while not any(line.startswith(f"0 {step} ") for line in losses("killed")) and processes[0].is_alive():
                time.sleep(0.002)
            time.sleep(choose.random() * 0.05)
            for process in choose.sample(processes, 4):
                process.kill()

        return kill

    run_job(4, rank_runs.train, "whole")
    for step in (5, 13):
        assert launch(4, rank_runs.train, "killed", meanwhile=kill_after(step)) != [0] * 4
    run_job(4, rank_runs.train, "killed")
    assert set(losses("killed")) == set(losses("whole")) and len(losses("killed")) < 4 * (rank_runs.STEPS + 8)
    assert not list(Path("killed").glob("*/unfinished-step"))
    assert tc.CheckpointManager("killed").all_steps()[-2:] == [rank_runs.STEPS - 2, rank_runs.STEPS - 1]
    assert tc.diff(f"whole/step-{rank_runs.STEPS - 1}", f"killed/step-{rank_runs.STEPS - 1}").equal
