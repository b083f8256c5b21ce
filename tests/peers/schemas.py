"""Our foreign schemas as descriptors, for holding them against the real ones."""

import subprocess
from pathlib import Path

from google.protobuf import descriptor_pb2, descriptor_pool

PROTO = Path(__file__).resolve().parents[2] / "proto"


def our_schema(name):
    file = f"tensorctl/foreign/{name}.proto"
    subprocess.run(["protoc", f"--proto_path={PROTO}", "--descriptor_set_out=schema.pb", file], check=True)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(descriptor_pb2.FileDescriptorSet.FromString(Path("schema.pb").read_bytes()).file[0])
    return pool.FindFileByName(file)


def assert_wire_compatible(ours, theirs, seen=None):
    """Each of our fields has their number, name and type. We may declare an enum as int32, and a message as bytes."""
    seen = set() if seen is None else seen
    seen.add(ours.full_name)
    for field in ours.fields:
        other = theirs.fields_by_number[field.number]
        assert (field.name, field.is_repeated) == (other.name, other.is_repeated), field.full_name
        stand_ins = {other.TYPE_ENUM: field.TYPE_INT32, other.TYPE_MESSAGE: field.TYPE_BYTES}
        assert field.type in (other.type, stand_ins.get(other.type)), field.full_name
        if field.message_type and field.message_type.full_name not in seen:
            assert_wire_compatible(field.message_type, other.message_type, seen)
