"""Runs each guide from top to bottom, and holds what its commands print to what the page shows.

With TENSORCTL_REWRITE_GUIDES=1 it writes that output into the page instead.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import BIN, ROOT

# They need the hub, or install the library.
LARGE = ("hub", "app")
GUIDES = [
    pytest.param(page, id=page.stem, marks=[pytest.mark.large] * (page.stem in LARGE))
    for page in sorted((ROOT / "docs/guides").glob("*.md"))
]


def without_figures(output):
    """Times and sizes vary, and the last digits of what is trained depend on the CPU."""
    return re.sub(r"-?\d[\d.]*(e-?\d+)?( (ms|s|B|KiB|MiB)\b)?", "N", output).split()


def transcript(block):
    lines = []
    for command in re.findall(r"^\$ (.*)$", block, re.MULTILINE):
        done = subprocess.run(
            ["bash", "-c", command], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False
        )
        assert done.returncode == 0, done.stdout
        lines.append(f"$ {command}\n{done.stdout}")
    return "".join(lines)


@pytest.mark.parametrize("page", GUIDES)
def test_a_guide_works_as_written(page, monkeypatch):
    monkeypatch.setenv("PATH", f"{BIN}:{os.environ['PATH']}")
    if page.stem == "app":
        subprocess.run(["cmake", "--install", BIN.parent, "--prefix", "installed"], check=True, capture_output=True)
        monkeypatch.setenv("PKG_CONFIG_PATH", str(next(Path.cwd().glob("installed/**/pkgconfig"))))
    variables = {}
    rewrites = os.environ.get("TENSORCTL_REWRITE_GUIDES")

    def run_block(found):
        language, block = found.groups()
        if language == "python":
            exec(block, variables)
        elif language == "cpp":
            Path("app.cpp").write_text(block)
        else:
            shown, block = block, transcript(block)
            assert rewrites or without_figures(block) == without_figures(shown)
            assert rewrites or re.findall(r"status \d", block) == re.findall(r"status \d", shown)
        return f"```{language}\n{block}```"

    text = re.sub(r"```(\w+)\n(.*?)```", run_block, page.read_text(), flags=re.DOTALL)
    if rewrites:
        page.write_text(text)


def test_the_page_of_figures_and_the_chart_are_those_of_the_data(monkeypatch):
    monkeypatch.setattr(sys, "path", [str(ROOT / "tools/bench"), *sys.path])
    import publish

    figures = publish.read_figures()
    assert publish.page(figures) == (ROOT / "docs/performance.md").read_text()
    assert publish.chart(figures) == (ROOT / "docs/images/speed.svg").read_text()


def test_every_link_of_the_manual_leads_somewhere():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)$", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}

    broken = []
    for page in (ROOT / "README.md", *(ROOT / "docs").rglob("*.md")):
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert broken == []
