"""docs/figures.csv, which has the latest result of each row of the benchmark."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path

DOCS = Path(__file__).resolve().parents[2] / "docs"
MEASURED = ("work", "time", "memory", "peer", "peer_time", "peer_memory", "result")
# The last two are filled in by hand, for the rows that docs/performance.md shows.
COLUMNS = (*MEASURED, "arguments", "table", "label")

Figure = dict[str, str]


def read_figures() -> list[Figure]:
    with (DOCS / "figures.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def _identity(figure: Figure) -> tuple[object, ...]:
    return figure["work"], figure["peer"], "--gpt2" in figure["arguments"], "--cold" in figure["arguments"]


def record(rows: Iterable[Sequence[str]], arguments: str) -> None:
    """Each row takes the place of its earlier result."""
    figures = read_figures()
    earlier = figures.copy()
    for cells in rows:
        new = dict(zip(MEASURED, cells, strict=True)) | {"arguments": arguments}
        old = next((figure for figure in earlier if _identity(figure) == _identity(new)), None)
        if old is None:
            figures.append(new)
        else:
            earlier.remove(old)
            old.update(new)
    with (DOCS / "figures.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, COLUMNS, lineterminator="\n")
        writer.writeheader()
        writer.writerows(figures)
