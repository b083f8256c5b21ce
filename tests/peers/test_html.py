"""The reports in a real browser."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import tensorctl
from safetensors.numpy import save_file

pytestmark = pytest.mark.large

MARKUP = "</script><img src=x onerror=\"document.title='run'\">"


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def open_report(browser):
    page, complaints = browser.new_page(offline=True), []
    page.on("pageerror", complaints.append)
    page.on("console", complaints.append)
    page.on("request", lambda request: request.url.endswith("/report.html") or complaints.append(request))

    def open_it(*arguments, status=0):
        tensorctl(*arguments, "--html", "report.html", status=status)
        page.goto(Path("report.html").resolve().as_uri())
        return page

    yield open_it
    assert page.locator("img").count() == 0
    assert complaints == []


def model():
    random = np.random.default_rng(0)
    tensors = {f"h.{layer}.{part}": random.normal(size=(32, 32)) for layer in range(12) for part in ("q", "k")}
    return tensors | {"embed": random.normal(size=(24 * 32, 32)), MARKUP: np.array([np.nan, 1])}


def names(page):
    return page.locator("td.name").all_inner_texts()


def test_inspect_report(open_report):
    save_file(model(), "a.safetensors", {MARKUP: MARKUP})
    page = open_report("inspect", "a.safetensors")
    assert names(page)[:4] == [MARKUP, "embed", "h.0.k", "h.0.q"]
    assert names(page)[-1] == "h.11.q"
    assert page.locator(".listing .bars").count() == 26

    whole, embed = page.locator(".treemap").bounding_box(), page.locator(".leaf", has_text="embed").bounding_box()
    assert embed["width"] * embed["height"] / (whole["width"] * whole["height"]) == pytest.approx(0.5, abs=0.01)
    page.locator(".group").first.click(position={"x": 10, "y": 8})
    assert page.locator(".trail button").all_inner_texts() == ["all", "h"]

    page.get_by_role("button", name="Size").click()
    assert names(page)[0] == "embed"
    page.get_by_role("searchbox").fill("H.1 .q")
    assert sorted(names(page)) == ["h.1.q", "h.10.q", "h.11.q"]


def test_diff_report(open_report):
    a = model()
    save_file(a, "a.safetensors")
    moved = {"h.3.q": a["h.3.q"] + 0.5, "h.7.k": a["h.7.k"] + 0.001, "new": np.ones(3), MARKUP: np.ones(2)}
    save_file(a | moved, "b.safetensors")
    page = open_report("diff", "a.safetensors", "b.safetensors", status=1)
    assert names(page)[:3] == [MARKUP, "h.3.q", "h.7.k"]
    cells = page.locator(".heat").first.locator("td")
    colours = cells.evaluate_all("cells => cells.map(cell => getComputedStyle(cell).backgroundColor)")
    assert [index for index, colour in enumerate(colours) if colour != colours[0]] == [7, 12 + 3]
    assert colours[7] != colours[15]
    cells.nth(15).click()
    assert names(page) == ["h.3.q"]
    assert "equal" in open_report("diff", "a.safetensors", "a.safetensors").locator(".cards").inner_text()


@pytest.mark.parametrize("count", [0, 100_000])
def test_the_page_stays_small_for_any_number_of_tensors(open_report, count):
    save_file({f"e.{index // 100}.x.{index % 100}": np.full(1, index) for index in range(count)}, "a.safetensors")
    for arguments in (["inspect", "a.safetensors"], ["diff", "a.safetensors", "a.safetensors"]):
        page = open_report(*arguments)
        assert page.locator(".tally").inner_text() == f"{count} of {count}"
        assert page.evaluate("document.querySelectorAll('*').length") < 20_000


def test_log_report(open_report):
    Path("run").mkdir()
    weights = model() | {MARKUP: np.ones(2)}
    for step in (9, 10, 11):
        weights["h.3.q"] = weights["h.3.q"] + (np.nan if step == 11 else 0.5)
        save_file(weights, f"run/step-{step}.safetensors")
    page = open_report("log", "run", status=1)
    assert "began in h.3" in page.locator(".card").first.inner_text()
    assert page.locator(".heat tr").first.locator("th").all_inner_texts() == ["", "9", "10", "11"]
    page.locator(".heat tr", has=page.get_by_text("h.3", exact=True)).locator("td").last.hover()
    assert "1024 not finite" in page.locator("#tooltip").inner_text()
