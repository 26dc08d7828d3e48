"""The system's Chromium, driven by Playwright."""

from contextlib import contextmanager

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
        page.on("console", lambda line: line.type == "error" and page.faults.append(line.text))
        page.on("pageerror", lambda error: page.faults.append(error.message))
        page.on("dialog", lambda dialog: (page.faults.append(dialog.message), dialog.dismiss()))
        yield page
        assert page.faults == []


def rows_of(table):
    """Each row's cells, each as its lines of text."""
    script = "t => [...t.rows].map(r => [...r.cells].map(c => c.innerText.trim().split(/\\n+/)))"
    return table.evaluate(script)


def is_wider_than_the_window(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")
