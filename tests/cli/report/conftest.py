import os
import subprocess

import pytest
from playwright.sync_api import expect, sync_playwright

from arbor_schemas.errors import Failed
from tests.cli.report import chromium

_FLAGS = ["--disable-gpu", "--disable-quic"]
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    """For one module only: while Playwright runs, its event loop keeps any other from this thread."""
    try:
        program = chromium.find()
    except (OSError, Failed, subprocess.CalledProcessError) as error:
        pytest.skip(f"Chromium is not on PATH, and Debian's could not be fetched: {error}")
    with sync_playwright() as playwright:
        sandbox = os.geteuid() != 0  # Chromium refuses to run as root with one
        yield playwright.chromium.launch(executable_path=program, args=_FLAGS, chromium_sandbox=sandbox)


@pytest.fixture
def visit(browser):
    """Opens a page, which must log no error and ask for nothing but its own address."""
    context, complaints = browser.new_context(permissions=["clipboard-read", "clipboard-write"]), []

    def open_page(address, width=1280):
        page = context.new_page()
        own = address.partition("#")[0]
        page.set_default_timeout(60_000)
        page.set_viewport_size({"width": width, "height": 800})
        page.on("console", lambda message: message.type in ("error", "warning") and complaints.append(message.text))
        page.on("pageerror", complaints.append)
        page.on("request", lambda request: request.url.startswith(own) or complaints.append(request.url))
        page.goto(address)
        return page

    yield open_page
    found = list(complaints)
    context.close()
    assert not found
