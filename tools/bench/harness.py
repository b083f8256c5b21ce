"""Runs commands in turns, and prints a table of how they compare."""

import os
import shlex
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
BIN = HERE.parents[1] / "build/release/bin"

printed_rows: list[tuple[str, ...]] = []


@dataclass(frozen=True)
class Command:
    """`line` runs in the benchmark's folder, where `peer` stands for peers.py. Outputs are named out.*."""

    line: str
    status: int = 0
    # It prints the seconds of its work, without starting up and loading.
    times_itself: bool = False

    def words(self) -> list[str]:
        program, *arguments = shlex.split(self.line)
        if program == "peer":
            return [sys.executable, str(HERE / "peers.py"), *arguments]
        return [str(BIN / program) if (BIN / program).exists() else program, *arguments]


class Bench:
    def __init__(self, folder: Path, rounds: int, layers: int, uses_gpt2: bool, is_cold: bool) -> None:
        self.folder = folder
        self.rounds = rounds
        self.layers = layers
        self.weights = "gpt2" if uses_gpt2 else str(layers)
        self.is_cold = is_cold

    def print_heading(self) -> None:
        models = [line for line in Path("/proc/cpuinfo").read_text().splitlines() if line.startswith("model name")]
        cpu = models[0].split(": ")[1] if models else os.uname().machine
        print(f"{cpu}, {len(os.sched_getaffinity(0))} cores. Median (least to most) of {self.rounds} rounds.\n")
        print("| Work | tensorctl | Peak memory | Peer | Its time | Its peak memory | Result |")
        print("|---|---|---|---|---|---|---|", flush=True)

    def need(self, *inputs: str) -> None:
        for name in inputs:
            if not (self.folder / name).exists():
                subprocess.run([sys.executable, HERE / "inputs.py", name, self.weights], cwd=self.folder, check=True)
        # Otherwise writing the inputs back would compete with what is measured.
        os.sync()

    def run(self, command: Command, prefix: tuple[str, ...] = ()) -> str:
        done = subprocess.run([*prefix, *command.words()], cwd=self.folder, capture_output=True, text=True, check=False)
        if done.returncode != command.status:
            raise SystemExit(f"{command.line} ended with status {done.returncode}: {done.stderr or done.stdout}")
        return done.stdout

    def clear_outputs(self) -> None:
        for output in self.folder.glob("out[.-]*"):
            output.unlink()

    def empty_page_cache(self) -> None:
        os.sync()
        for path in filter(Path.is_file, self.folder.rglob("*")):
            with path.open("rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    def seconds(self, command: Command) -> float:
        self.clear_outputs()
        if self.is_cold:
            self.empty_page_cache()
        if command.times_itself:
            return float(self.run(command))
        start = time.perf_counter()
        self.run(command)
        return time.perf_counter() - start

    def peak_memory(self, command: Command) -> str:
        if command.times_itself:
            return ""
        # GNU time is a small parent. A child of this process would start with our own peak.
        self.clear_outputs()
        self.run(command, ("time", "--quiet", "--format=%M", "--output=peak"))
        return f"{int((self.folder / 'peak').read_text()) / 1024:.0f} MiB"

    def in_turns(self, *commands: Command) -> list[list[float]]:
        """The times of each command. Their order alternates, and the first round only warms up."""
        times: dict[Command, list[float]] = {command: [] for command in commands}
        for round_number in range(self.rounds + 1):
            for command in commands if round_number % 2 else reversed(commands):
                times[command].append(self.seconds(command))
        return [times[command][1:] for command in commands]

    def compare(self, work: str, ours: Command, peer_name: str, peer: Command) -> None:
        """Prints a row, and leaves our output for the caller to check."""
        our_times, peer_times = self.in_turns(ours, peer)
        peer_memory = self.peak_memory(peer)
        print_times(work, our_times, peer_name, peer_times, (self.peak_memory(ours), peer_memory))

    def share(self, output: str, whole: str) -> str:
        return f"{100 * (self.folder / output).stat().st_size / (self.folder / whole).stat().st_size:.2f}%"


def spread(seconds: Sequence[float]) -> str:
    scale, unit = (1, "s") if statistics.median(seconds) >= 1 else (1000, "ms")
    middle, least, most = (
        f"{scale * value:.3g}" if scale * value < 999 else f"{scale * value:.0f}"
        for value in (statistics.median(seconds), min(seconds), max(seconds))
    )
    return f"{middle} {unit} ({least} to {most})"


def print_times(
    work: str, ours: list[float], peer_name: str, peer: list[float], memory: tuple[str, str] = ("", "")
) -> None:
    ratio = statistics.median(ours) / statistics.median(peer)
    result = f"{1 / ratio:.3g} times as fast" if ratio <= 1 else f"{ratio:.3g} times as slow"
    print_row(work, spread(ours), memory[0], peer_name, spread(peer), memory[1], result)


def print_scaling(work: str, two: Sequence[float], one: Sequence[float], side_by_side: Sequence[float]) -> None:
    """Two separate one-thread jobs, side by side, show what the machine gives. That drifts, so rounds are paired."""
    ours = statistics.median(alone / both for both, alone in zip(two, one, strict=True))
    machine = statistics.median(2 * alone / both for both, alone in zip(side_by_side, one, strict=True))
    serial_share = max(0, (1 / ours - 1 / machine) / (1 - 1 / machine)) if machine > 1 else 0
    result = f"{ours:.2f} times as fast; separate jobs {machine:.2f}; serial share {serial_share:.0%}"
    print_row(f"{work}, 2 threads", spread(two), "", "1 thread", spread(one), "", result)


def print_row(*cells: str) -> None:
    printed_rows.append(cells)
    print("| " + " | ".join(cells) + " |", flush=True)
