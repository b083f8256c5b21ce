"""Saves trees with Orbax in each of its layouts and with Flax, and expects what they restore."""

import os
from pathlib import Path

os.environ.update(JAX_PLATFORMS="cpu", XLA_FLAGS="--xla_force_host_platform_device_count=4", JAX_ENABLE_X64="1")

import flax.serialization
import jax
import ml_dtypes
import numpy as np
import orbax.checkpoint as ocp
from expectation import expect, start
from jax.sharding import Mesh, NamedSharding, PartitionSpec

arguments = start()
random = np.random.default_rng(arguments.seed)
MESH = Mesh(np.array(jax.devices()).reshape(2, 2), ("x", "y"))
DTYPES = "float64 float16 bfloat16 float8_e4m3fn int64 int8 uint16 bool complex64"


def values(dtype="float32", shape=None):
    shape = shape or ((4, 6) if arguments.fixtures else tuple(4 * random.integers(75, 250, 2)))
    return (10 * random.normal(size=shape)).astype(getattr(ml_dtypes, dtype, dtype))


def cut(array, *axes):
    return jax.device_put(array, NamedSharding(MESH, PartitionSpec(*axes)))


def arrays_in(tree):
    leaves = jax.tree_util.tree_leaves_with_path(tree)
    named = {jax.tree_util.keystr(path, simple=True, separator="."): leaf for path, leaf in leaves}
    return {name: leaf for name, leaf in named.items() if hasattr(leaf, "dtype")}


def random_tree(has_int4=False):
    tree = {"grid": cut(values(), "x", "y"), "layers": [{"w": values("bfloat16")}], "step": 7, "name": "größe"}
    if has_int4:
        tree["int4"] = np.array(random.integers(-8, 8, (3, 5)), ml_dtypes.int4)
    if not arguments.fixtures:
        tree["columns"] = cut(values(), None, ("x", "y"))
        tree["cube"] = cut(values(shape=(30, 120, 110)), None, "y", "x")
        tree["a/b.c"] = {dtype: values(dtype, (5, 3)) for dtype in DTYPES.split()}
    return tree


def save_item(name, tree, save_args=None, **layout):
    with ocp.Checkpointer(ocp.PyTreeCheckpointHandler(**layout)) as checkpointer:
        checkpointer.save(Path(name).resolve(), args=ocp.args.PyTreeSave(tree, save_args=save_args))
        restored = checkpointer.restore(Path(name).resolve())
    expect(name, arrays_in(restored))


def save_run():
    options = ocp.CheckpointManagerOptions(best_fn=lambda metrics: metrics["loss"], best_mode="min")
    with ocp.CheckpointManager(Path("run").resolve(), options=options) as manager:
        for step in (9, 10):
            state = {"w": values(shape=(20, 20)), "b": values(shape=(3,))}
            items = ocp.args.Composite(state=ocp.args.StandardSave(state), config=ocp.args.JsonSave({"width": 20}))
            manager.save(step, args=items, metrics={"loss": 1 / step})
        manager.wait_until_finished()
        expect("run", arrays_in({"state": manager.restore(manager.latest_step())["state"]}))


def save_flax(name, tree):
    Path(name).write_bytes(flax.serialization.to_bytes(tree))
    expect(name, arrays_in(flax.serialization.msgpack_restore(Path(name).read_bytes())))


save_item("ocdbt_zarr2", random_tree())
save_item("plain_zarr3", random_tree(has_int4=True), use_ocdbt=False, use_zarr3=True)
save_run()
if not arguments.fixtures:
    save_item("plain_zarr2", random_tree(), use_ocdbt=False)
    save_item("uncompressed", random_tree(), use_compression=False)
    tree = random_tree()
    small_chunks = jax.tree.map(lambda _: ocp.SaveArgs(chunk_byte_size=1 << 15), tree)
    save_item("ocdbt_zarr3", tree, small_chunks, use_zarr3=True)

save_flax("model.msgpack", {"layers": [{"w": values("bfloat16")}], "b": values(shape=(3,)), "step": 7, "z": 1 + 2j})
flax.serialization.MAX_CHUNK_SIZE = 40 if arguments.fixtures else 100_000
save_flax("checkpoint_7", {"big": values(), **{dtype: values(dtype, (3,)) for dtype in DTYPES.split()}})

# These hold the path of the save.
for mark in Path().rglob("commit_success.txt") if arguments.fixtures else ():
    mark.write_text("")
