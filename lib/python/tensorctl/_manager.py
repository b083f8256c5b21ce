"""CheckpointManager: the library's manager, with saves in the background and Python objects as the state."""

import concurrent.futures
import contextlib
import operator
import signal
import warnings
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future
from types import FrameType
from typing import TYPE_CHECKING, Any, Literal, SupportsFloat, SupportsIndex

from . import _core
from ._background import start_save, take_snapshot
from ._encoder import Encoder
from ._errors import CorruptError, InvalidArgumentError, NotFoundError, RunWarning
from ._loading import load
from ._options import Compression, Path, Patterns, Staging, anchored, check_staging, retention, save_options
from ._reading import Framework, find_device
from ._results import SaveResult

if TYPE_CHECKING:
    from ._rank_run import RankRun


class CheckpointManager:
    """Saves the steps of a run into a folder or under an S3 prefix, and keeps some of them.

    It keeps the union of the `keep_last` steps, the multiples of `keep_every` and the `keep_best` by `metric`, and
    always the latest. Without a rule it keeps all. With `incremental`, steps are stored against an earlier one where
    that pays. Each of `preemption_signals` sets `preempted` instead of ending the process. The other arguments are
    those of save_async(). Every method first waits for the save that is under way, and raises its error.

    With `distributed`, each rank of torch.distributed has a manager and saves its own shards. All ranks must then make
    it, and call save(), restore(), wait(), `preempted` and close(), in the same order.
    """

    def __init__(
        self,
        run: Path,
        *,
        keep_last: int | None = None,
        keep_every: int | None = None,
        keep_best: int | None = None,
        metric: str | None = None,
        mode: Literal["min", "max"] = "min",
        incremental: bool = False,
        preemption_signals: Iterable[int] = (),
        compress: Compression = None,
        store_as: object = None,
        keep_precision: Patterns = (),
        sync: bool = True,
        threads: int = 0,
        staging: Staging = "pinned",
        distributed: bool = False,
    ) -> None:
        check_staging(staging)
        options = save_options(
            compress=compress, store_as=store_as, keep_precision=keep_precision, sync=sync, threads=threads
        )
        options |= retention(keep_last, keep_every, keep_best, metric, mode) | {"incremental": incremental}
        if not run:
            raise InvalidArgumentError("the path is empty")
        self._manager: _core.Manager | RankRun
        if distributed:
            from . import _rank_run

            self._manager = _rank_run.RankRun(anchored(run), options)
        else:
            self._manager = _core.Manager(anchored(run), options)
        self._staging = staging
        self._memory: _core.SnapshotMemory | None = _core.SnapshotMemory()
        self._threads = threads
        self._metric = metric
        self._saving: Future[SaveResult] | None = None
        self._is_closed = False
        self._was_signalled = False
        self.restored_step: int | None = None
        self._earlier_handlers = {number: signal.getsignal(number) for number in preemption_signals}
        for number in self._earlier_handlers:
            signal.signal(number, self._note_preemption)

    def __enter__(self) -> "CheckpointManager":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def preempted(self) -> bool:
        """True once one of the `preemption_signals` has come, to any rank."""
        if isinstance(self._manager, _core.Manager) or self._is_closed:
            return self._was_signalled
        is_preempted = self._manager.is_true_anywhere(self._was_signalled)
        self._was_signalled |= is_preempted
        return is_preempted

    def save(
        self,
        step: SupportsIndex,
        state: object,
        *,
        metrics: Mapping[str, SupportsFloat] | None = None,
        metadata: Mapping[str, object] | None = None,
        rewind: bool = False,
    ) -> None:
        """Returns once it has its own copy of the tensors, and writes them in the background.

        A step that is not above the latest needs `rewind`, and then discards all steps from it on.
        """
        number = operator.index(step)
        scores = {str(name): _score(value) for name, value in (metrics or {}).items()}
        manager = self._manager
        if scores and self._metric and self._metric not in scores:
            warnings.warn(f"the metrics lack {self._metric!r}, so this step cannot be the best", RunWarning, 2)
        with self._in_turn():
            if not isinstance(manager, _core.Manager):
                if metadata:
                    raise InvalidArgumentError("with distributed=True, put the metadata into the state")
                self._saving = manager.start_save(number, state, scores, rewind, self._staging, self._memory)
                return
            manager.check_can_save(number, rewind)
        encoder = Encoder()
        given = {"tree": encoder.whole(state, metadata), "attributes": encoder.attributes()}
        given |= {"metrics": scores, "rewind": rewind}
        tensors = take_snapshot(encoder, self._threads, self._staging, self._memory)
        self._saving = start_save(lambda: manager.save(number, tensors, given), tensors, f"step {number} was not saved")

    def restore(
        self,
        step: SupportsIndex | None = None,
        framework: Framework = None,
        *,
        device: object = None,
        into: dict[str, Any] | None = None,
    ) -> Any:
        """Returns the verified state of a step, and sets `restored_step`.

        Without a step it takes the latest. If that is damaged, it gives a RunWarning and takes the one before.
        With `distributed`, `into` is a state like the saved one, which is filled as by dcp.load(), each rank reading
        only its own shards. Without it, every rank gets whole tensors.
        """
        number = None if step is None else operator.index(step)
        # Here, so that a missing GPU is not taken for a missing file.
        device = find_device(device, framework)
        states: list[Any] = []

        def read(path: str) -> str | None:
            states.clear()
            try:
                # A mapping would keep the file's room on disk after it has been removed.
                states.append(load(path, framework, mmap=False, threads=self._threads, device=device))
            except (CorruptError, NotFoundError) as error:
                return str(error)
            return None

        with self._in_turn():
            if into is None:
                self.restored_step = self._manager.restore(number, read)
                return states.pop()
            if isinstance(self._manager, _core.Manager):
                raise InvalidArgumentError(
                    "into needs distributed=True; tensorctl.load_into fills tensors in one process"
                )
            self.restored_step = self._manager.restore_into(number, into, self._threads)
            return into

    def wait(self) -> SaveResult | None:
        """Returns once the last save is committed, with its result if no other call has waited for it."""
        with self._in_turn() as result:
            return result

    def all_steps(self) -> list[int]:
        with self._asking():
            return self._manager.all_steps()

    def latest_step(self) -> int | None:
        with self._asking():
            return max(self._manager.all_steps(), default=None)

    def best_step(self) -> int | None:
        with self._asking():
            return self._manager.best_step()

    def metrics(self, step: SupportsIndex) -> dict[str, float]:
        with self._asking():
            return self._manager.metrics(operator.index(step))

    def path(self, step: SupportsIndex) -> str:
        """The file or folder of a step, for load(), convert() and the other functions."""
        with self._asking():
            return self._manager.path_of(operator.index(step))

    def close(self) -> None:
        """Waits, lets another manager save to the run, and puts the signal handlers back."""
        if self._is_closed:
            return
        try:
            self.wait()
        finally:
            # After an interruption the save may still be using the manager.
            if self._saving is None:
                self._is_closed = True
                self._memory = None
                self._manager.close()
            for number, handler in self._earlier_handlers.items():
                signal.signal(number, signal.SIG_DFL if handler is None else handler)

    @contextlib.contextmanager
    def _in_turn(self) -> Iterator[SaveResult | None]:
        saving = self._saving
        if saving is not None:
            concurrent.futures.wait([saving])
            self._saving = None
        try:
            yield None if saving is None else saving.result()
        finally:
            for warning in () if self._is_closed or self._saving else self._manager.take_warnings():
                warnings.warn(warning, RunWarning, stacklevel=4)

    def _asking(self) -> contextlib.AbstractContextManager[object]:
        """One rank may ask alone, so it leaves a failed save for the next call that all ranks make."""
        if isinstance(self._manager, _core.Manager):
            return self._in_turn()
        concurrent.futures.wait([self._saving] if self._saving else [])
        return contextlib.nullcontext()

    def _note_preemption(self, number: int, frame: FrameType | None) -> None:
        self._was_signalled = True
        earlier = self._earlier_handlers[number]
        if callable(earlier) and earlier is not signal.default_int_handler:
            earlier(number, frame)


def _score(value: Any) -> float:
    """float() of a loss that still has its graph would warn."""
    return float(value.item() if hasattr(value, "item") else value)
