"""The package's exceptions and warnings."""

import errno
import os
from typing import Any

_OS_ERROR_FIELDS = ("errno", "strerror", "filename")


class Error(Exception):
    """What tensorctl raises. `file` and `tensor` say where the fault lies, if that is known."""

    file: str | None = None
    tensor: str | None = None


class _SystemError(Error, OSError):
    """Has OSError's `errno`, `strerror` and `filename`, but keeps its own message."""

    _usual_number = errno.EIO

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._set_number(self.errno)

    def _set_number(self, number: int | None) -> None:
        self.errno = number or self._usual_number
        self.strerror = os.strerror(self.errno)

    def __str__(self) -> str:
        return str(self.args[0]) if len(self.args) == 1 else super().__str__()

    def __reduce__(self) -> Any:
        # The errors of other ranks and of worker processes arrive pickled.
        return type(self), self.args, vars(self) | {name: getattr(self, name) for name in _OS_ERROR_FIELDS}


class InvalidArgumentError(Error, ValueError):
    """The call asks for something that makes no sense."""


class NotFoundError(_SystemError, FileNotFoundError):
    """A file, a shard or a selected tensor is not there."""

    _usual_number = errno.ENOENT


class CorruptError(Error, ValueError):
    """A file is damaged, cut off or inconsistent."""


class UnsupportedError(Error, ValueError):
    """A format, version or dtype that tensorctl, the target or the framework does not have."""


class InputOutputError(_SystemError):
    """The operating system refused a read or a write."""


class LimitError(Error, ValueError):
    """A file goes past one of the reader's limits."""


class ExistsError(_SystemError, FileExistsError):
    """The output exists, and replacing it was not allowed."""

    _usual_number = errno.EEXIST


class LossyError(Error, ValueError):
    """The work would lose something that the caller did not agree to lose."""


class UnstorableError(Error, TypeError):
    """A value cannot be saved. `path` holds the keys and positions that lead to it."""

    path: tuple[object, ...] = ()


class RunWarning(UserWarning):
    """A step of a run is damaged, or old steps could not be removed."""


class UnreadDataWarning(UserWarning):
    """A file holds data that tensorctl did not read, and that is missing from the result."""


# In the order of the library's ErrorCode, which starts at 1.
_BY_CODE = (
    InvalidArgumentError, NotFoundError, CorruptError, UnsupportedError,
    InputOutputError, LimitError, ExistsError, LossyError,
)  # fmt: skip


# In the order of the library's Remedy.
_ADVICE = (
    "",
    " (overwrite=True replaces it)",
    " (overwrite=True removes it)",
    " (allow={!r} accepts this)",
    " (pick tensors with include=)",
    " (leave it out with exclude=)",
    " (change the name with rename=)",
    " (leave the tensor as it is with keep_precision=)",
    " (cast= changes the dtype)",
    " (choose one with to=)",
    " (shard_size= sets the size of the parts)",
    " (name it with weights_file=)",
    " (moved_base= says where the right one is)",
    " (store_as='f16' keeps it runnable at half the size; allow='graph' drops the graph)",
    " (replace_tensors=True takes the later one)",
)


def error_for(
    code: int, message: str, file: str, tensor: str | None, number: int = 0, remedy: int = 0, remedy_value: str = ""
) -> Error:
    error = _BY_CODE[code - 1](message + _ADVICE[remedy].format(remedy_value))
    error.file = file or None
    error.tensor = tensor
    if isinstance(error, _SystemError):
        error._set_number(number)
        error.filename = error.file
    return error


def unsupported(tensor: str, detail: str) -> UnsupportedError:
    error = UnsupportedError(f"tensor {tensor!r}: {detail}")
    error.tensor = tensor
    return error
