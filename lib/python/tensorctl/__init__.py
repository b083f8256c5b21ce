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
from ._follower import Follower, FollowResult
from ._load_into import LoadIntoResult, load_into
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


def release_pinned_memory() -> None:
    """Frees the pinned host memory that loads and saves of GPU tensors keep for the next one."""
    _core.release_pinned_memory()


__all__ = [
    "BadStep", "Base", "Checkpoint", "CheckpointManager", "ConvertResult", "CorruptError", "DiffResult", "DiffTotals",
    "Error", "ExistsError", "FileInfo", "FollowResult", "Follower", "GraphInfo", "Histogram", "IndexedSlices",
    "InputOutputError", "InspectResult", "InvalidArgumentError", "KeptStep", "LayerDrift", "LazyTensor", "LimitError",
    "LoadIntoResult", "LogResult", "LoggedStep", "Loss", "LossyError", "NonFinite", "NotFoundError", "Object",
    "PartInfo", "PartStatus", "Problem", "PruneResult", "QuantizationInfo", "QuantizedGroup", "Rounding", "RunWarning",
    "SaveResult", "ShowResult", "Statistics", "TensorDiff", "TensorInfo", "TensorMatch", "TensorType", "Totals",
    "Unread", "UnreadDataWarning", "UnstorableError", "UnsupportedError", "VerifyResult", "average", "convert", "diff",
    "inspect", "load", "load_into", "log", "open", "prune", "release_pinned_memory", "save", "save_async", "show",
    "verify",
]  # fmt: skip
