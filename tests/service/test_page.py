"""The page in Chromium, on a real `nsray serve`. Each state leaves screenshots in `tmp_path`."""

import json
import re
import shlex
import shutil
import zipfile
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from playwright.sync_api import expect, sync_playwright

import nsray

pytestmark = pytest.mark.slow
expect.set_options(timeout=90_000)

CASES = Path(__file__).parents[1] / "cases"
DESKTOP, PHONE = {"width": 1440, "height": 900}, {"width": 360, "height": 740}
MARKUP = "<img src=x onerror=alert(1)><b>&"


@pytest.fixture(scope="module")
def open_service(start_service):
    with start_service("sound-speed", token="") as server:
        yield server


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "These tests need chromium on the PATH."
    flags = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def page(browser):
    """A page that fails the test on a script error, a dialog, or a request to another host."""
    context, errors = browser.new_context(viewport=DESKTOP), []
    context.set_default_timeout(90_000)
    context.on("weberror", lambda error: errors.append(error.error))
    context.on("dialog", errors.append)
    context.on("console", lambda line: "Security Policy" in line.text and errors.append(line.text))
    allowed_prefixes = ("http://127.0.0.1:", "data:", "blob:")
    context.on(
        "request",
        lambda request: request.url.startswith(allowed_prefixes) or errors.append(request.url),
    )
    yield context.new_page()
    context.close()
    assert not errors


@pytest.fixture
def loaded_page(page, open_service):
    page.goto(open_service.url)
    wait_for_exact_result(page)
    return page


@pytest.fixture
def capture_screenshots(page, tmp_path):
    def capture_at_both_widths(name):
        for size in (PHONE, DESKTOP):
            page.set_viewport_size(size)
            page.wait_for_timeout(300)
            page.screenshot(path=tmp_path / f"{name}-{size['width']}.png", full_page=True)
            assert page.evaluate("document.documentElement.scrollWidth") <= size["width"]

    return capture_at_both_widths


def wait_for_exact_result(page, sources=8):
    expect(page.locator("#status")).to_contain_text(re.compile(f"^Exact.* {sources} source"))
    expect(page.locator("#badge")).to_have_text("Exact")


def get_radius_text(page):
    return page.locator("[data-key=radius_1_4] b").inner_text()


def get_trace_names(page, chart):
    return page.evaluate("id => document.getElementById(id).data.map(t => t.legend_text)", chart)


def type_star(page, *cells):
    """Add a star with the keyboard only."""
    page.get_by_role("button", name="Add a star").press("Enter")
    for cell in cells:
        page.keyboard.type(cell)
        page.keyboard.press("Tab")


def download_file(page, name, directory):
    with page.expect_download() as download:
        page.get_by_role("button", name=name, exact=True).click()
    download.value.save_as(path := directory / download.value.suggested_filename)
    return path


def test_page_opens_with_data_2025_posterior(loaded_page, capture_screenshots):
    expected = nsray.infer(nsray.read_observations("data-2025"))
    assert get_radius_text(loaded_page) == f"{expected.radius_1_4.median:.2f}"
    assert {"Posterior, 90%", "J0030+0451", "GW170817"} <= set(
        get_trace_names(loaded_page, "radius")
    )
    assert all(
        "Posterior, 90%" in get_trace_names(loaded_page, chart) for chart in ("pressure", "sound")
    )
    expect(loaded_page.locator("#sentences")).to_contain_text(expected.verdict)
    expect(loaded_page.locator("#detector")).to_contain_text("It sees PSR J0030+0451")
    expect(loaded_page.locator("#table")).to_contain_text("If twins")
    capture_screenshots("opening")


def test_typed_star_is_compared_restored_and_reproduced(
    loaded_page, capture_screenshots, command, tmp_path, browser
):
    page, before = loaded_page, get_radius_text(loaded_page)
    page.get_by_role("button", name="Keep to compare").click()
    page.get_by_label("PSR J0614").press("Space")
    page.get_by_label("Prior").select_option("nodes")
    type_star(page, "1.4", "0.05", "13.1", "+0.3 -0.2")
    page.get_by_label("Name").fill(MARKUP)
    expect(page.locator("#status")).to_contain_text("8 sources, nodes prior")
    after = get_radius_text(page)
    assert float(after) > float(before) + 0.5
    expect(page.locator("[data-key=radius_1_4]")).to_contain_text(f"Kept: {before}")
    expect(page.locator("#radius .textpoint")).to_contain_text("<img")
    expect(page.locator("#detector")).to_contain_text(MARKUP)
    capture_screenshots("compared")

    page.reload()
    wait_for_exact_result(page)
    assert get_radius_text(page) == after and "Kept, 90%" in get_trace_names(page, "pressure")
    with browser.new_page() as other_page:
        other_page.goto(page.url)
        wait_for_exact_result(other_page)
        assert (get_radius_text(other_page), other_page.get_by_label("Name").input_value()) == (
            after,
            MARKUP,
        )

    download_file(page, "Stars file", tmp_path)
    line = shlex.split(download_file(page, "Command", tmp_path).read_text())
    reproduced = json.loads(command(*line[1:-2], "--json", cwd=tmp_path).stdout)
    assert f"{reproduced['radius_1_4']['median']:.2f}" == after
    assert pq.read_table(download_file(page, "Samples", tmp_path))["weight"].length() > 1000
    report = download_file(page, "Report", tmp_path).read_text()
    assert f"R(1.4) = {after} km" in report and MARKUP not in report and "figures/" not in report
    zipfile.ZipFile(download_file(page, "All, with PDF and LaTeX", tmp_path)).extractall(tmp_path)
    assert f"{nsray.load_result(tmp_path / 'result').radius_1_4.median:.2f}" == after


def test_preview_is_shown_and_stale_response_is_ignored(loaded_page, capture_screenshots):
    page, initial_radius, delayed = loaded_page, get_radius_text(loaded_page), []
    page.route("**/page/result", lambda route: delayed.append((route, route.fetch(timeout=0))))
    page.get_by_label("PSR J0437").uncheck()
    expect(page.locator("#badge")).to_have_text("Neural preview")
    observations = nsray.read_observations("data-2025", without="J0437")
    assert (
        get_radius_text(page)
        == f"{nsray.load_model('posterior').score(observations).radius_1_4.median:.2f}"
    )
    assert "Approximation, 90%" in get_trace_names(page, "sound")
    expect(page.get_by_role("progressbar")).to_be_visible()
    expect(page.get_by_role("button", name="Report")).to_be_disabled()
    capture_screenshots("preview")
    while not delayed:
        page.wait_for_timeout(100)
    page.get_by_label("PSR J0437").check()
    wait_for_exact_result(page)
    ((route, late_response),) = delayed
    assert (
        json.loads(late_response.text().splitlines()[-1])["answer"]["headline"]["radius_1_4"][0]
        != initial_radius
    )
    route.fulfill(response=late_response)
    page.wait_for_timeout(500)
    assert get_radius_text(page) == initial_radius


def test_invalid_pasted_cells_are_marked(loaded_page, capture_screenshots):
    page = loaded_page
    page.get_by_role("button", name="Paste rows").click()
    page.get_by_role("textbox", name="Rows").fill("no numbers")
    page.get_by_role("button", name="Add the rows").click()
    expect(page.locator("#paste-problem")).to_contain_text("no numbers")
    capture_screenshots("pasting")
    page.get_by_role("textbox", name="Rows").fill(
        "A 1.4 ± 0.1 12.0 ± 0.5\nB 1.4 ± 0.02 1700 ± 0.05"
    )
    page.get_by_role("button", name="Add the rows").click()
    marked = page.locator("[aria-invalid=true]")
    expect(marked).to_have_value("1700 ± 0.05")
    expect(marked).to_have_accessible_description(re.compile("must be 0.1 to 100 km"))
    expect(page.locator("#badge")).to_have_text("Out of date")
    capture_screenshots("bad-cell")
    marked.fill("25 ± 0.05")
    expect(page.locator("#trouble")).to_contain_text("Change the sources or the prior")
    expect(page.locator("#badge")).to_have_text("Out of date")
    capture_screenshots("refusal")
    page.get_by_label("Use this row").last.uncheck()
    wait_for_exact_result(page, 9)
    expect(page.locator("#trouble")).to_be_hidden()


def test_dropped_samples_and_eos_are_plotted_and_survive_reload(loaded_page, capture_screenshots):
    page = loaded_page
    page.set_input_files("#files", {"name": "x.txt", "mimeType": "text/plain", "buffer": b"words"})
    expect(page.locator("#trouble")).to_contain_text("x.txt could not be used")
    capture_screenshots("bad-file")
    names = ("samples_two_modes.csv", "rest_mass_table.txt")
    dragged = page.evaluate_handle(
        """files => {
            const dragged = new DataTransfer();
            for (const [name, text] of files) dragged.items.add(new File([text], name));
            return dragged;
        }""",
        [[name, (CASES / name).read_text()] for name in names],
    )
    page.dispatch_event("#choose", "drop", {"dataTransfer": dragged})
    wait_for_exact_result(page, 9)
    expect(page.locator("#fit-table")).to_contain_text(names[1])
    capture_screenshots("dropped")
    page.reload()
    expect(page.locator("#fitted")).to_contain_text("samples_two_modes")
    expect(page.locator("#legend")).to_contain_text("Your sources")
    assert all(
        names[1] in get_trace_names(page, chart) for chart in ("radius", "pressure", "sound")
    )


def test_lost_connection_shows_advice(loaded_page, capture_screenshots):
    loaded_page.context.set_offline(True)
    loaded_page.get_by_label("GW190425").uncheck()
    expect(loaded_page.locator("#trouble")).to_contain_text(
        "Check that nsray serve is still running"
    )
    capture_screenshots("lost")
    loaded_page.context.set_offline(False)
    loaded_page.get_by_role("button", name="Try again").click()
    wait_for_exact_result(loaded_page, 7)


def test_page_prompts_for_token(page, service, capture_screenshots):
    page.goto(f"{service.url}/#cut short")
    expect(page.locator("#trouble")).to_contain_text("This service needs a token. Enter the")
    capture_screenshots("token")
    for token, expected in (
        ("wrong", "That token was refused"),
        ("secret", "This link is damaged"),
    ):
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")
        expect(page.get_by_text(expected)).to_be_visible()
    wait_for_exact_result(page)


def test_docs_load_offline_and_foreign_origins_give_403(page, open_service):
    page.goto(f"{open_service.url}/docs")
    expect(page.get_by_text("/v1/infer", exact=True)).to_be_visible()
    for foreign in ({"Host": "site.example"}, {"Origin": "http://site.example"}):
        assert open_service.get("/v1/models", headers=foreign).status_code == 403


def test_killed_inference_replica_gives_503_and_restarts(open_service, wait_until):
    (replica,) = open_service.find_processes(":inference")
    body, lines = {"stars": ["data-2025"], "prior": "all"}, {"Accept": "application/x-ndjson"}
    with open_service.stream("POST", "/v1/infer", json=body, headers=lines) as response:
        replica.kill()
        assert json.loads([*response.iter_lines()][-1])["status"] == 503
    wait_until(lambda: open_service.post("/v1/page/preview", json={}).is_success)
