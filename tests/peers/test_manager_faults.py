"""CheckpointManager against a plain reference, while its disk fills, its server fails and its process is killed."""

import contextlib
import math
import os
import random
import resource
import time
from xml.sax.saxutils import escape

import pytest
import tensorctl as tc
from helpers import assert_same_tensors
from ranks import CONTEXT
from remote_servers import Reply, s3_error
from test_manager import kept_by, state_of

pytestmark = pytest.mark.filterwarnings("ignore::tensorctl.RunWarning")


def save_one(run, options, step, seed, loss, rewinds, started=None):
    with tc.CheckpointManager(run, **options) as manager:
        state = state_of(seed)
        if started:
            started.set()
        manager.save(step, state, metrics={"loss": loss}, rewind=rewinds)


@contextlib.contextmanager
def full_disk(byte_count):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def save_on_failing_disk(choose, arguments):
    if choose.random() < 0.5:
        # Enough for nothing, or for a delta but not for rewriting a step to stand alone.
        with full_disk(choose.choice([2000, 100_000])):
            save_one(*arguments)
        return
    started = CONTEXT.Event()
    process = CONTEXT.Process(target=save_one, args=(*arguments, started))
    process.start()
    assert started.wait(120)
    time.sleep(choose.random() * 0.02)
    process.kill()
    process.join()
    raise tc.InputOutputError("killed")


class FailingServer:
    """After some writes it refuses all requests. The last write may have been carried out all the same."""

    def __init__(self, minio):
        self.minio, self.writes_left, self.carries_out = minio, math.inf, False

    def answer(self, request):
        if self.writes_left >= 0 and request.method in ("PUT", "POST", "DELETE"):
            self.writes_left -= 1
            if self.writes_left < 0 and self.carries_out:
                self.minio.forward(request)
        return self.minio.forward(request) if self.writes_left >= 0 else s3_error(403, "Gone")

    def save(self, choose, arguments):
        self.writes_left, self.carries_out = choose.randrange(3), choose.random() < 0.5
        try:
            save_one(*arguments)
        finally:
            self.writes_left = math.inf


@pytest.mark.parametrize(("seed", "in_bucket"), [(0, False), (1, False), (2, False), (3, True), (4, True)])
def test_no_fault_loses_a_committed_step(seed, in_bucket, request, serve, monkeypatch):
    run, save_with_fault = os.path.abspath("run"), save_on_failing_disk
    if in_bucket:
        run = request.getfixturevalue("bucket").url + "/run"
        server = FailingServer(request.getfixturevalue("minio"))
        monkeypatch.setenv("AWS_ENDPOINT_URL_S3", serve(server.answer).url)
        save_with_fault = server.save
    choose = random.Random(seed)
    rules = {"keep_last": choose.randint(1, 2), "keep_every": 7, "keep_best": 1, "mode": "min"}
    options = rules | {"metric": "loss", "incremental": True}
    # The loss and the seed of each step that was ever committed and not rewound, and the steps that must be there.
    saved, owed, outcomes = {}, [], set()
    for turn in range(20):
        rewinds = bool(owed) and choose.random() < 0.15
        step = choose.choice(owed) if rewinds else max(owed, default=0) + choose.randint(1, 3)
        loss, content = choose.random(), choose.getrandbits(30)
        has_fault = turn < 19 and choose.random() < 0.6
        try:
            arguments = run, options, step, content, loss, rewinds
            save_with_fault(choose, arguments) if has_fault else save_one(*arguments)
            has_failed = False
        except tc.InputOutputError:
            has_failed = True
        with tc.CheckpointManager(run, **options) as manager:
            listed = manager.all_steps()
            is_committed = step in listed and manager.metrics(step) == {"loss": loss}
            assert is_committed or (has_fault and has_failed)
            outcomes.add(is_committed)
            if is_committed:
                saved = {each: saved[each] for each in saved if each < step} | {step: (loss, content)}
                candidates = {each: saved[each][0] for each in {*listed, *owed} if each in saved}
                owed = kept_by(candidates, **rules)[0]
            assert set(owed) <= set(listed) <= set(saved) and (has_fault or not is_committed or listed == owed)
            for each in listed:
                assert_same_tensors(manager.restore(each), state_of(saved[each][1]))
    assert outcomes == {False, True}
    assert in_bucket or not [name for name in os.listdir(run) if not name.startswith("step-")]


def test_the_first_save_discards_the_uploads_of_a_dead_writer(bucket, minio, serve, monkeypatch):
    names = ["run/step-5.tckpt", "run/step-6/rank-00000-0123456789abcdef.tckpt", "run/mine.bin", "step-5.tckpt"]
    for name in names:
        bucket.client.create_multipart_upload(Bucket=bucket.name, Key=name)

    def list_by_prefix(request):
        """As AWS does. MinIO lists the uploads of one whole name only."""
        if request.method != "GET" or "uploads" not in request.query:
            return minio.forward(request)
        found = [each for each in bucket.unfinished() if each["Key"].startswith("run/")]
        rows = (
            f"<Upload><Key>{escape(each['Key'])}</Key><UploadId>{each['UploadId']}</UploadId></Upload>"
            for each in found
        )
        return Reply(200, f"<ListMultipartUploadsResult>{''.join(rows)}</ListMultipartUploadsResult>".encode())

    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", serve(list_by_prefix).url)
    with tc.CheckpointManager(f"{bucket.url}/run") as manager:
        assert manager.latest_step() is None and len(bucket.unfinished()) == 4
        manager.save(1, {})
    assert sorted(each["Key"] for each in bucket.unfinished()) == names[2:]


def test_a_kept_step_with_a_damaged_base_holds_up_no_other_removal():
    with tc.CheckpointManager("run", keep_last=1, keep_best=1, metric="loss", incremental=True) as manager:
        for step in (1, 2):
            manager.save(step, state_of(step), metrics={"loss": -step})
    with open("run/step-1.tckpt", "r+b") as base:
        base.seek(100_000)
        base.write(b"damage")
    with tc.CheckpointManager("run", keep_last=1, keep_best=1, metric="loss") as manager:
        for step in (3, 4, 5):
            manager.save(step, state_of(step), metrics={"loss": 0})
    assert sorted(os.listdir("run")) == ["step-1.tckpt", "step-2.tckpt", "step-5.tckpt"]


def test_a_second_damaged_file_does_not_replace_the_first():
    for size in (10, 20):
        with tc.CheckpointManager("run") as manager:
            manager.save(size, {})
            manager.save(size + 1, {})
        os.rename(f"run/step-{size + 1}.tckpt", "run/step-99.tckpt")
        os.truncate("run/step-99.tckpt", size)
    with tc.CheckpointManager("run") as manager:
        manager.save(30, {})
    assert [os.path.getsize(f"run/step-99.tckpt{mark}") for mark in (".damaged", ".2.damaged")] == [10, 20]
