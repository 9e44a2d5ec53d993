import os

import pytest

from tests.dashboard.browser import CHROMIUM, chromium


@pytest.fixture(scope="module")
def browser():
    if CHROMIUM is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("Chromium is not on PATH.")
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """A page that fails the test if a script breaks or the content policy has to block something."""
    complaints = []
    with browser.new_context() as context:
        page = context.new_page()
        page.on("pageerror", lambda error: complaints.append(error.message))
        page.on("console", lambda message: "Content Security" in message.text and complaints.append(message.text))
        yield page
    assert complaints == []
