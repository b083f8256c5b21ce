"""What the operations return. The extension fills these in by their field names."""

from dataclasses import dataclass, field
from typing import Any, Literal

Role = Literal["weights", "optimizer", "bookkeeping"]
PartRole = Literal["main", "component", "training_state", "alternative", "companion"]
VerifyStatus = Literal["ok", "unchecked", "damaged", "missing", "unreadable", "incomplete"]


@dataclass(frozen=True)
class Unread:
    """Data in a file that was not read, and that no verdict or figure covers."""

    file: str
    detail: str
    bytes: int | None


@dataclass(frozen=True)
class Rounding:
    """The error that storing or casting floats in fewer bits caused."""

    dtype: str
    tensors: int
    max_abs: float
    max_abs_tensor: str | None
    relative_l2: float
    flushed_to_zero: int


@dataclass(frozen=True)
class SaveResult:
    tensors: int
    file_bytes: int
    store_as: Rounding | None
    kept: dict[str, str]
    """The tensors that `store_as` would have ruined and so left alone, each with the reason."""
    base: str | None
    why_standalone: str | None
    """Why the file does not use the base that was given."""
    made_standalone: list[str] = field(default_factory=list)
    """The files that needed the replaced one as their base, and were rewritten to stand alone."""
    warnings: list[str] = field(default_factory=list)
    format: str = "tckpt"
    why_tckpt: str | None = None
    """Why the file is not in the format that its name asks for."""


@dataclass(frozen=True)
class Histogram:
    start: float
    bin_width: float
    counts: list[int]


@dataclass(frozen=True)
class IndexedSlices:
    count: int
    has_dense_shape: bool
    device: str


@dataclass(frozen=True)
class Statistics:
    """`min`, `max`, `mean` and `std` cover the finite values, and are None where there are none."""

    finite: int
    zeros: int
    nans: int
    infinities: int
    min: float | None
    max: float | None
    mean: float | None
    std: float | None
    histogram: Histogram | None = field(default=None, repr=False)


@dataclass(frozen=True)
class TensorInfo:
    name: str
    dtype: str
    shape: tuple[int, ...]
    bytes: int
    storage: int | None
    """Equal for tensors that share memory."""
    tied_to: str | None
    """An earlier tensor that is the very same view."""
    compressed: bool
    stored_dtype: str | None
    sparse: str | None
    xxh128: str | None
    stats: Statistics | None
    role: Role = "weights"
    indexed_slices: IndexedSlices | None = None


@dataclass(frozen=True)
class Totals:
    tensors: int
    parameters: int
    bytes: int


@dataclass(frozen=True)
class GraphInfo:
    nodes: int
    ops: dict[str, int]
    inputs: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class FileInfo:
    name: str
    bytes: int
    xxh128: str | None


@dataclass(frozen=True)
class PartInfo:
    """A subfolder or a file of a model folder."""

    name: str
    role: PartRole
    bytes: int
    format: str | None
    dtypes: dict[str, Totals]
    config: dict[str, Any]
    fingerprint: str | None
    metadata_xxh128: str | None
    problem: str | None
    """Why it does not open."""
    files: list[FileInfo]


@dataclass(frozen=True)
class Base:
    path: str
    format: str | None
    """None where it does not open."""
    files: list[str]


@dataclass(frozen=True)
class QuantizedGroup:
    """The weights of a model that are quantized in one way."""

    scheme: str
    codes: str
    """Such as "int4 in groups of 128"."""
    weights: int
    parameters: int
    bytes: int
    """Of their codes, scales and all other parts."""
    bits_per_weight: float


@dataclass(frozen=True)
class QuantizationInfo:
    parameters: int | None
    """Those of the whole model once it is dequantized."""
    groups: list[QuantizedGroup]
    problem: str | None
    """Why it cannot be dequantized."""


@dataclass(frozen=True)
class InspectResult:
    format: str
    file_count: int
    file_bytes: int
    tensors: list[TensorInfo] = field(repr=False)
    storages: int
    parameters: int
    """The elements of every role. Those of the model alone are `roles["weights"].parameters`."""
    bytes: int
    fingerprint: str | None
    metadata: Any = field(repr=False)
    """The saved tree without its tensors."""
    graph: GraphInfo | None
    bases: list[str]
    globals: list[str]
    notes: list[str]
    roles: dict[Role, Totals] = field(default_factory=dict)
    unread: list[Unread] = field(default_factory=list)
    dtypes: dict[str, Totals] = field(default_factory=dict)
    bytes_saved_by_sharing: int = 0
    unused_bytes: int = 0
    chain: list[Base] = field(default_factory=list)
    """More about each of `bases`."""
    config: dict[str, Any] = field(default_factory=dict)
    """The architecture, layers, dtype and quantization; of an adapter its rank and base."""
    parts: list[PartInfo] = field(default_factory=list, repr=False)
    quantization: QuantizationInfo | None = None


@dataclass(frozen=True)
class ShowResult:
    name: str
    dtype: str
    tensor_shape: tuple[int, ...]
    shape: tuple[int, ...]
    """That of the slice."""
    values: Any
    """Nested lists. A complex number is a tuple of its parts, and a quantized one is its integer."""


@dataclass(frozen=True)
class Loss:
    """Something that the output does not keep. The values of a tensor that was read are never among these."""

    kind: Literal["graph", "sharing", "metadata", "unread", "files"]
    detail: str


@dataclass(frozen=True)
class ConvertResult:
    input_format: str
    output_format: str
    tensors: int
    input_bytes: int
    output_bytes: int
    losses: list[Loss]
    cast: Rounding | None
    store_as: Rounding | None
    kept: dict[str, str]
    lost: dict[str, str]
    """The tensors that `salvage` left out, each with the reason."""
    entry: str
    copied: list[str]
    removed: list[str]
    notes: list[str]
    base: str | None
    warnings: list[str] = field(default_factory=list)
    made_standalone: list[str] = field(default_factory=list)
    dry_run: bool = False
    checked: bool = False
    components: list[str] = field(default_factory=list)
    config_changes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class TensorType:
    dtype: str
    shape: tuple[int, ...]


DiffStatus = Literal["changed", "added", "removed", "renamed", "transposed", "dtype", "shape"]


@dataclass(frozen=True)
class TensorDiff:
    name: str
    status: DiffStatus
    new_name: str | None
    a: TensorType | None
    b: TensorType | None
    mismatched: int | None
    max_abs: float | None
    max_rel: float | None
    relative_l2: float | None
    cosine: float | None
    remark: str
    new_nans: int = 0
    new_infinities: int = 0
    now_finite: int = 0
    role: Role = "weights"
    allowed: bool = False
    max_abs_at: tuple[int, ...] | None = None
    max_rel_at: tuple[int, ...] | None = None


@dataclass(frozen=True)
class TensorMatch:
    a: str
    b: str
    transposed: bool


@dataclass(frozen=True)
class DiffTotals:
    compared_elements: int
    mismatched_elements: int
    measured_elements: int
    """The floats that are finite on both sides, which `relative_l2` covers."""
    relative_l2: float


@dataclass(frozen=True)
class DiffResult:
    equal: bool
    matching: int
    tensors: list[TensorDiff]
    """Those that differ."""
    matching_max_abs: float
    compared_elements: int
    mismatched_elements: int
    relative_l2: float
    """Of the weights, if any were compared. NaN where no value is finite on both sides."""
    graph: list[str]
    sharing: list[str]
    metadata: list[str]
    verdict: Literal["equal", "different", "incomplete"] = "equal"
    """It is incomplete where nothing that was read differs, but some data was not read."""
    unread: list[Unread] = field(default_factory=list)
    new_nans: int = 0
    new_infinities: int = 0
    now_finite: int = 0
    """The places where A has a NaN or an infinity and B is finite."""
    roles: dict[Role, DiffTotals] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    suggested_rename: str | None = None
    """Where most names differ only by a prefix: the PATTERN=TEXT that lines them up."""
    matches: list[TensorMatch] = field(default_factory=list, repr=False)
    """With `match="content"`."""
    files: list[str] = field(default_factory=list)
    """How the companions of two folders differ."""
    not_compared: list[str] = field(default_factory=list)
    suggests_dequantizing: bool = False
    """True where tensors differ and a side has quantized weights."""

    def __bool__(self) -> bool:
        raise TypeError("a diff could be true for equal or for different; use its `equal`")


@dataclass(frozen=True)
class Problem:
    code: str
    file: str | None
    tensor: str | None
    message: str


@dataclass(frozen=True)
class NonFinite:
    name: str
    role: Role
    nans: int
    infinities: int


@dataclass(frozen=True)
class PartStatus:
    name: str
    role: PartRole
    status: VerifyStatus


@dataclass(frozen=True)
class VerifyResult:
    status: VerifyStatus
    format: str | None
    tensors: int
    file_bytes: int
    problems: list[Problem]
    notes: list[str]
    unread: list[Unread] = field(default_factory=list)
    non_finite: list[NonFinite] = field(default_factory=list)
    """With `finite`. All are problems too, except for infinities in bookkeeping."""
    left_out: int = 0
    path: str = ""
    parts: list[PartStatus] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        """True if everything was read and nothing wrong was found, even where the format has no checksums."""
        return self.status in ("ok", "unchecked")

    def __bool__(self) -> bool:
        return self.ok


@dataclass(frozen=True)
class LayerDrift:
    name: str
    relative_l2: float | None
    nonfinite: int


@dataclass(frozen=True)
class LoggedStep:
    """The figures cover the weights. They are None where there is no step before, or where `problem` says why."""

    step: int | None
    path: str
    bytes: int
    metrics: dict[str, float]
    compared_with: str | None
    relative_l2: float | None
    nonfinite: int | None
    problem: str | None
    unread: list[Unread]
    layers: list[LayerDrift]


@dataclass(frozen=True)
class BadStep:
    step: int | None
    path: str
    layers: list[str]
    problem: str | None


@dataclass(frozen=True)
class LogResult:
    first_bad: BadStep | None
    steps: list[LoggedStep]


@dataclass(frozen=True)
class KeptStep:
    path: str
    reason: str


@dataclass(frozen=True)
class PruneResult:
    dry_run: bool
    kept: list[KeptStep]
    removed: list[str]
    removed_bytes: int
    made_standalone: list[str]
