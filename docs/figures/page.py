"""python docs/figures/page.py [URL]: save a screenshot of a running `nsray serve` as page.png."""

import shutil
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

with sync_playwright() as playwright:
    offline_flags = ["--disable-background-networking", "--disable-component-update"]
    browser = playwright.chromium.launch(
        executable_path=shutil.which("chromium"), args=offline_flags
    )
    page = browser.new_page(viewport={"width": 1400, "height": 860})
    page.set_default_timeout(120_000)
    page.goto(sys.argv[1] if sys.argv[1:] else "http://127.0.0.1:8000")
    page.get_by_role("button", name="Keep to compare").click()
    page.get_by_role("button", name="Add a star").click()
    cells = {"Name": "A mock star", "Mass": "1.7", "Mass error": "0.04", "Radius": "12.6"}
    for label, text in (cells | {"Radius error": "+0.3 -0.2"}).items():
        page.get_by_label(label, exact=True).fill(text)
    page.get_by_text("from 9 sources").wait_for()
    page.screenshot(path=Path(__file__).with_name("page.png"))
