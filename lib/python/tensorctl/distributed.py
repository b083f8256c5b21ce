"""Storage for torch.distributed.checkpoint: a .tckpt file from each rank, and an index that commits the set.

dcp.save(state, storage_writer=tensorctl.distributed.Writer("step-100", compress="fast"))
dcp.load(state, storage_reader=tensorctl.distributed.Reader("step-100"))
"""

from ._set_reader import Reader
from ._set_writer import Writer

__all__ = ["Reader", "Writer"]
