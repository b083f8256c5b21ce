"""Writes the seeds of the targets "ranks", "orbax" and "archives" from the fixtures. Needs tensorstore."""

import shutil
import tarfile
import tempfile
from pathlib import Path

import tensorstore

TESTDATA = Path(__file__).resolve().parents[1]


def path(name: str) -> Path:
    result = TESTDATA / "fuzz" / name
    result.parent.mkdir(exist_ok=True)
    return result


def pack(name: str, folder: Path, pattern: str = "**/*") -> None:
    """In the form that open_in_memory() in tests/fuzz/targets.h reads."""
    files = sorted(filter(Path.is_file, folder.glob(pattern)))
    members = (f"\n==>{file.relative_to(folder)}\n".encode() + file.read_bytes() for file in files)
    path(f"{name}.folder").write_bytes(b"".join(members))


pack("ranks/zero2", TESTDATA / "deepspeed/zero2/global_step2")
pack("ranks/zero3", TESTDATA / "deepspeed/zero3")
pack("ranks/meshes", TESTDATA / "pytorch_ranks/meshes")
pack("ranks/sharded", TESTDATA / "pytorch_ranks/sharded")
pack("orbax/plain", TESTDATA / "jax/plain_zarr3")
pack("orbax/run", TESTDATA / "jax/run", "10/**/*")

# Small nodes give the tree several levels, and without compression a changed byte reaches the parser.
with tempfile.TemporaryDirectory() as scratch:
    item = TESTDATA / "jax/ocdbt_zarr2"
    source = tensorstore.KvStore.open({"driver": "ocdbt", "base": f"file://{item}/"}).result()
    config = {"compression": None, "max_decoded_node_bytes": 200, "max_inline_value_bytes": 40}
    copy = tensorstore.KvStore.open({"driver": "ocdbt", "base": f"file://{scratch}/", "config": config}).result()
    with tensorstore.Transaction(atomic=True) as transaction:
        for key in source.list().result():
            copy.with_transaction(transaction)[key] = source[key]
    for name in ("_METADATA", "_strings.json"):
        shutil.copy(item / name, scratch)
    pack("orbax/levels", Path(scratch))

for name in ("model.msgpack", "checkpoint_7"):
    shutil.copy(TESTDATA / "jax" / name, path(f"archives/{name}"))
with tarfile.open(path("archives/links.tar"), "w", format=tarfile.PAX_FORMAT) as archive:
    for name, kind in ((f"{'long' * 30}/blob", tarfile.REGTYPE), (f"{'long' * 30}/model.msgpack", tarfile.SYMTYPE)):
        header = tarfile.TarInfo(name)
        header.type, header.linkname = kind, "blob"
        header.size = path("archives/model.msgpack").stat().st_size if header.isreg() else 0
        with path("archives/model.msgpack").open("rb") as content:
            archive.addfile(header, content)
