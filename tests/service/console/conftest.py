import pytest

from tests.browser import chromium, watched_page


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, api):
    with watched_page(browser, api.url) as page:
        yield page
