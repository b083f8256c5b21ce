"""Writes objects as earlier versions of Python and torch did, which the installed ones only read."""

import collections
import copyreg
import io
import pickle
import struct
import tarfile
import types

import torch
from torch import nn
from torch.nn.utils import parametrize


class Pickler(pickle._Pickler):
    """Also pickles a parametrized module, which torch refuses since its class is made at run time."""

    def reducer_override(self, value):
        if isinstance(value, nn.Module) and parametrize.is_parametrized(value):
            return copyreg._reconstructor, (type(value).__bases__[0], object, None), value.__dict__
        return NotImplemented


class Python2Pickler(Pickler):
    """Text is bytes, and an OrderedDict is made from a list of pairs."""

    def save(self, value, save_persistent_id=True):
        if type(value) is not str or not value.isascii():
            super().save(value, save_persistent_id)
        elif self.bin:
            self.write(pickle.BINSTRING + struct.pack("<i", len(value)) + value.encode())
        else:
            self.write(pickle.STRING + repr(value).encode() + b"\n")

    def reducer_override(self, value):
        if type(value) is collections.OrderedDict:
            return collections.OrderedDict, ([list(pair) for pair in value.items()],), vars(value) or None
        return super().reducer_override(value)


class Torch04Pickler(Pickler):
    """A parameter is a call of its class."""

    def reducer_override(self, value):
        if type(value) is nn.Parameter:
            return nn.Parameter, (value.data, value.requires_grad)
        return super().reducer_override(value)


class Torch03Pickler(Python2Pickler):
    """A parameter gets its values from its state: data, gradient, hooks, requires_grad and volatile."""

    def reducer_override(self, value):
        if type(value) is nn.Parameter:
            return nn.Parameter, (), (value.data, None, None, value.requires_grad, False)
        if type(value) is torch.Tensor:
            view = value.storage_offset(), tuple(value.shape), value.stride()
            return torch._utils._rebuild_tensor, (value._typed_storage(), *view)
        return super().reducer_override(value)


def save(value, path, pickler=Pickler, protocol=2, zipped=False):
    module = types.SimpleNamespace(__name__="pickle", Pickler=pickler, dump=pickle.dump)
    torch.save(value, path, pickle_module=module, pickle_protocol=protocol, _use_new_zipfile_serialization=zipped)


def tar_members(value, unused=()):
    """The members of the format of 2016. The tensors in `unused` are stored, though nothing refers to them."""
    tensors = list(unused)

    class TarPickler(Torch03Pickler):
        def persistent_id(self, value):
            if type(value) is not torch.Tensor:
                return None
            tensors.append(value)
            return str(len(tensors) - 1)

    def pickled(value):
        return pickle.dumps(value, protocol=2)

    main = io.BytesIO()
    TarPickler(main, protocol=2).dump(value)
    storages = {tensor.untyped_storage()._cdata: tensor for tensor in tensors}
    storage_records = pickled(len(storages))
    for key, tensor in storages.items():
        content = bytes(tensor.untyped_storage())
        storage_records += pickled((key, "cpu", getattr(torch, tensor._typed_storage()._pickle_storage_type())))
        storage_records += struct.pack("<q", len(content) // tensor.itemsize) + content
    tensor_records = pickled(len(tensors))
    for key, tensor in enumerate(tensors):
        numbers = tensor.dim(), *tensor.shape, *tensor.stride(), tensor.storage_offset()
        tensor_class = getattr(torch, tensor.type().removeprefix("torch."))
        tensor_records += pickled((key, tensor.untyped_storage()._cdata, tensor_class))
        tensor_records += struct.pack(f"<{len(numbers)}q", *numbers)
    return {
        "sys_info": pickled({"protocol_version": 1000, "little_endian": True}),
        "pickle": main.getvalue(),
        "tensors": tensor_records,
        "storages": storage_records + pickled([]),
    }


def write_tar(members, path):
    with tarfile.open(path, "w", format=tarfile.PAX_FORMAT) as archive:
        for name, content in members.items():
            header = tarfile.TarInfo(name)
            header.size = len(content)
            archive.addfile(header, io.BytesIO(content))
