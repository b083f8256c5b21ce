import re

import onnx
import pytest
from google.protobuf import message_factory
from helpers import ROOT, tensorctl
from schemas import assert_wire_compatible, our_schema


@pytest.mark.parametrize("name", ["onnx", "tensorflow", "bigdl"])
def test_the_field_numbers_in_the_code_are_those_of_the_schema(name):
    messages = {key.lower(): message for key, message in our_schema(name).message_types_by_name.items()}
    header = (ROOT / f"lib/formats/{name}/{name}_schema.h").read_text()
    enums = dict(re.findall(r"namespace (\w+) \{ enum : std::uint32_t \{(.*?)\}", header, re.DOTALL))
    enums.pop("map_entry", None)
    assert len(enums) > 5
    for message, fields in enums.items():
        declared = messages[message.replace("_", "")].fields_by_name
        for field, number in re.findall(r"(\w+) = (\d+)", fields):
            assert declared[field].number == int(number), (message, field)


def test_our_onnx_schema_is_that_of_onnx():
    assert_wire_compatible(our_schema("onnx").message_types_by_name["ModelProto"], onnx.ModelProto.DESCRIPTOR)


@pytest.mark.parametrize("name", ["sequential", "graph", "recurrent"])
def test_a_bigdl_copy_parses_to_the_same_modules_ids_and_storages(name):
    module = message_factory.GetMessageClass(our_schema("bigdl").message_types_by_name["BigDLModule"])

    def parsed(path):
        with open(path, "rb") as file:
            model = module.FromString(file.read())
        size = model.ByteSize()
        model.DiscardUnknownFields()
        assert model.ByteSize() == size
        entries = model.attr["global_storage"].name_attr_list_value.attr
        assert all(int(key) == entry.tensor_value.id for key, entry in entries.items())
        storages = {
            entry.tensor_value.storage.id: list(entry.tensor_value.storage.float_data) for entry in entries.values()
        }
        del model.attr["global_storage"]
        return model, storages

    source = ROOT / f"testdata/bigdl/{name}.bigdl"
    tensorctl("convert", source, "a.tckpt")
    tensorctl("convert", "a.tckpt", "a.bigdl", "--strict")
    assert parsed("a.bigdl") == parsed(source)
