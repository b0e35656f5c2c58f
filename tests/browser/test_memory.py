"""From a failure to its recorded fix on the next one."""

from playwright.sync_api import expect

from tests.browser.jobs import overflows, share
from tests.support.runs import nightly


def test_a_recorded_fix_leads_the_next_failure(server, open_page):
    share(server, nightly(1), name="nightly")
    page = open_page(server.url)
    page.locator("input[type=file]").first.set_input_files(
        {"name": "job.log", "mimeType": "text/plain", "buffer": nightly(2, fails=True)}
    )
    page.get_by_role("button", name="Diagnose").click()
    page.get_by_text("Record what fixed it").click()
    expect(page.locator("#resolve")).to_contain_text("Anyone with this link will see it. So will anyone with the link")
    page.get_by_label("What fixed it").fill("Set <b>batch_size</b> to 16")
    page.get_by_role("button", name="Record").click()
    expect(page.locator("#memory")).to_contain_text("Fixed by. Set <b>batch_size</b> to 16")

    link = share(server, nightly(3, fails=True, batch_size=64), name="nightly")
    for width in (1366, 360):
        page = open_page(link, viewport={"width": width, "height": 768})
        last_fix = page.locator("#memory p").first
        expect(last_fix).to_have_text("Last fix. Set <b>batch_size</b> to 16")
        expect(last_fix).to_be_in_viewport()
        expect(page.locator("#changes")).to_contain_text("batch_size")
        assert not overflows(page)
