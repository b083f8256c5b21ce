"""A run that many ranks save together. Rank 0 has the library's manager, and tells the others what it says."""

import contextlib
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.stateful import Stateful

from . import _core
from ._background import start_save
from ._errors import CorruptError, Error, InvalidArgumentError, NotFoundError, UnsupportedError
from ._options import Staging
from ._results import SaveResult
from ._set_reader import Reader
from ._set_writer import Writer
from ._staging import stage

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class _Listing:
    """Every rank keeps one, so that a question on one rank alone needs none of the others."""

    metrics: dict[int, dict[str, float]]
    paths: dict[int, str]
    best: int | Error | None


class _StepWriter(Writer):
    def __init__(self, folder: str, base: str, options: dict[str, Any], commit: Callable[..., None]) -> None:
        passed = {name: options[name] for name in ("compress", "store_as", "keep_precision", "sync", "threads")}
        super().__init__(folder, base=base, **passed)
        self._commit_step = commit
        self.files: list[Any] = []
        self.tensors = 0

    def _commit(self, files: list[Any], entries: list[Any]) -> None:
        self._commit_step(files, entries)
        self.files, self.tensors = files, sum(bool(entry[2]) for entry in entries)


def _gravest(errors: list[BaseException]) -> BaseException:
    """Only where every rank's failure is damage may it lead to an earlier step."""
    return next((each for each in errors if not isinstance(each, CorruptError | NotFoundError)), errors[0])


@contextlib.contextmanager
def _as_first_failure() -> Iterator[None]:
    """torch gathers the errors of all ranks in one that is not even an Exception."""
    try:
        yield
    except dcp.CheckpointException as gathered:
        raise _gravest([error for _, (error, _) in sorted(gathered.failures.items())]) from None


class RankRun:
    """Has the methods of _core.Manager that do not write. Its others are called by all ranks alike."""

    def __init__(self, run: str, options: dict[str, Any]) -> None:
        if not dist.is_available() or not dist.is_initialized():
            raise InvalidArgumentError("distributed=True needs torch.distributed.init_process_group() first")
        self._run = run
        self._options = options
        # The saves in the background must never share a group with the loop.
        self._saving_group: Any = dist.new_group(backend="gloo")
        self._loop_group: Any = dist.new_group(backend="gloo")
        self._own: _core.Manager | None = None
        self._warnings: list[str] = []
        self._listing: _Listing | Error
        self._ask(self._open)
        self._list_again()

    def is_true_anywhere(self, flag: bool) -> bool:
        count = torch.tensor([int(flag)], device="cpu")
        dist.all_reduce(count, group=self._loop_group)
        return bool(count.item())

    def start_save(
        self,
        step: int,
        state: Any,
        metrics: dict[str, float],
        rewind: bool,
        staging: Staging,
        memory: _core.SnapshotMemory | None,
    ) -> Future[SaveResult]:
        def take_copy() -> Any:
            if not isinstance(state, dict):
                raise InvalidArgumentError("the state of many ranks must be a dict")
            plain = {key: item.state_dict() if isinstance(item, Stateful) else item for key, item in state.items()}
            copied = stage(plain, staging, self._options["threads"], memory)
            return Writer(self._run).stage(plain) if copied is None else copied

        staged = [self._on_all(take_copy)]
        folder, base = self._ask(lambda: self._manager.begin_set(step, rewind))

        def write() -> SaveResult:
            try:
                return self._write(folder, base, staged[0], metrics)
            except (CorruptError, NotFoundError) as error:
                if not base or not (error.file or "").startswith(base):
                    raise
                self._warnings.append(f"{base} is damaged, and so may be the steps that are stored against it: {error}")
                return self._write(folder, "", staged[0], metrics)

        return start_save(write, staged, f"step {step} was not saved")

    def restore_into(self, step: int | None, state: Any, threads: int) -> int:
        return self.restore(step, lambda path: self._load(path, state, threads))

    def restore(self, step: int | None, read: Callable[[str], str | None]) -> int:
        """All ranks call `read` for the same paths, and go on to an earlier step if any of them finds damage."""

        def read_on_all(path: str) -> str | None:
            try:
                outcome: str | Exception | None = read(path)
            except Exception as error:
                outcome = error
            outcomes: list[Any] = [None] * dist.get_world_size()
            dist.all_gather_object(outcomes, outcome, group=self._saving_group)
            failures = [each for each in outcomes if isinstance(each, Exception)]
            if failures and self._own is not None:
                raise failures[0]
            return next((each for each in outcomes if isinstance(each, str)), None)

        def announce_and_read(path: str) -> str | None:
            return read_on_all(self._from_first_rank(path))

        def lead() -> int:
            try:
                return self._manager.restore(step, announce_and_read)
            finally:
                self._from_first_rank(None)

        while self._own is None and (path := self._from_first_rank(None)) is not None:
            read_on_all(path)
        return self._ask_and_list(lead)

    def all_steps(self) -> list[int]:
        return list(self._listed().metrics)

    def best_step(self) -> int | None:
        if isinstance(best := self._listed().best, Error):
            raise best
        return best

    def metrics(self, step: int) -> dict[str, float]:
        if step not in self._listed().metrics:
            raise NotFoundError(f"the run {self._run!r} has no step {step}")
        return dict(self._listed().metrics[step])

    def path_of(self, step: int) -> str:
        return self._listed().paths.get(step, f"{self._run.rstrip('/')}/step-{step}")

    def take_warnings(self) -> list[str]:
        warnings, self._warnings = self._warnings, []
        return warnings

    def close(self) -> None:
        self._listing = InvalidArgumentError("this manager is closed")
        if self._own is not None:
            self._own.close()
        for group in (self._saving_group, self._loop_group) if dist.is_initialized() else ():
            dist.destroy_process_group(group)

    @property
    def _manager(self) -> _core.Manager:
        assert self._own is not None
        return self._own

    def _open(self) -> None:
        self._own = _core.Manager(self._run, self._options)

    def _listed(self) -> _Listing:
        if isinstance(self._listing, Error):
            raise self._listing
        return self._listing

    def _from_first_rank(self, value: Any) -> Any:
        box = [value]
        dist.broadcast_object_list(box, 0, group=self._saving_group, device=torch.device("cpu"))
        return box[0]

    def _ask(self, work: Callable[[], _Result]) -> _Result:
        """Rank 0 does the work. Every rank gets its result or its error, and its warnings."""
        outcome: Any = None
        if dist.get_rank() == 0:
            try:
                outcome = work(), None
            except Exception as error:
                outcome = None, error
            outcome += (self._own.take_warnings() if self._own else [],)
        result, failure, warnings = self._from_first_rank(outcome)
        self._warnings += warnings
        if failure is not None:
            raise failure
        return result  # type: ignore[no-any-return]

    def _on_all(self, work: Callable[[], _Result]) -> _Result:
        """Every rank does the work, and raises if any of them failed."""
        results, failure = [], None
        try:
            results.append(work())
        except Exception as error:
            failure = error
        failures: list[Any] = [None] * dist.get_world_size()
        dist.all_gather_object(failures, failure, group=self._saving_group)
        if found := [each for each in failures if each is not None]:
            raise _gravest(found)
        return results[0]

    def _ask_and_list(self, work: Callable[[], _Result]) -> _Result:
        try:
            return self._ask(work)
        finally:
            self._list_again()

    def _list_again(self) -> None:
        """Errors are kept without their tracebacks, whose frames would hold on to the copy that was being saved."""

        def list_steps() -> _Listing:
            steps = self._manager.all_steps()
            try:
                best: int | Error | None = self._manager.best_step()
            except InvalidArgumentError as error:
                best = error.with_traceback(None)
            metrics = {step: self._manager.metrics(step) for step in steps}
            return _Listing(metrics, {step: self._manager.path_of(step) for step in steps}, best)

        try:
            self._listing = self._ask(list_steps)
        except Error as error:
            self._listing = error.with_traceback(None)

    def _write(self, folder: str, base: str, state: Any, metrics: dict[str, float]) -> SaveResult:
        def commit(files: list[Any], entries: list[Any]) -> None:
            self._manager.commit_set(files, entries, metrics)

        writer = _StepWriter(folder, base, self._options, commit)
        with _as_first_failure():
            dcp.save(state, storage_writer=writer, process_group=self._saving_group)

        def describe() -> SaveResult:
            used_base = base if any(file[3] for file in writer.files) else None
            return SaveResult(
                writer.tensors, sum(file[1] for file in writer.files), None, {}, used_base, None, [], [], "tcset"
            )

        return self._ask_and_list(describe)

    def _load(self, path: str, state: Any, threads: int) -> str | None:
        if path.endswith(".tckpt"):
            raise UnsupportedError(f"one process saved {path}, so it has no shards; restore() without into reads it")
        try:
            # torch would hide why an index does not open.
            self._on_all(lambda: _core.read_set_index(path))
            with _as_first_failure():
                dcp.load(state, storage_reader=Reader(path, threads=threads), process_group=self._saving_group)
        except (CorruptError, NotFoundError) as error:
            return str(error)
        return None
