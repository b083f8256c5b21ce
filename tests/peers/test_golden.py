import json
from pathlib import Path

import pytest
import xxhash
from tckpt_reader import PLANE_COUNTS, SPARSE, Checkpoint, RefusedError, dtype_names, read_tree

GOLDEN = Path(__file__).resolve().parents[2] / "testdata/golden"
VALID = sorted(GOLDEN.glob("valid/*.tckpt"))
INVALID = {
    "version_2": "version 2",
    "unknown_feature": "holograms",
    "unknown_dtype": "dtype 127",
    "duplicate_name": "duplicate",
    "view_outside_storage": "outside its storage",
    "wrong_checksum": "chunk's checksum",
    "overlapping_chunks": "overlap",
    "three_planes": "planes",
    "storage_outside_stream": "outside its stream",
    "missing_child": "children",
    "loose_graph": "one tree",
    "unknown_codec": "codec 99",
    "unknown_delta_kind": "delta kind 99",
    "unknown_layout": "layout 99",
    "changed_base": "has changed",
}


def describe(checkpoint):
    return [
        {
            "xxh128": xxhash.xxh3_128_hexdigest(checkpoint.values(tensor).tobytes()),
            "name": name.decode(errors="backslashreplace"),
            "dtype": dtype_names()[tensor.dtype],
            "shape": list(tensor.shape),
        }
        for name, tensor in checkpoint.tensors.items()
    ]


@pytest.mark.parametrize("path", VALID, ids=lambda path: path.stem)
def test_the_second_reader_finds_the_recorded_tensors(path):
    expected = json.loads(path.with_suffix(".json").read_text())["tensors"]
    keys = ("xxh128", "name", "dtype", "shape")
    assert describe(Checkpoint(path)) == [{key: tensor[key] for key in keys} for tensor in expected]


@pytest.mark.parametrize("path", sorted(GOLDEN.glob("invalid/*")), ids=lambda path: path.stem)
def test_the_second_reader_refuses_the_invalid_files(path):
    with pytest.raises(RefusedError, match=INVALID[path.stem]):
        describe(Checkpoint(path))


def test_the_second_reader_finds_the_metadata_and_the_graph():
    manifest = Checkpoint(GOLDEN / "valid/every_feature.tckpt").manifest
    metadata = dict(read_tree(manifest.metadata))
    assert metadata[b"epoch"] == 3
    assert metadata[1, b"key"] == -(2**128)
    assert metadata[b"args"] == (b"argparse.Namespace", [b"x", [(b"w", b"weight")]])
    product, condition = manifest.graphs[-1].nodes
    assert read_tree(product.attributes[1].value) == [0, -1]
    assert [manifest.graphs[place].name for place in condition.attributes[0].graphs] == [b"then", b"then"]


def test_the_golden_files_use_every_field_and_every_enum_value():
    used = set()

    def note(message):
        for field in message.DESCRIPTOR.fields:
            if field.enum_type:
                used.add(field.enum_type.values_by_number[getattr(message, field.name)].name)
        for field, value in message.ListFields():
            used.add(field.full_name)
            for child in (value if field.is_repeated else [value]) if field.message_type else []:
                note(child)

    for path in VALID:
        manifest = Checkpoint(path).manifest
        note(manifest)
    fields = [
        field
        for name, message in manifest.DESCRIPTOR.file.message_types_by_name.items()
        for field in message.fields
        if name != "File"
    ]
    values = {value.name for field in fields if field.enum_type for value in field.enum_type.values}
    assert ({field.full_name for field in fields} | values) - used == set()


def test_the_golden_files_have_the_cases_that_a_reader_could_get_wrong():
    streams = [stream for path in VALID for stream in Checkpoint(path).manifest.streams]
    chunks = [chunk for stream in streams for chunk in stream.chunks]
    planes = {(chunk.codec, len(chunk.plane_sizes)) for chunk in chunks}
    assert planes == {(codec, count) for codec, counts in PLANE_COUNTS.items() for count in counts}
    assert {chunk.delta.width for chunk in chunks if chunk.delta.kind == SPARSE} == {1, 2, 4, 8}
    assert any(chunk.delta.stored_index_size < chunk.delta.index_size for chunk in chunks)
    assert any(stream.base_ranges and len(stream.chunks) > 1 for stream in streams)
    ranges = [part for stream in streams for part in stream.base_ranges]
    assert [1, 2, 0] in [list(part.axes) for part in ranges]
    assert {dtype_names()[part.dtype] for part in ranges if part.dtype} == {"f16", "bf16"}
