"""The page in Chromium, from an edit to its drawn answers, and `/v1/infer` beside `nsray.infer`."""

import shutil
import statistics
import time
from typing import Any

import httpx
import numpy as np
from playwright.sync_api import Page, sync_playwright

import nsray
from benchmarks.serve import run_service

# Toggles a source, and gives the seconds until the frame after each state is drawn.
EDIT = """async (index) => {
  const frame = () => new Promise(requestAnimationFrame);
  const start = performance.now();
  const until = async (state) => {
    while (document.getElementById("answer").dataset.state !== state) await frame();
    await frame();
    return (performance.now() - start) / 1000;
  };
  document.querySelectorAll("input[type=checkbox]")[index].click();
  return [await until("preview"), await until("exact")];
}"""


def time_edits(page: Page) -> list[float]:
    """Each leaves out one more source, so that no answer is remembered."""
    times = [page.evaluate(EDIT, index) for index in range(5)]
    return [*map(statistics.median, zip(*times, strict=True)), max(first for first, _ in times)]


def run() -> dict[str, Any]:
    stars = np.random.default_rng(0).normal((1.5, 0.1, 12, 1), (0.2, 0, 1, 0), (80, 4))
    names = "mass", "mass_error", "radius", "radius_error"
    rows = [dict(zip(names, star, strict=True)) for star in stars.tolist()]
    row: dict[str, Any] = {"peer": "nsray.infer"}
    with run_service() as (url, _), sync_playwright() as playwright:
        quiet = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        page = browser.new_page(viewport={"width": 1400, "height": 860})
        for label in ("first_open_seconds", "open_seconds"):
            start = time.perf_counter()
            page.goto(url.removesuffix("/v1"))
            page.locator("#answer[data-state=exact]").wait_for(timeout=120_000)
            row[label] = time.perf_counter() - start
        labels = "preview_seconds", "exact_seconds", "slowest_preview_seconds"
        row |= dict(zip(labels, time_edits(page), strict=True))
        for count in (8, 80):
            start = time.perf_counter()
            body = {"stars": rows[:count]}
            httpx.post(f"{url}/infer", json=body, timeout=120, trust_env=False).raise_for_status()
            row[f"http_{count}_stars_seconds"] = time.perf_counter() - start
    nsray.infer(nsray.Stars.from_rows(rows[:2]))  # Loads the kernels.
    for count in (8, 80):
        start = time.perf_counter()
        nsray.infer(nsray.Stars.from_rows(rows[:count])).summary()
        row[f"python_{count}_stars_seconds"] = time.perf_counter() - start
    return row | {"ratio": row["python_8_stars_seconds"] / row["http_8_stars_seconds"]}
