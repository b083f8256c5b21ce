"""Makes the tables of docs/performance.md, and the chart docs/images/speed.svg, from docs/figures.csv."""

import math
import re
from xml.sax.saxutils import escape

from figures import DOCS, Figure, read_figures

LABELS = {
    "`inspect`": "inspect, against a safetensors script",
    "`diff`, all values changed": "diff, against a torch script",
    "`convert --cast f16`": "convert --cast f16, against a torch script",
    "`tensorctl.load`, verified, then summing every value": "Verified load, against torch.load",
    "To compress bf16, 1 thread": "Compress bf16, against ZipNN",
    "To decompress bf16, 1 thread": "Decompress bf16, against ZipNN",
    "`verify`": "verify, against xxhsum",
    "`convert --no-sync` to `.tckpt`": "convert without fsync, against cp",
    "`tensorctl.save`, no fsync": "Save with checksums, against safetensors",
}
LEFT, WIDTH, ROW = 300, 380, 26


def speedup(figures: list[Figure], work: str) -> float:
    result = next(figure["result"] for figure in figures if figure["work"] == work and figure["table"])
    ratio = float(result.split()[0])
    return ratio if result.endswith("as fast") else 1 / ratio


def table(figures: list[Figure], name: str) -> str:
    def median(measured: str) -> str:
        return measured.partition(" (")[0]

    lines = ["| Work | tensorctl | Peer | The peer's | Result |", "|---|---|---|---|---|"]
    for figure in (figure for figure in figures if figure["table"] == name):
        ours, theirs = (
            ", ".join(filter(None, (median(figure[f"{side}time"]), figure[f"{side}memory"]))) for side in ("", "peer_")
        )
        work = figure["label"] or figure["work"]
        lines.append(f"| {work} | {ours} | {figure['peer']} | {theirs} | {figure['result']} |")
    return "".join(f"{line}\n" for line in lines)


def page(figures: list[Figure]) -> str:
    written = (DOCS / "performance.md").read_text()
    return re.sub(r"(<!-- (\w+) -->\n)(\|.*\n)*", lambda found: found[1] + table(figures, found[2]), written)


def chart(figures: list[Figure]) -> str:
    bars = sorted(((speedup(figures, work), label) for work, label in LABELS.items()), reverse=True)
    scale = WIDTH / math.ceil(bars[0][0])
    bottom = ROW * (len(bars) + 1) + 10
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{LEFT + WIDTH + 60}" height="{bottom + 26}" '
        'font-family="sans-serif" font-size="13" fill="#222">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        f'<text x="{LEFT}" y="22" font-weight="bold">Times as fast as the peer, on 1 GB</text>',
    ]
    for index, (ratio, label) in enumerate(bars):
        top, end = ROW * (index + 1) + 10, LEFT + ratio * scale
        parts += [
            f'<text x="{LEFT - 8}" y="{top + 14}" text-anchor="end">{escape(label)}</text>',
            f'<rect x="{LEFT}" y="{top}" width="{end - LEFT:.0f}" height="18" fill="#2a6fbb"/>',
            f'<text x="{max(end, LEFT + scale) + 6:.0f}" y="{top + 14}">{ratio:.1f}</text>',
        ]
    parts += [
        f'<path d="M{LEFT + scale:.0f} {ROW + 6}V{bottom}" stroke="#222" stroke-dasharray="3"/>',
        f'<text x="{LEFT + scale:.0f}" y="{bottom + 16}" text-anchor="middle">the peer</text>',
        "</svg>\n",
    ]
    return "\n".join(parts)


def publish() -> None:
    figures = read_figures()
    (DOCS / "performance.md").write_text(page(figures))
    (DOCS / "images/speed.svg").write_text(chart(figures))


if __name__ == "__main__":
    publish()
