"""A second reader of .tckpt files, written from docs/format.md and checkpoint.proto alone."""

import os
import re
import struct
import subprocess
from functools import cache
from itertools import accumulate, pairwise
from math import prod
from pathlib import Path

import ml_dtypes
import numpy as np
import zstandard
from google.protobuf import descriptor_pb2, message, message_factory
from xxhash import xxh3_64_intdigest

PROTO = Path(__file__).resolve().parents[2] / "proto"
MAGIC = b"\x89TCKPT"
HEADER, TRAILER = struct.Struct("<9sI"), struct.Struct("<2sQQQ6s")
RAW, PLANES, EXPONENT_PLANES, MAGNITUDE_PLANES, PAIRED_PLANES = range(5)
SAME, SLICES, SPARSE, DENSE = range(4)
COO, CSR, CSC, BSR, BSC = range(5)
PLANE_COUNTS = {RAW: (0,), PLANES: (1, 2, 4, 8), EXPONENT_PLANES: (2, 4)}
PLANE_COUNTS |= {MAGNITUDE_PLANES: (3, 5), PAIRED_PLANES: (3, 5)}
BLOCK_BYTES = {
    32: dict(q4_0=18, q4_1=20, q5_0=22, q5_1=24, q8_0=34, q8_1=36, iq4_nl=18, mxfp4=17),
    64: dict(nvfp4=36, q2_0=18),
    128: dict(q1_0=18),
    256: dict(q2_k=84, q3_k=110, q4_k=144, q5_k=176, q6_k=210, q8_k=292, iq4_xs=136, tq1_0=54, tq2_0=66)
    | dict(iq2_xxs=66, iq2_xs=74, iq2_s=82, iq3_xxs=98, iq3_s=110, iq1_s=50, iq1_m=56),
}
BLOCKS = {name: (count, size) for count, sizes in BLOCK_BYTES.items() for name, size in sizes.items()}
NUMPY_NAMES = dict(bf16="bfloat16", f8_e4m3="float8_e4m3fn", f8_e8m0="float8_e8m0fnu")
NUMPY_PREFIXES = dict(f="float", c="complex", i="int", u="uint", qint="int", quint="uint", bool="bool")


class RefusedError(Exception):
    pass


def require(condition, reason):
    if not condition:
        raise RefusedError(reason)


@cache
def manifest_class():
    command = ["protoc", f"--proto_path={PROTO}", "--descriptor_set_out=/dev/stdout", "tensorctl/v1/checkpoint.proto"]
    descriptors = descriptor_pb2.FileDescriptorSet.FromString(subprocess.check_output(command))
    return message_factory.GetMessages(descriptors.file)["tensorctl.v1.Manifest"]


@cache
def dtype_names():
    values = manifest_class().DESCRIPTOR.file.enum_types_by_name["DType"].values
    return {value.number: value.name.removeprefix("DTYPE_").lower() for value in values if value.number}


def dtype_name(dtype):
    require(dtype in dtype_names(), f"unknown dtype {dtype}")
    return dtype_names()[dtype]


def bit_width(name):
    return 8 if name == "bool" else int(re.search(r"\d+", name)[0])


def is_strided(name):
    return name != "string" and name not in BLOCKS and bit_width(name) >= 8


def numpy_dtype(dtype):
    name = dtype_name(dtype)
    require(is_strided(name), f"{name} elements have no address of their own")
    return np.dtype(NUMPY_NAMES.get(name) or re.sub("^[a-z]+", lambda prefix: NUMPY_PREFIXES[prefix[0]], name))


def read_tree(values):
    """A map becomes a list of pairs, since keys may be unhashable. An object becomes (class name, children)."""
    stack = []
    for value in reversed(values):
        kind = value.WhichOneof("kind")
        content = getattr(value, kind) if kind else None
        if kind == "object":
            content = content.class_name, pop_children(stack, content.argument_count + content.has_state)
        elif kind == "map_size":
            children = pop_children(stack, 2 * content)
            content = list(zip(children[::2], children[1::2], strict=True))
        elif kind in ("list_size", "tuple_size"):
            content = (list if kind == "list_size" else tuple)(pop_children(stack, content))
        elif kind == "big_integer":
            require(re.fullmatch("-?[1-9][0-9]*", content), f"{content!r} is not an integer")
            content = int(content)
        stack.append(content)
    require(len(stack) <= 1, "the values are more than one tree")
    return stack[0] if stack else None


def pop_children(stack, count):
    require(count <= len(stack), "a container lacks children")
    return [stack.pop() for _ in range(count)]


def check_graphs(graphs):
    referred = []
    for place, graph in enumerate(graphs):
        held = list(graph.functions)
        for attribute in (attribute for node in graph.nodes for attribute in node.attributes):
            read_tree(attribute.value)
            held += attribute.graphs
        require(all(child < place for child in held), "a graph comes before one that it holds")
        referred += held
    require(sorted(referred) == list(range(len(graphs) - 1)), "the graphs are not one tree")


def read_manifest(data):
    require(len(data) >= HEADER.size + TRAILER.size, "too short for a .tckpt file")
    start, version = HEADER.unpack_from(data)
    tag, offset, size, checksum, end = TRAILER.unpack(data[-TRAILER.size :])
    require((start, tag, end) == (b"\x0a\x06" + MAGIC + b"\x15", b"\x32\x1e", MAGIC), "no .tckpt header or trailer")
    require(HEADER.size < offset == len(data) - TRAILER.size - size, "the manifest is misplaced")
    encoded = data[offset : offset + size]
    require(xxh3_64_intdigest(encoded, seed=version) == checksum, "the manifest's checksum is wrong")
    require(version == 1, f"unknown version {version}")
    tag_and_length_size = 1 + max(1, -(-size.bit_length() // 7))
    try:
        return manifest_class().FromString(encoded), offset - tag_and_length_size
    except message.DecodeError as error:
        raise RefusedError(f"the manifest does not parse: {error}") from error


def sized_chunks(stream):
    require(stream.chunk_size or not stream.size, "a chunk size of 0")
    starts = range(0, stream.size, stream.chunk_size or 1)
    require(len(starts[: len(stream.chunks) + 1]) == len(stream.chunks), "the chunks do not make up their stream")
    return [(c, at, min(stream.chunk_size, stream.size - at)) for c, at in zip(stream.chunks, starts, strict=True)]


def decoded_plane_sizes(chunk, size):
    require(chunk.codec in PLANE_COUNTS, f"unknown codec {chunk.codec}")
    require(len(chunk.plane_sizes) in PLANE_COUNTS[chunk.codec], "the planes do not fit their codec")
    if chunk.codec == RAW:
        return []
    width = len(chunk.plane_sizes) - (chunk.codec in (MAGNITUDE_PLANES, PAIRED_PLANES))
    require(size % width == 0, "the planes do not fit their chunk")
    count, rare_size = size // width, chunk.plane_sizes[-1]
    sizes = [count] * width
    if chunk.codec == MAGNITUDE_PLANES:
        require(count % 4 == rare_size % 2 == 0 and 2 <= rare_size <= count, "the planes do not fit their chunk")
        sizes[-2:] = count // 4 * 3, count, rare_size
    elif chunk.codec == PAIRED_PLANES:
        require(count % 2 == 0 and rare_size % 4 == 1 and rare_size <= count, "the planes do not fit their chunk")
        sizes[-1:] = count // 2, rare_size
    require(all(a <= b for a, b in zip(chunk.plane_sizes, sizes, strict=True)), "a plane is larger than its content")
    return sizes


def stored_size(chunk, size):
    delta = chunk.delta
    require(delta.kind in (SAME, SLICES, SPARSE, DENSE), f"unknown delta kind {delta.kind}")
    require(delta.values_size <= size and delta.stored_index_size <= delta.index_size <= size, "a delta is too large")
    if delta.kind != SAME:
        require(delta.width in (1, 2, 4, 8), f"a delta of width {delta.width}")
        require(size % delta.width == delta.values_size % delta.width == 0, "a delta is not whole elements")
    decoded = delta.values_size if chunk.HasField("delta") else size
    stored = delta.stored_index_size + (sum(chunk.plane_sizes) if decoded_plane_sizes(chunk, decoded) else decoded)
    require(stored <= size, "a chunk is stored in more bytes than it decodes to")
    return stored


def inflate(stored, size):
    if len(stored) < size:
        try:
            require(zstandard.frame_content_size(stored) in (-1, size), "a zstd frame has the wrong size")
            stored = zstandard.ZstdDecompressor().decompress(stored, max_output_size=size, allow_extra_data=False)
        except zstandard.ZstdError as error:
            raise RefusedError(f"a bad zstd frame: {error}") from error
    require(len(stored) == size, "a plane or index has the wrong size")
    return np.frombuffer(stored, np.uint8)


def split_magnitudes(rest, symbols, rare):
    first, rare = rare.view("<u2")[0], rare.view("<u2")[1:]
    require(np.count_nonzero(symbols == 255) == len(rare), "the rare magnitudes do not match their symbols")
    magnitudes = first + symbols.astype(np.uint16)
    magnitudes[symbols == 255] = rare
    low, middle, high = rest.reshape(3, -1) >> 5 & 3
    spread = low | middle << 2 | high << 4
    mantissas = np.concatenate([rest & 0x9F, spread & 0x1F | (spread & 0x20) << 2]) | (magnitudes & 3) << 5
    return mantissas.astype(np.uint8), (magnitudes >> 2).astype(np.uint8)


def split_pairs(pairs, rare):
    exponents = rare[0] + np.concatenate([pairs & 15, pairs >> 4])
    for entry in rare[1:].view("<u4").tolist():
        require(entry >> 8 < len(exponents), "a rare exponent is outside its chunk")
        exponents[entry >> 8] = entry & 255
    return exponents


def decode(chunk, stored, size):
    if chunk.codec == RAW:
        return np.frombuffer(stored, np.uint8)
    bounds, sizes = pairwise(accumulate(chunk.plane_sizes, initial=0)), decoded_plane_sizes(chunk, size)
    planes = [inflate(stored[start:end], full) for (start, end), full in zip(bounds, sizes, strict=True)]
    if chunk.codec == MAGNITUDE_PLANES:
        planes[-3:] = split_magnitudes(*planes[-3:])
    elif chunk.codec == PAIRED_PLANES:
        planes[-2:] = [split_pairs(*planes[-2:])]
    if chunk.codec != PLANES:
        mantissas, exponents = planes[-2:]
        planes[-2:] = exponents << 7 | mantissas & 0x7F, mantissas & 0x80 | exponents >> 1
    return np.stack(planes, axis=1).ravel()


def apply_delta(chunk, stored, target):
    delta = chunk.delta
    require(xxh3_64_intdigest(target) == delta.base_checksum, "the base has changed")
    index = inflate(stored[: delta.stored_index_size], delta.index_size)
    values = decode(chunk, stored[delta.stored_index_size :], delta.values_size)
    require(delta.kind in (SLICES, SPARSE) or not len(index), "a delta has an index that its kind does not use")
    if delta.kind == SAME:
        require(not len(values), "an unchanged chunk has values")
    elif delta.kind == SLICES:
        require(len(index) % 8 == 0, "the slices are not pairs")
        slices = index.view("<u4").reshape(-1, 2).tolist()
        require(sum(size for _, size in slices) == len(values), "the slices do not match their values")
        require(all(sum(a) <= b[0] for a, b in pairwise(slices)), "the slices overlap or are out of order")
        for offset, size in slices:
            require(offset + size <= len(target), "a slice is outside its chunk")
            target[offset : offset + size], values = values[:size], values[size:]
    else:
        elements, changes = target.view(f"<u{delta.width}"), index != 255
        ends = np.cumsum(index.astype(np.int64) + changes)
        places = ends[changes] - 1 if delta.kind == SPARSE else np.arange(len(elements))
        require(len(places) * delta.width == len(values), "the differences do not match their elements")
        require(np.all(ends <= len(elements)), "an index leads outside its chunk")
        differences = values.view(elements.dtype)
        elements[places] += (differences >> 1) ^ -(differences & 1)


def convert_floats(values, dtype):
    """Casts do not agree on NaN payloads, so those are moved by hand. Every NaN comes out quiet."""
    with np.errstate(all="ignore"):
        result = (values.astype(np.float32) if dtype == ml_dtypes.bfloat16 else values).astype(dtype)
        is_nan = np.isnan(values)
    old, new = ml_dtypes.finfo(values.dtype), ml_dtypes.finfo(dtype)
    bits = values.view(f"<u{values.itemsize}")[is_nan].astype(np.uint64)
    payload = bits << 64 - old.nmant >> 64 - new.nmant | 1 << new.nmant - 1
    sign, exponent = bits >> old.bits - 1 << new.bits - 1, (1 << new.nexp) - 1 << new.nmant
    result.view(f"<u{result.itemsize}")[is_nan] = sign | exponent | payload
    return result


def apply_flags(values, tensor):
    name = dtype_name(tensor.dtype)
    if tensor.conjugate and values.dtype.kind == "c":
        values = np.conjugate(values)
    if tensor.negate:
        require(is_strided(name) and name not in ("bool", "f8_e8m0"), f"negate is not defined for {name}")
        if values.dtype.kind in "iuc":
            return np.negative(values)
        # Arithmetic on the small floats would change NaN payloads.
        bits = values.view(f"<u{values.itemsize}")
        flipped = bits ^ 1 << bit_width(name) - 1
        values = (np.where(bits & 0x7F, flipped, bits) if name.endswith("fnuz") else flipped).view(values.dtype)
    return values


def strings_size(data, count):
    end = 0
    for _ in range(count):
        require(end + 8 <= len(data), "a string is outside its storage")
        end += 8 + struct.unpack_from("<Q", data, end)[0]
    return end


def packed_size(name, shape):
    if name not in BLOCKS:
        return -(-prod(shape) * bit_width(name) // 8)
    count, size = BLOCKS[name]
    require(shape and shape[-1] % count == 0, "the last dimension is not whole blocks")
    return prod(shape) // count * size


def add_at(dense, coordinates, values):
    require(len(coordinates) <= dense.ndim, "more coordinates than dimensions")
    require(values.shape[1:] == dense.shape[len(coordinates) :], "sparse values have the wrong shape")
    for along, size in zip(coordinates, dense.shape, strict=False):
        require(along.shape == values.shape[:1], "sparse indices have the wrong shape")
        require(np.all((along >= 0) & (along < size)), "a sparse index is outside its tensor")
    # The extra axis lets a tensor have no sparse dimensions.
    np.add.at(dense[None], (np.zeros(len(values), int), *coordinates), values)


def add_lines(dense, layout, starts, indices, values):
    require(dense.ndim >= 2, "a compressed sparse tensor has under two dimensions")
    if layout in (BSR, BSC):
        (rows, columns, *rest), block = dense.shape, values.shape[1:3]
        require(len(block) == 2 and all(block) and rows % block[0] == columns % block[1] == 0, "blocks do not fit")
        dense = dense.reshape(rows // block[0], block[0], columns // block[1], block[1], *rest).swapaxes(1, 2)
    if layout in (CSC, BSC):
        dense = dense.swapaxes(0, 1)
    require(len(starts) == len(dense) + 1, "sparse starts have the wrong shape")
    require(starts[0] == 0 and starts[-1] == len(indices) and np.all(starts[:-1] <= starts[1:]), "bad sparse starts")
    add_at(dense, (np.repeat(np.arange(len(dense)), np.diff(starts)), indices), values)


class Checkpoint:
    def __init__(self, path, dependents=()):
        self.path, self.dependents, self.base, self.chunks = Path(path), dependents, None, {}
        require(self.path.resolve() not in dependents, "a checkpoint is its own base")
        self.data = self.path.read_bytes()
        self.manifest, data_end = read_manifest(self.data)
        for feature in self.manifest.required_features:
            require(feature == "base", f"unknown feature {feature}")
        self.check_streams(data_end)
        self.tensors = {}
        for tensor in self.manifest.tensors:
            require(tensor.name not in self.tensors, f"duplicate tensor name {tensor.name}")
            self.tensors[tensor.name] = tensor
        read_tree(self.manifest.metadata)
        check_graphs(self.manifest.graphs)
        for storage in self.manifest.storages:
            self.check_storage(storage)
        for tensor in self.manifest.tensors:
            self.check_tensor(tensor)

    def check_streams(self, data_end):
        has_base = "base" in self.manifest.required_features
        require(has_base or not self.manifest.base, "a base needs the feature base")
        position, used = HEADER.size, {storage.stream for storage in self.manifest.storages}
        for stream in (stream for place, stream in enumerate(self.manifest.streams) if place in used):
            end = 0
            for part in stream.base_ranges:
                require(has_base, "a base range needs the feature base")
                require(end <= part.stream_offset <= stream.size - part.size, "a base range is misplaced")
                end = part.stream_offset + part.size
            for chunk, _, size in sized_chunks(stream):
                require(has_base or not chunk.HasField("delta"), "a delta needs the feature base")
                if length := stored_size(chunk, size):
                    require(position <= chunk.file_offset <= data_end - length, "a chunk overlaps or is outside data")
                    position = chunk.file_offset + length

    def check_storage(self, storage):
        require(storage.stream < len(self.manifest.streams), "a storage has no stream")
        end = storage.stream_offset + storage.size
        require(end <= self.manifest.streams[storage.stream].size, "a storage is outside its stream")
        if storage.stored_dtype or storage.dtype:
            narrow, wide = dtype_name(storage.stored_dtype), dtype_name(storage.dtype)
            require(narrow in ("f16", "bf16") and wide in ("f32", "f64") and storage.size % 2 == 0, "a bad widening")

    def check_tensor(self, tensor):
        dtype_name(tensor.dtype)
        require(len(tensor.strides) in (0, len(tensor.shape)), "the strides do not match the shape")
        if tensor.HasField("sparse"):
            sparse = tensor.sparse
            require(sparse.layout in (COO, CSR, CSC, BSR, BSC), f"unknown sparse layout {sparse.layout}")
            parts = sparse.values, sparse.indices, sparse.starts
            require(not any(part.HasField("sparse") for part in parts), "a part of a sparse tensor is sparse")
        elif prod(tensor.shape):
            require(tensor.HasField("storage") and tensor.storage < len(self.manifest.storages), "a missing storage")

    def reference(self, stream, start, size):
        result = np.zeros(size, np.uint8)
        for part in stream.base_ranges:
            at = part.stream_offset
            low, high = max(start, at), min(start + size, at + part.size)
            if low < high:
                result[low - start : high - start] = self.base_bytes(part)[low - at : high - at]
        return result

    def base_bytes(self, part):
        require(part.tensor in self.open_base().tensors, f"the base has no tensor {part.tensor}")
        tensor = self.base.tensors[part.tensor]
        name = dtype_name(tensor.dtype)
        require(name != "string" and not tensor.HasField("sparse"), "a base range is sparse or of strings")
        values = self.base.values(tensor)
        if part.axes:
            require(sorted(part.axes) == list(range(values.ndim)), "the axes are not a permutation")
            values = values.transpose(list(part.axes))
        if part.dtype:
            require(dtype_name(part.dtype) in ("f16", "bf16"), "a base range rounds to neither f16 nor bf16")
            values = convert_floats(values, numpy_dtype(part.dtype)) if name in ("f32", "f64") else values
        require(part.size <= values.nbytes, "a base range is outside its tensor")
        return np.frombuffer(values.tobytes(), np.uint8, part.size)

    def open_base(self):
        if not self.base:
            path = os.fsdecode(self.manifest.base)
            first, *rest = path.split("/")
            require(first and ".." not in rest, f"a bad base path {path}")
            self.base = Checkpoint(self.path.parent / path, (*self.dependents, self.path.resolve()))
        return self.base

    def chunk_bytes(self, stream, chunk, start, size):
        stored = self.data[chunk.file_offset : chunk.file_offset + stored_size(chunk, size)]
        is_same = chunk.HasField("delta") and chunk.delta.kind == SAME
        require(is_same or xxh3_64_intdigest(stored) == chunk.checksum, "a chunk's checksum is wrong")
        if not chunk.HasField("delta"):
            return decode(chunk, stored, size)
        result = self.reference(stream, start, size)
        apply_delta(chunk, stored, result)
        return result

    def storage_bytes(self, place):
        """Reads only the storage's own chunks, so that a bad one refuses no other storage."""
        storage = self.manifest.storages[place]
        stream, at = self.manifest.streams[storage.stream], storage.stream_offset
        data = np.zeros(storage.size, np.uint8)
        for chunk, start, size in sized_chunks(stream):
            low, high = max(start, at), min(start + size, at + storage.size)
            if low < high:
                if (storage.stream, start) not in self.chunks:
                    self.chunks[storage.stream, start] = self.chunk_bytes(stream, chunk, start, size)
                data[low - at : high - at] = self.chunks[storage.stream, start][low - start : high - start]
        if storage.stored_dtype:
            data = convert_floats(data.view(numpy_dtype(storage.stored_dtype)), numpy_dtype(storage.dtype))
        return data.view(np.uint8)

    def values(self, tensor):
        """A dense copy with the flags applied. Packed, block and string tensors come as flat bytes."""
        self.check_tensor(tensor)
        return apply_flags(self.densify(tensor) if tensor.HasField("sparse") else self.view(tensor).copy(), tensor)

    def view(self, tensor):
        name, shape = dtype_name(tensor.dtype), list(tensor.shape)
        if not prod(shape):
            return np.zeros(shape, numpy_dtype(tensor.dtype)) if is_strided(name) else np.zeros(0, np.uint8)
        data, offset = self.storage_bytes(tensor.storage), tensor.byte_offset
        row_major = [prod(shape[axis + 1 :]) for axis in range(len(shape))]
        strides = list(tensor.strides) or row_major
        if not is_strided(name):
            size = strings_size(data[offset:], prod(shape)) if name == "string" else packed_size(name, shape)
            require(strides == row_major, f"a {name} tensor is not row-major")
            require(offset + size <= len(data), "a view is outside its storage")
            require(name != "string" or offset + size == len(data), "strings end before their storage")
            return data[offset : offset + size]
        dtype = numpy_dtype(tensor.dtype)
        strides = [stride * dtype.itemsize if size > 1 else 0 for size, stride in zip(shape, strides, strict=True)]
        reach = [(size - 1) * stride for size, stride in zip(shape, strides, strict=True)]
        first, last = offset + sum(min(r, 0) for r in reach), offset + sum(max(r, 0) for r in reach)
        require(first >= 0 and last + dtype.itemsize <= len(data), "a view is outside its storage")
        return np.ndarray(shape, dtype, data, offset, strides)

    def densify(self, tensor):
        sparse, dense = tensor.sparse, np.zeros(list(tensor.shape), numpy_dtype(tensor.dtype))
        values, indices = self.values(sparse.values), self.sparse_indices(sparse.indices)
        require(values.dtype == dense.dtype and values.ndim, "sparse values have the wrong dtype or shape")
        if sparse.layout == COO:
            add_at(dense, indices, values)
            return dense
        starts = self.sparse_indices(sparse.starts)
        batches = starts.shape[:-1]
        require(all(a.shape[: len(batches)] == batches for a in (dense, indices, values)), "sparse batches differ")
        for batch in np.ndindex(batches):
            add_lines(dense[batch], sparse.layout, starts[batch], indices[batch], values[batch])
        return dense

    def sparse_indices(self, part):
        require(dtype_name(part.dtype) in ("i32", "i64") and part.shape, "sparse indices are not lists of i32 or i64")
        return self.values(part)
