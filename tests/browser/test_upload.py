import os
import re

import pytest
from playwright.sync_api import expect

from tests.browser.jobs import drawn, lane, sample
from tests.support.jobs import lines, timeout
from tests.support.server import Server

LOG = next(sample("rank-absent").iterdir())
TRANSFER = """([text, asFile]) => {
    const transfer = new DataTransfer();
    if (asFile) transfer.items.add(new File([text], "dropped.log"));
    else transfer.setData("text", text);
    return transfer;
}"""


def diagnose(page):
    page.get_by_role("button", name="Diagnose").click()


def expect_rank_13(page):
    expect(page.locator("h1")).to_contain_text("Rank 13")
    expect(lane(drawn(page), "rank 13 · culprit")).to_be_visible()


def paste(page, text):
    transfer = page.evaluate_handle(TRANSFER, [text, False])
    event = "data => document.body.dispatchEvent(new ClipboardEvent('paste', {clipboardData: data, bubbles: true}))"
    page.evaluate(event, transfer)


def test_a_chosen_file_leads_to_a_drawn_swimlane(server, open_page):
    page = open_page(server.url)
    page.get_by_label("Choose files").set_input_files(LOG)
    page.get_by_label("Job name").fill("pretrain-7b")
    diagnose(page)
    expect_rank_13(page)
    expect(page).to_have_url(re.compile(r"/d/[0-9a-f]{32}$"))
    expect(page.locator(".masthead")).to_contain_text("pretrain-7b")


def test_a_dropped_file(server, open_page):
    page = open_page(server.url)
    page.dispatch_event(".drop", "drop", {"dataTransfer": page.evaluate_handle(TRANSFER, [LOG.read_text(), True])})
    expect(page.locator(".chosen")).to_contain_text("dropped.log")
    diagnose(page)
    expect_rank_13(page)


def test_a_picked_folder_keeps_its_paths(server, open_page):
    page = open_page(server.url)
    page.get_by_label("Choose a folder").set_input_files(sample("world-size-mismatch"))
    diagnose(page)
    expect(page.locator("#input")).to_contain_text("logs/node1.log")


def test_a_dropped_folder_keeps_its_paths(server, open_page):
    page = open_page(server.url)
    devtools = page.context.new_cdp_session(page)
    data = {"items": [], "files": [str(sample("world-size-mismatch"))], "dragOperationsMask": 1}
    for step in ("dragEnter", "dragOver", "drop"):
        devtools.send("Input.dispatchDragEvent", {"type": step, "x": 600, "y": 300, "data": data})
    expect(page.locator(".chosen")).to_contain_text("logs/node1.log")


def test_a_paste_anywhere_on_the_page(server, open_page):
    page = open_page(server.url)
    paste(page, LOG.read_text())
    diagnose(page)
    expect_rank_13(page)


def test_a_very_long_paste_becomes_a_file(server, open_page):
    page = open_page(server.url)
    paste(page, "step 1\n" * 100_000)
    expect(page.locator(".chosen")).to_contain_text("pasted.log (700.0 kB)")


def test_a_sample_takes_one_click(server, open_page):
    page = open_page(server.url)
    page.get_by_role("button", name="One rank never arrives").click()
    expect_rank_13(page)


def test_an_empty_form_and_a_binary_file_are_explained(server, open_page):
    page = open_page(server.url, refused=True)
    diagnose(page)
    expect(page.get_by_role("alert")).to_contain_text("Choose a file")
    page.get_by_label("Choose files").set_input_files({"name": "weights.bin", "mimeType": "a/b", "buffer": bytes(4096)})
    diagnose(page)
    expect(page.locator(".notice.bad:visible")).to_contain_text("weights.bin")


def test_a_failed_upload_keeps_the_paste_with_and_without_scripts(tmp_path, open_page):
    text = "\n\tstep 1 </textarea>\n" * 200
    with Server(tmp_path, max_bytes=1000) as small:
        for scripts in (True, False):
            page = open_page(small.url, refused=True, java_script_enabled=scripts)
            page.get_by_label("Or paste").fill(text)
            diagnose(page)
            expect(page.get_by_role("alert")).to_contain_text("RANKLANE_MAX_BYTES")
            expect(page.get_by_label("Or paste")).to_have_value(text)


def test_progress_is_shown_while_sending_and_a_lost_connection_is_explained(server, open_page):
    page, held = open_page(server.url, refused=True), []
    page.route("**/upload", lambda route: held.append(route))
    page.get_by_label("Or paste").fill("step 1")
    diagnose(page)
    expect(page.get_by_role("progressbar", name="Upload")).to_be_visible()
    while not held:
        page.wait_for_timeout(20)
    held[0].abort()
    expect(page.get_by_role("alert")).to_contain_text("did not get through")
    expect(page.get_by_role("button", name="Diagnose")).to_be_enabled()


def test_a_pending_page_shows_progress_and_turns_into_the_diagnosis(tmp_path, open_page):
    with Server(tmp_path, workers=0) as idle:
        page = open_page(idle.upload(sample("rank-absent"), wait=0).json()["url"], refused=True)
        expect(page.get_by_role("status")).to_have_text("Waiting for a worker")
        idle.kill()
        expect(page.get_by_role("status")).to_contain_text("does not answer")
        idle.settings["workers"] = 1
        idle.start()
        expect_rank_13(page)


def test_the_uploader_can_add_a_log_and_delete_but_a_reader_cannot(server, open_page):
    first, second = sorted(sample("world-size-mismatch").iterdir())
    page = open_page(server.url)
    page.get_by_label("Choose files").set_input_files(first)
    diagnose(page)
    expect(page.locator("#verdict")).to_be_visible()
    link = page.url
    expect(open_page(link).get_by_label("Delete token")).to_be_attached()

    page.get_by_text("Add a missing log").click()
    page.get_by_label("Choose files").set_input_files(second)
    page.get_by_role("button", name="Add to this diagnosis").click()
    expect(page.locator("#input")).to_contain_text("node1.log")
    expect(page.locator("#verdict")).to_contain_text("world-size-mismatch")
    assert page.url == link

    page.get_by_text("Delete", exact=True).click()
    page.get_by_role("button", name="Delete for good").click()
    expect(page.locator("h1")).to_have_text("Deleted")
    assert server.http.get(link).status_code == 404


def test_signing_in_leads_back_to_the_page_that_asked_for_it(tmp_path, open_page):
    with Server(tmp_path, token="a-long-enough-test-token") as guarded:
        page = open_page(f"{guarded.url}/history?tag=nightly", refused=True)
        for token in ("wrong", "a-long-enough-test-token"):
            page.get_by_label("Token").fill(token)
            page.get_by_role("button", name="Sign in").click()
        expect(page.get_by_label("Tag")).to_have_value("nightly")
        page.get_by_role("button", name="Sign out").click()
        expect(page.locator(".notice")).to_contain_text("needs its token")


def test_files_of_one_name_size_and_time_are_all_sent(server, open_page, tmp_path):
    page = open_page(server.url)
    for rank in range(4):
        (file := tmp_path / str(rank) / "stdout.log").parent.mkdir()
        file.write_text(lines(timeout(rank, operation="BROADCAST" if rank == 2 else "ALLREDUCE")))
        os.utime(file, (1e9, 1e9))
        page.get_by_label("Choose files").set_input_files(file)
    diagnose(page)
    expect(page.locator("h1")).to_have_text("Rank 2 ran broadcast while ranks 0, 1 and 3 ran all_reduce")


@pytest.mark.parametrize("chosen_again", [False, True])
def test_a_growing_log_is_sent_as_it_was_when_last_chosen(server, open_page, tmp_path, chosen_again):
    (file := tmp_path / "job.log").write_text(LOG.read_text())
    page = open_page(server.url)
    page.get_by_label("Choose files").set_input_files(file)
    expect(page.locator(".chosen")).to_contain_text("job.log")
    file.write_text(LOG.read_text() + "one more line\n" * 1000)
    os.utime(file, (2e9, 2e9))
    if chosen_again:
        page.get_by_label("Choose files").set_input_files(file)
    diagnose(page)
    expect_rank_13(page)
    expect(page.locator(".files li")).to_have_text([re.compile(f"{LOG.read_text().count(chr(10)) + 1000 * chosen_again:,} lines")])  # fmt: skip


def test_text_that_comes_with_a_picture_is_pasted_and_a_picture_alone_is_explained(server, open_page):
    page = open_page(server.url)
    both = """text => {
        const clipboardData = new DataTransfer();
        clipboardData.setData("text", text);
        clipboardData.items.add(new File(["x"], "image.png", {type: "image/png"}));
        document.body.dispatchEvent(new ClipboardEvent("paste", {clipboardData, bubbles: true}));
    }"""
    page.evaluate(both, "step 1")
    expect(page.locator("textarea")).to_have_value("step 1")
    page.evaluate(both, "")
    expect(page.get_by_role("alert")).to_contain_text("Images are not read")
    expect(page.locator(".chosen")).to_be_hidden()


def test_the_focus_stays_in_the_form_after_a_refusal_and_after_clear(server, open_page):
    page = open_page(server.url, refused=True)
    page.get_by_label("Choose files").set_input_files(
        {"name": "w.bin", "mimeType": "", "buffer": bytes(range(32)) * 99}
    )
    page.get_by_role("button", name="Diagnose").press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("w.bin")
    expect(page.get_by_role("button", name="Diagnose")).to_be_focused()
    page.get_by_role("button", name="Clear").press("Enter")
    expect(page.get_by_label("Choose files")).to_be_focused()


def test_another_jobs_log_is_pointed_out_and_can_be_taken_out_with_the_shown_token(server, open_page):
    page = open_page(server.url)
    page.get_by_label("Choose files").set_input_files(LOG)
    diagnose(page)
    page.get_by_text("Add a missing log").click()
    page.get_by_label("Choose files").set_input_files(stranger := next(sample("cuda-oom").iterdir()))
    page.get_by_role("button", name="Add to this diagnosis").click()
    expect(page.locator(".caveat")).to_contain_text("2 runs")
    page.get_by_text("Delete token").click()

    other = open_page(page.url)
    other.get_by_text("Add a log, analyse again, or delete").click()
    other.get_by_label("Delete token").fill(page.locator("#manage pre").text_content())
    other.get_by_role("button", name="Unlock").click()
    other.get_by_text("Take a file out").click()
    other.locator("select[name=file]").select_option(stranger.name)
    other.get_by_role("button", name="Take it out").click()
    expect(other.locator(".files li")).to_have_count(1)
    expect_rank_13(other)
    expect(other.locator(".caveat")).to_have_count(0)


def test_the_end_of_an_analysis_does_not_wipe_what_is_being_added(tmp_path, open_page):
    with Server(tmp_path, workers=0) as server:
        answer = server.upload(sample("rank-absent"), wait=0).json()
        page = open_page(answer["url"])
        page.get_by_text("Add a log, analyse again, or delete").click()
        page.get_by_label("Delete token").fill(answer["delete_token"])
        page.get_by_role("button", name="Unlock").click()
        page.get_by_text("Add a missing log").click()
        page.locator("textarea").fill("half a paste")
        page.route("**/api/v1/diagnoses/*", lambda route: route.fulfill(json={"status": "done"}))
        expect(page.get_by_text("The analysis has ended")).to_be_visible()
        expect(page.locator("textarea")).to_have_value("half a paste")
