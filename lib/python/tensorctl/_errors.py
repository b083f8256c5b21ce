class Error(Exception):
    """What tensorctl raises. `file` and `tensor` say where the fault lies, if that is known."""

    file: str | None = None
    tensor: str | None = None


class InvalidArgumentError(Error, ValueError):
    """The call asks for something that makes no sense."""


class NotFoundError(Error, FileNotFoundError):
    """A file, a shard or a selected tensor is not there."""


class CorruptError(Error, ValueError):
    """A file is damaged, cut off or inconsistent."""


class UnsupportedError(Error, ValueError):
    """A format, version or dtype that tensorctl, the target or the framework does not have."""


class InputOutputError(Error, OSError):
    """The operating system refused a read or a write."""


class LimitError(Error, ValueError):
    """A file goes past one of the reader's limits."""


class ExistsError(Error, FileExistsError):
    """The output exists, and replacing it was not allowed."""


class LossyError(Error, ValueError):
    """The work would lose something that the caller did not agree to lose."""


class UnstorableError(Error, TypeError):
    """A value cannot be saved. `path` holds the keys and positions that lead to it."""

    path: tuple[object, ...] = ()


# In the order of the library's ErrorCode, which starts at 1.
_BY_CODE = (
    InvalidArgumentError, NotFoundError, CorruptError, UnsupportedError,
    InputOutputError, LimitError, ExistsError, LossyError,
)  # fmt: skip


def error_for(code: int, message: str, file: str, tensor: str | None) -> Error:
    error = _BY_CODE[code - 1](message)
    error.file = file or None
    error.tensor = tensor
    return error


def unsupported(tensor: str, detail: str) -> UnsupportedError:
    error = UnsupportedError(f"tensor {tensor!r}: {detail}")
    error.tensor = tensor
    return error
