"""Save, load, inspect, convert, compare and verify model checkpoints."""

from . import _core
from ._decoder import Object
from ._errors import (
    CorruptError,
    Error,
    ExistsError,
    InputOutputError,
    InvalidArgumentError,
    LimitError,
    LossyError,
    NotFoundError,
    UnreadDataWarning,
    UnstorableError,
    UnsupportedError,
)
from ._loading import Checkpoint, LazyTensor, load, open
from ._operations import average, convert, diff, inspect, show, verify
from ._results import (
    Base,
    ConvertResult,
    DiffResult,
    DiffTotals,
    FileInfo,
    GraphInfo,
    Histogram,
    IndexedSlices,
    InspectResult,
    Loss,
    NonFinite,
    PartInfo,
    PartStatus,
    Problem,
    QuantizationInfo,
    QuantizedGroup,
    Rounding,
    SaveResult,
    ShowResult,
    Statistics,
    TensorDiff,
    TensorInfo,
    TensorMatch,
    TensorType,
    Totals,
    Unread,
    VerifyResult,
)
from ._saving import save, save_async

__version__: str = _core.version

__all__ = [
    "Base", "Checkpoint", "ConvertResult", "CorruptError", "DiffResult", "DiffTotals", "Error", "ExistsError",
    "FileInfo", "GraphInfo", "Histogram", "IndexedSlices", "InputOutputError", "InspectResult",
    "InvalidArgumentError", "LazyTensor", "LimitError", "Loss", "LossyError", "NonFinite", "NotFoundError", "Object",
    "PartInfo", "PartStatus", "Problem", "QuantizationInfo", "QuantizedGroup", "Rounding", "SaveResult", "ShowResult",
    "Statistics", "TensorDiff", "TensorInfo", "TensorMatch", "TensorType", "Totals", "Unread", "UnreadDataWarning",
    "UnstorableError", "UnsupportedError", "VerifyResult", "average", "convert", "diff", "inspect", "load", "open",
    "save", "save_async", "show", "verify",
]  # fmt: skip
