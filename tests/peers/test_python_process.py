"""The Python package at the interpreter's exit, under resource limits, and when the system refuses."""

import errno
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorctl

PACKAGE_FOLDER = str(Path(tensorctl.__file__).parents[1])
# Limits on threads and permissions do not bind root.
LEAVE_ROOT = "os.chmod('.', 0o777); os.getuid() or os.setuid(54321)\n"


def run(code):
    """Returns what it prints. It must end quietly."""
    prelude = "import atexit, os, resource, threading, time, numpy as np, tensorctl\n"
    environment = os.environ | {"PYTHONPATH": PACKAGE_FOLDER}
    done = subprocess.run(
        [sys.executable, "-c", prelude + code],
        env=environment,
        capture_output=True,
        text=True,
        check=False,
        timeout=300,
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_saves_that_are_pending_or_begun_at_exit_finish_in_order():
    run("""
def save(step, path): tensorctl.save_async({'w': np.arange(1e6) + step}, path, compress='fast')
atexit.register(save, 2, 'last.tckpt')
save(0, 'pending.tckpt')
save(1, 'last.tckpt')
""")
    assert sorted(os.listdir()) == ["last.tckpt", "pending.tckpt"]
    assert np.array_equal(tensorctl.load("pending.tckpt")["w"], np.arange(1e6))
    assert np.array_equal(tensorctl.load("last.tckpt")["w"], np.arange(1e6) + 2)


@pytest.mark.parametrize("framework", ["numpy", "torch"])
def test_daemon_threads_inside_the_package_do_not_abort_the_exit(framework):
    run(f"""
weights = {{'w': np.arange(1e6)}}
tensorctl.save(weights, 'a.tckpt', compress='fast')
tensorctl.save({{str(i): np.ones(2) for i in range(300)}}, 'many.tckpt')
calls = [
    lambda: tensorctl.load('a.tckpt', {framework!r}),
    lambda: tensorctl.load('many.tckpt', {framework!r}),
    lambda: tensorctl.save(weights, 'a.tckpt', compress='fast', sync=False),
    lambda: tensorctl.inspect('many.tckpt'),
]
def repeat(call, is_looping):
    while True:
        call()
        is_looping.set()
for call in calls:
    is_looping = threading.Event()
    threading.Thread(target=repeat, args=(call, is_looping), daemon=True).start()
    is_looping.wait()
""")
    assert sorted(os.listdir()) == ["a.tckpt", "many.tckpt"]
    assert np.array_equal(tensorctl.load("a.tckpt")["w"], np.arange(1e6))


def test_more_shards_than_descriptors():
    tensorctl.save({f"w{i}": np.full(10_000, i) for i in range(100)}, "a.tckpt")
    tensorctl.convert("a.tckpt", "m/", shard_size=100, sync=False)
    printed = run("""
resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
for read in (tensorctl.open, tensorctl.load):
    for mmap in (True, False):
        found = read('m', 'numpy', mmap=mmap)
        print([int(found[f'w{i}'].sum()) // 10_000 for i in range(100)] == list(range(100)))
""")
    assert printed == "True\n" * 4


def test_without_a_spare_thread():
    printed = run(f"""
import shutil, signal, tempfile
{LEAVE_ROOT}
# save_async needs an absolute path, and the test's own folder may lie in one that only root can enter.
os.chdir(tempfile.mkdtemp(dir='/tmp'))
atexit.register(shutil.rmtree, os.getcwd())
os.symlink('/dev/null', 'null.npy')
resource.setrlimit(resource.RLIMIT_NPROC, (1, 1))
try: threading.Thread().start()
except RuntimeError: print('no thread')
weights = np.arange(2e6)
tensorctl.save(weights, 'a.tckpt', compress='fast')
tensorctl.save_async(weights, 'b.tckpt').result()
print(np.array_equal(tensorctl.load('a.tckpt'), weights), tensorctl.diff('a.tckpt', 'b.tckpt').equal)

signal.signal(signal.SIGALRM, signal.default_int_handler)
signal.setitimer(signal.ITIMER_REAL, 0.2)
try: tensorctl.save(np.broadcast_to(weights, (50_000, weights.size)), 'null.npy')
except KeyboardInterrupt: print('interrupted')
""")
    assert printed == "no thread\nTrue True\ninterrupted\n"


def test_system_errors_have_their_numbers():
    tensorctl.save({}, "x.tckpt")
    for kind, number, file, call in (
        (tensorctl.InputOutputError, errno.ENOSPC, "/dev/full", lambda: tensorctl.save({}, "/dev/full")),
        (tensorctl.InputOutputError, errno.ENOTDIR, "x.tckpt/y", lambda: tensorctl.load("x.tckpt/y")),
        (tensorctl.NotFoundError, errno.ENOENT, "missing", lambda: tensorctl.load("missing")),
        (tensorctl.ExistsError, errno.EEXIST, "x.tckpt", lambda: tensorctl.save({}, "x.tckpt", overwrite=False)),
    ):
        with pytest.raises(kind) as caught:
            call()
        for error in (caught.value, pickle.loads(pickle.dumps(caught.value))):
            assert (type(error), error.errno, error.strerror) == (kind, number, os.strerror(number))
            assert error.filename == error.file == file and str(error).startswith(f"{file}: ")


def test_a_lack_of_permission_has_its_number():
    os.mkdir("closed", 0o111)
    tensorctl.save({}, "secret.tckpt")
    os.chmod("secret.tckpt", 0)
    printed = run(f"""
{LEAVE_ROOT}
from tensorctl import load, save
for call in (lambda: load('secret.tckpt'), lambda: load('closed'), lambda: save({{}}, 'closed/x')):
    try: call()
    except tensorctl.InputOutputError as error: print(error.errno)
""")
    os.chmod("closed", 0o755)
    assert printed == f"{errno.EACCES}\n" * 3
