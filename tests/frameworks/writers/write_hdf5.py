"""Saves datasets in each layout with h5py and models with Keras, and expects what h5py reads."""

import os
import zipfile
from pathlib import Path

os.environ.update(KERAS_BACKEND="jax", JAX_PLATFORMS="cpu")

import h5py
import keras
import ml_dtypes
import numpy as np
from expectation import expect, start

arguments = start()
random = np.random.default_rng(arguments.seed)
keras.utils.set_random_seed(arguments.seed)
SCALE = 1 if arguments.fixtures else int(random.integers(40, 60))


def datasets_in(source):
    found = {}

    def walk(group, path):
        for name, item in group.items():
            if isinstance(item, h5py.Group):
                walk(item, f"{path}{name}/")
            elif isinstance(item, h5py.Dataset):
                is_bf16 = item.attrs.get("dtype") == "bfloat16"
                found[path + name] = np.asarray(item[()]).view(ml_dtypes.bfloat16) if is_bf16 else item[()]

    with h5py.File(source) as file:
        walk(file, "")
    return found


def values(*shape, dtype="f4"):
    return (100 * random.normal(size=shape)).astype(dtype)


def add_chunked(file):
    rows, columns = 11 * SCALE, 7 * SCALE
    filters = {"compression": "gzip", "shuffle": True, "fletcher32": True}
    file.create_dataset("filtered", data=values(rows, columns), chunks=(4 * SCALE, 3 * SCALE), **filters)
    file.create_dataset("checked", data=np.arange(1000, 1005, dtype="i2"), chunks=(5,), fletcher32=True)
    file.create_dataset("grows", data=values(3 * SCALE, 5), chunks=(1, 2), maxshape=(4 * SCALE, None))
    file.create_dataset("grows_twice", data=values(3 * SCALE, 5), chunks=(2, 2), maxshape=(None, None), **filters)
    holes = file.create_dataset("holes", (rows, columns), "f8", chunks=(2, 3), fillvalue=1.5)
    holes[1:3, 2:5] = values(2, 3)
    if arguments.fixtures:
        return
    # These have so many chunks that their indexes get pages and further levels.
    file.create_dataset("paged", data=values(3000, 2), chunks=(1, 2))
    file.create_dataset("long", data=values(140_000, dtype="i1"), chunks=(1,), maxshape=(None,))
    file.create_dataset("deep", data=values(200, 150, dtype="i2"), chunks=(1, 1), maxshape=(None, None))
    file.create_dataset("streamed", data=values(2300, 2000), chunks=(2300, 2000), compression="gzip")
    file.create_dataset("cube", data=values(33, 170, 190), chunks=(7, 64, 50), compression="gzip", compression_opts=1)


def save_plain(name, libver):
    with h5py.File(name, "w", libver=libver) as file:
        file["a/b/w"] = values(3 * SCALE, 2 * SCALE)
        file["tied"] = file["a/b/w"]
        file["big_endian"] = values(5, dtype=">i4")
        file["flags"] = values(4) > 0
        file["complex"] = values(2, dtype="c8")
        file["words"] = ["größe", ""]
        file.create_dataset("unwritten", (3,), "f2", fillvalue=2)
        for number in range(10 if arguments.fixtures else 20_000):
            file[f"many/{number}"] = np.int8(number % 100)
        file.attrs.update({"step": 7, "name": "größe", "rates": [0.5, 0.25]})
        file["a"].attrs.update({f"number{number}": number for number in range(10)})
        file["a"].attrs["long"] = np.bytes_("x" * 5000)
        add_chunked(file)
    expect(name, datasets_in(name))


def save_unreadable():
    with h5py.File("unreadable.h5", "w") as file:
        file["w"] = np.arange(3, dtype="f4")
        file.create_dataset("lzf", data=np.zeros(100, "f4"), compression="lzf")
        file["table"] = np.zeros(2, [("a", "i4"), ("b", "f4")])
        file.create_dataset("outside", (4,), "f4", external=[("outside.bin", 0, 16)])
        layout = h5py.VirtualLayout((3,), "f4")
        layout[:] = h5py.VirtualSource(".", "w", (3,))
        file.create_virtual_dataset("virtual", layout)


def save_keras():
    width = 4 * SCALE
    layers = [keras.Input((width,)), keras.layers.Dense(width), keras.layers.Dense(width, dtype="bfloat16")]
    model = keras.Sequential(layers)
    model.save("model.keras")
    with zipfile.ZipFile("model.keras") as archive:
        expect("model.keras", datasets_in(archive.open("model.weights.h5")))
    Path("shards").mkdir()
    model.save_weights("shards/model.weights.json", max_shard_size=4.1 * width * (width + 1) / 2**30)
    shards = sorted(Path("shards").glob("*.h5"))
    assert len(shards) > 1
    expect("shards", {name: value for shard in shards for name, value in datasets_in(shard).items()})
    if not arguments.fixtures:
        keras.Sequential([keras.Input((8, 8, 3)), keras.layers.Conv2D(4, 3)]).save("legacy.h5")
        expect("legacy.h5", datasets_in("legacy.h5"))


save_plain("earliest.h5", "earliest")
save_plain("latest.h5", "latest")
save_unreadable()
save_keras()
