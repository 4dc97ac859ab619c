"""The pages in a real browser, against the stored numbers."""

import os
import shutil
import subprocess
from pathlib import Path

import polars as pl
import pytest
from helpers import find_results

import bench

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("without_mlflow")]
LONG_NAME = "<img src=x onerror=alert(1)>_" + "a_very_long_name_" * 2 + "of_79_characters"
USDM_LABELS = ["None", "D0", "D1", "D2", "D3", "D4"]


@pytest.fixture
def open_page():
    executable = os.environ.get("BENCH_CHROMIUM") or shutil.which("chromium")
    if not executable or not shutil.which("pdftotext"):
        pytest.skip("needs chromium and pdftotext")
    from playwright.sync_api import sync_playwright

    errors = []

    def record_external_request(request):
        if not request.url.startswith(("file:", "data:", "blob:")):
            errors.append(request)

    def load_page(path, width=1200):
        page = browser.new_page(viewport={"width": width, "height": 844}, offline=True)
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", record_external_request)
        page.goto(Path(path).resolve().as_uri())
        page.wait_for_selector("[data-ready=yes]")
        return page

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable)
        yield load_page
        browser.close()
    assert errors == []


@pytest.fixture
def report_path():
    bench.run("small", models="persistence,transition,climatology,ridge", horizon="1,3", target="regression")
    rows = find_results(model="persistence", horizon=3)[0].read_forecasts("test")
    rows.select(fips="region", issued="issued", horizon=3, forecast=pl.col("current") * 0.9).write_csv("mine.csv")
    bench.score("small", "mine.csv", name=LONG_NAME)
    return bench.write_report()


def read_cells(table):
    return table.evaluate("table => [...table.rows].map(row => [...row.cells].map(cell => cell.textContent))")


def test_the_report_follows_the_horizon_the_sorting_and_the_selected_entries(open_page, report_path):
    page = open_page(report_path)
    for horizon in (3, 1):
        page.select_option(".horizon", str(horizon))
        page.wait_for_selector("[data-ready=yes]")
        metric_table = page.locator("table:visible", has_text="Peirce")
        assert {row[0]: row[1] for row in read_cells(metric_table)[1:-1]} == {
            result.entry_name: f"{result.metrics['mae']:.4f}" for result in find_results(horizon=horizon)
        }
    for _ in range(2):
        metric_table.get_by_text("MAE", exact=True).click()
    assert [row[0] for row in read_cells(metric_table)[1:]] == [
        "climatology",
        "transition",
        "ridge",
        "persistence",
        "Support",
    ]
    reliability = page.locator("[data-figure=reliability-worse]")
    assert "transition" in reliability.locator("svg").text_content()
    assert "Not shown (no probabilities): ridge" in reliability.locator("figcaption").text_content()
    page.click(".controls summary")
    page.uncheck(".entry-selector input[value=transition]")
    page.wait_for_selector("[data-ready=yes]")
    assert "transition" not in reliability.locator("svg").text_content()
    assert page.locator(".map .regions path[fill^='#']:not([fill='#ccc'])").count() == 24
    assert page.locator("img").count() == 0


@pytest.mark.parametrize("paper", ["A4", "Letter"])
def test_every_cell_is_printed_completely(open_page, report_path, paper):
    page = open_page(report_path)
    expected = [text for table in page.locator("table:visible").all() for row in read_cells(table) for text in row[1:]]
    page.pdf(path="page.pdf", format=paper)
    printed = "".join(subprocess.check_output(["pdftotext", "-raw", "page.pdf", "-"], text=True).split())
    assert len(expected) > 400
    assert [text for text in expected if "".join(text.split()) not in printed] == []
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 688, "height": 900})  # A4 minus its margins
    assert (
        max(
            table.evaluate("table => table.getBoundingClientRect().right")
            for table in page.locator("table:visible").all()
        )
        <= 688
    )


def test_a_narrow_screen_shows_the_main_figure_and_keeps_names_visible(open_page, report_path):
    page = open_page(report_path, 390)
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert page.locator("[data-figure=skill] svg").bounding_box()["y"] < 600
    page.evaluate("document.querySelectorAll('.scroll').forEach(element => element.scrollLeft = 9999)")
    for name in page.locator("td.name:visible").all():
        box = name.bounding_box()
        assert box["x"] >= 0
        assert box["x"] + box["width"] < 250


def test_the_region_panel_and_the_maps_show_the_outlooks_numbers(open_page, shared):
    rows = bench.forecast("droughted-history", model="ridge", data=shared / "data/national", states="OR,WA", out="out")
    page = open_page("out/index.html", 390)
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    colours = ["#FFFFFF", "#FFFF00", "#FCD37F", "#FFAA00", "#E60000", "#730000"]
    paths = page.locator("[data-layer=forecast] .regions path")
    for horizon in (6, 1):
        page.select_option("#horizon", str(horizon))
        fills = paths.evaluate_all("elements => elements.map(element => element.getAttribute('fill'))")
        assert fills == [colours[index] for index in rows[rows["horizon"] == horizon]["class"]]
    page.fill("#search", "lane")
    page.press("#search", "Enter")
    lane = rows[rows["county"] == "Lane"]
    assert page.text_content("#region h2") == "Lane, OR"
    assert [row[:2] + row[3:9] for row in read_cells(page.locator("#region table"))[1:]] == [
        [
            str(row["valid"].date()),
            USDM_LABELS[row["class"]],
            *(format_expected_probability(row[f"p{index}"]) for index in range(6)),
        ]
        for _, row in lane.iterrows()
    ]
    paths.nth(list(rows["county"]).index("Harney")).click()
    assert page.text_content("#region h2") == "Harney, OR"
    page.fill("#search", "41039")
    page.press("#search", "Enter")
    assert page.text_content("#region h2") == "Lane, OR"


def format_expected_probability(probability):
    return "<1%" if probability < 0.005 else ">99%" if probability >= 0.995 else f"{probability:.0%}"
