import shutil
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.browser.jobs import sample, share
from tests.support.server import Server

PROGRAMS = ["chromium-headless-shell", "chromium", "chromium-browser", "google-chrome"]  # The lightest first.
NO_BACKGROUND_NETWORK = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
PATIENCE = 30_000
expect.set_options(timeout=PATIENCE)


# Not for the session: Playwright keeps an event loop running, which other tests' asyncio.run would trip on.
@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, PROGRAMS)), None)
    if not program:
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=NO_BACKGROUND_NETWORK)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server")) as running:
        yield running


@pytest.fixture(scope="module")
def hang(server):
    """The link to a job of 16 ranks, in which rank 13 never arrives."""
    return share(server, sample("rank-absent"))


@pytest.fixture
def open_page(browser):
    """Opens a page in a fresh profile. The test fails on a console error, or on a request that leaves the origin."""
    faults = []

    def opener(url, refused=False, **options):
        context = contexts.enter_context(browser.new_context(**options))
        context.grant_permissions(["clipboard-read", "clipboard-write"])
        context.set_default_timeout(PATIENCE)
        origin = "/".join(url.split("/")[:3]) + "/"
        page = context.new_page()

        def on_console(message):
            # The browser itself logs every 4xx answer.
            if message.type == "error" and not (refused and message.text.startswith("Failed to load resource")):
                faults.append(message.text)

        page.on("console", on_console)
        page.on("pageerror", faults.append)
        page.on("request", lambda sent: sent.url.startswith((origin, "data:", "blob:")) or faults.append(sent.url))
        page.goto(url)
        return page

    with ExitStack() as contexts:
        yield opener
    assert faults == []
