"""Data in a PyTorch or NumPy file that is not read is named, and no command passes over it."""

import pickle
import shutil
import zipfile
from pathlib import Path

import numpy as np
import old_torch
import pytest
import tensorctl as package
import torch
from helpers import hash_of, hashes, report, tensorctl

pytestmark = pytest.mark.filterwarnings("ignore:TypedStorage", "ignore::DeprecationWarning")

READ, UNREAD = torch.arange(4.0), torch.ones(100)


def twice(save):
    def write(path):
        with Path(path).open("wb") as file:
            save({"w": READ}, file)
            save({"other": UNREAD}, file)

    return write


def two_arrays(path):
    with Path(path).open("wb") as file:
        np.save(file, READ.numpy())
        np.save(file, UNREAD.numpy())


def two_arrays_in_a_member(path):
    two_arrays("member")
    with zipfile.ZipFile(path, "w") as archive:
        archive.write("member", "w.npy")


def with_record(name):
    def write(path):
        torch.save({"w": READ}, path)
        with zipfile.ZipFile(path, "a") as archive:
            archive.writestr(f"{Path(path).stem}/{name}", UNREAD.numpy().tobytes())

    return write


def unzipped_with_record(path):
    with_record("data/7")("a.pt")
    shutil.unpack_archive("a.pt", path, "zip")


def dropped_from_the_stack(path):
    """The pickle builds one tensor, pops it, and then builds the saved object."""
    first, second = (pickle.dumps(value, 2) for value in (UNREAD, {"w": READ}))
    Path(path).write_bytes(first.removesuffix(pickle.STOP) + pickle.POP + second)


def structured_array(path):
    Path(path).write_bytes(pickle.dumps({"w": READ, "table": np.zeros(3, dtype=[("x", "f4"), ("y", "i4")])}))


def tar_with_record(path):
    old_torch.write_tar(old_torch.tar_members({"w": READ}, unused=[UNREAD]), path)


def tar_with_member(path):
    old_torch.write_tar(old_torch.tar_members({"w": READ}) | {"notes": b"more"}, path)


CASES = {
    "two_saves.pt": (twice(old_torch.save), "after the saved object"),
    "two_pickles.pkl": (twice(pickle.dump), "after the saved object"),
    "two_dicts.npy": (twice(lambda value, file: np.save(file, value)), "after the saved object"),
    "two_arrays.npy": (two_arrays, "528 bytes after the array"),
    "two_arrays.npz": (two_arrays_in_a_member, '528 bytes after the array "w"'),
    "storage.pt": (with_record("data/7"), "data/7"),
    "record.pt": (with_record("optimizer.bin"), "optimizer.bin"),
    "unzipped": (unzipped_with_record, "data/7"),
    "dropped.pkl": (dropped_from_the_stack, "f32 [100]"),
    "structured.pkl": (structured_array, "table"),
    "tar_record.pth": (tar_with_record, "that the saved object does not refer to"),
    "tar_member.pth": (tar_with_member, "notes"),
}


def assert_no_verdict(path, detail):
    (unread,) = report("inspect", path)["unread"]
    assert detail in unread["detail"]
    assert unread["detail"] in tensorctl("inspect", path).stdout
    assert unread["detail"] in tensorctl("convert", path, "out.tckpt", "--strict", status=2).stderr
    assert not Path("out.tckpt").exists()
    assert unread["detail"] in tensorctl("convert", path, "out.tckpt").stderr
    assert tensorctl("diff", path, "out.tckpt", status=1).stdout.startswith("incomplete")
    tensorctl("diff", path, "out.tckpt", "--allow", "unread")
    assert f"{path}: incomplete" in tensorctl("verify", path, status=1).stdout


@pytest.mark.parametrize("path", CASES)
def test_unread_data_is_named_and_withholds_every_verdict(path):
    write, detail = CASES[path]
    write(path)
    assert list(hashes(path).values()) == [hash_of(READ)]
    assert_no_verdict(path, detail)
    with pytest.warns(package.UnreadDataWarning):
        package.load(path)


def test_two_zip_archives_in_one_file():
    twice(torch.save)("a.pt")
    assert hashes("a.pt") in ({"w": hash_of(READ)}, {"other": hash_of(UNREAD)})
    assert_no_verdict("a.pt", "bytes")
