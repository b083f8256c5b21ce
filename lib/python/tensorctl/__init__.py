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
    RunWarning,
    UnreadDataWarning,
    UnstorableError,
    UnsupportedError,
)
from ._loading import Checkpoint, LazyTensor, load, open
from ._manager import CheckpointManager
from ._operations import average, convert, diff, inspect, log, prune, show, verify
from ._results import (
    BadStep,
    Base,
    ConvertResult,
    DiffResult,
    DiffTotals,
    FileInfo,
    GraphInfo,
    Histogram,
    IndexedSlices,
    InspectResult,
    KeptStep,
    LayerDrift,
    LoggedStep,
    LogResult,
    Loss,
    NonFinite,
    PartInfo,
    PartStatus,
    Problem,
    PruneResult,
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
    "BadStep", "Base", "Checkpoint", "CheckpointManager", "ConvertResult", "CorruptError", "DiffResult", "DiffTotals",
    "Error", "ExistsError", "FileInfo", "GraphInfo", "Histogram", "IndexedSlices", "InputOutputError",
    "InspectResult", "InvalidArgumentError", "KeptStep", "LayerDrift", "LazyTensor", "LimitError", "LogResult",
    "LoggedStep", "Loss", "LossyError", "NonFinite", "NotFoundError", "Object", "PartInfo", "PartStatus", "Problem",
    "PruneResult", "QuantizationInfo", "QuantizedGroup", "Rounding", "RunWarning", "SaveResult", "ShowResult",
    "Statistics", "TensorDiff", "TensorInfo", "TensorMatch", "TensorType", "Totals", "Unread", "UnreadDataWarning",
    "UnstorableError", "UnsupportedError", "VerifyResult", "average", "convert", "diff", "inspect", "load", "log",
    "open", "prune", "save", "save_async", "show", "verify",
]  # fmt: skip
