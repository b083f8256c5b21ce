"""Draws docs/images/speed.svg from the first rows of docs/performance.md that have these names."""

import math
import re
from pathlib import Path
from xml.sax.saxutils import escape

DOCS = Path(__file__).resolve().parents[2] / "docs"
LABELS = {
    "`inspect`": "inspect, against a safetensors script",
    "`diff`, all values changed": "diff, against a torch script",
    "`convert --cast f16`": "convert --cast f16, against a torch script",
    "`tensorctl.load`, verified, then summing every value": "Verified load, against torch.load",
    "To compress bf16, 1 thread": "Compress bf16, against ZipNN",
    "To decompress bf16, 1 thread": "Decompress bf16, against ZipNN",
    "`verify`": "verify, against xxhsum",
    "`convert --no-sync` to `.tckpt`": "convert with checksums, against cp",
    "`tensorctl.save`, no fsync": "Save with checksums, against safetensors",
}
LEFT, WIDTH, ROW = 300, 380, 26


def speedup(table: str, work: str) -> float:
    found = re.search(rf"^\| {re.escape(work)} \|.*\| ([\d.]+) (times as fast|of its time) \|$", table, re.MULTILINE)
    if found is None:
        raise SystemExit(f"docs/performance.md has no row {work}")
    return float(found[1]) if found[2] == "times as fast" else 1 / float(found[1])


def main() -> None:
    table = (DOCS / "performance.md").read_text()
    bars = sorted(((speedup(table, work), label) for work, label in LABELS.items()), reverse=True)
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
    (DOCS / "images/speed.svg").write_text("\n".join(parts))


if __name__ == "__main__":
    main()
