"""The system's Chromium, driven by Playwright."""

from contextlib import contextmanager

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

from tests.processes import PATIENCE_SECONDS
from tests.servers import find_program

HOSTILE = ["<script>alert(1)</script>", "=1+1", "$x_1$"]


@contextmanager
def chromium():
    expect.set_options(timeout=1000 * PATIENCE_SECONDS / 3)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_program("chromium"))
        yield browser
        browser.close()


@contextmanager
def watched_page(browser, origin, **options):
    """Its `faults` are console errors, dialogs and requests to other hosts. None may be left."""

    def keep_home(route):
        if route.request.url.startswith(origin):
            return route.continue_()
        page.faults.append(route.request.url)
        return route.abort()

    with browser.new_context(viewport={"width": 1100, "height": 800}, **options) as context:
        page = context.new_page()
        page.faults = []
        context.route("**/*", keep_home)
        page.on("console", lambda line: _is_fault(line) and page.faults.append(line.text))
        page.on("pageerror", lambda error: page.faults.append(error.message))
        page.on("dialog", lambda dialog: (page.faults.append(dialog.message), dialog.dismiss()))
        yield page
        assert page.faults == []


def _is_fault(line):
    """The console asks for records that may have been erased, and the browser logs each 404."""
    is_erased = "404" in line.text and "/v1/" in line.location["url"]
    return line.type == "error" and not is_erased


def upload(page, api, path):
    page.goto(f"{api.url}/#/datasets")
    page.get_by_label("File", exact=True).set_input_files(path)
    page.get_by_role("button", name="Upload").click()
    expect(page.get_by_role("heading", level=1)).to_have_text(path.name)


def tick(page, column):
    page.get_by_role("group", name="Sensitive columns").get_by_role("checkbox", name=column).check()


def download(page, title):
    with page.expect_download(timeout=1000 * PATIENCE_SECONDS) as started:
        page.get_by_role("link", name=title, exact=True).click()
    return started.value.path()


def check_screen(page):
    """On a phone's width it must fit, and axe must find nothing serious."""
    size = page.viewport_size
    page.set_viewport_size({"width": 360, "height": 700})
    assert not is_wider_than_the_window(page)
    # axe would fetch the style sheets, which the page has no need to allow.
    found = Axe().run(page, options={"resultTypes": ["violations"], "preload": False}).response
    serious = [each for each in found["violations"] if each["impact"] in ("serious", "critical")]
    assert [(each["id"], each["nodes"][0]["html"]) for each in serious] == []
    page.set_viewport_size(size)


def rows_of(table):
    """Each row's cells, each as its lines of text."""
    script = "t => [...t.rows].map(r => [...r.cells].map(c => c.innerText.trim().split(/\\n+/)))"
    return table.evaluate(script)


def is_wider_than_the_window(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")
