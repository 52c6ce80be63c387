"""Fixtures and helpers for the pages in a real browser: Chromium, from the PATH."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

MARKUP = "</script></title><img src=x onerror=alert(1)>\"'"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        path = shutil.which("chromium") or pytest.fail("install Chromium")
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
def page(browser):
    """It fails the test on a script's error, or a request that leaves the page's own server."""
    faults = []
    with browser.new_context() as context:
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("dialog", lambda box: box.type == "beforeunload" or faults.append(box))
        page.on(
            "console", lambda said: "Content Security" in said.text and faults.append(said.text)
        )
        page.on(
            "request",
            lambda r: r.url.startswith(("file:", "http://127.0.0.1:")) or faults.append(r),
        )
        yield page
    assert not faults, faults


def open_all_sections(page):
    page.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")


def fits_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 700})
    open_all_sections(page)
    page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
    return page.evaluate("document.documentElement.scrollWidth") <= 360
