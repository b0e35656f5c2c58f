import re

import pytest
from playwright.sync_api import expect

from tests.browser.jobs import drawn, sample, share
from tests.support.jobs import lines, steps, timeout, traceback


@pytest.fixture(scope="module")
def logs(server):
    rows = [
        f"[rank{number % 4}]: {'WARNING: slow' if number % 1000 == 1 else 'read'} <b>shard</b> {number}\n"
        for number in range(1, 50_001)
    ]
    return share(server, {"job.log": "".join(rows).encode(), "other.log": b"RuntimeError: elsewhere\n"}) + "/log"


def number(page, line):
    return page.get_by_role("link", name=str(line), exact=True)


def apply_filters(page):
    page.get_by_role("button", name="Filter").click()
    page.wait_for_load_state()


def test_it_opens_at_any_line_and_scrolls_both_ways(logs, open_page):
    page = open_page(f"{logs}?file=job.log&line=43210")
    expect(page.locator(".selected")).to_contain_text("<b>shard</b> 43210")
    expect(page.locator(".selected")).to_be_in_viewport()
    number(page, 43309).scroll_into_view_if_needed()
    expect(number(page, 43400)).to_be_attached()
    number(page, 43115).scroll_into_view_if_needed()
    expect(number(page, 43000)).to_be_attached()
    expect(number(page, 43115)).to_be_in_viewport()
    shown = [int(text) for text in page.locator(".row > a").all_text_contents()]
    assert shown == list(range(shown[0], shown[-1] + 1))
    expect(page.locator(".lines h2")).to_have_count(1)


def test_selected_lines_live_in_the_address(logs, open_page):
    page = open_page(logs)
    number(page, 5).click()
    number(page, 8).click(modifiers=["Shift"])
    expect(page).to_have_url(re.compile("file=job.log&line=5&to=8"))
    expect(open_page(page.url).locator(".selected > a")).to_have_text(["5", "6", "7", "8"])


def test_filters_by_rank_severity_and_file(logs, open_page):
    page = open_page(logs)
    page.get_by_label("Rank").fill("2")
    apply_filters(page)
    expect(page.locator(".row > a").nth(1)).to_have_text("6")
    page.get_by_label("Rank").fill("")
    page.get_by_label("Severity").select_option("warning")
    apply_filters(page)
    expect(page.locator(".row")).to_have_count(51)
    page.get_by_label("File").select_option("other.log")
    apply_filters(page)
    expect(page.locator(".row .text")).to_have_text(["RuntimeError: elsewhere"])


def test_a_found_line_can_be_seen_in_its_context(logs, open_page):
    page = open_page(logs)
    page.get_by_label("Search").fill("SHARD</b> 31415")
    page.keyboard.press("Enter")
    expect(page.locator(".row mark")).to_have_text(["shard</b> 31415"])
    number(page, 31415).click()
    page.get_by_role("button", name="Show all lines").click()
    expect(number(page, 31416)).to_be_in_viewport()


def test_a_search_with_no_match_says_so(logs, open_page):
    expect(open_page(f"{logs}?search=absent").get_by_text("No line matches")).to_be_visible()


def test_a_search_counts_its_matches(logs, open_page):
    expect(open_page(f"{logs}?search=slow").get_by_role("status")).to_have_text("50 lines match.")
    expect(open_page(f"{logs}?search=shard").get_by_role("status")).to_have_text("At least 2,000 lines match.")


def test_a_long_range_stays_selected_as_it_loads(logs, open_page):
    page = open_page(f"{logs}?file=job.log&line=200&to=500")
    for line in (299, 499):
        number(page, line).scroll_into_view_if_needed()
    expect(page.locator(".row.selected")).to_have_count(301)


def test_the_focus_goes_on_from_later_lines_to_the_first_new_one(logs, open_page):
    page = open_page(logs)
    page.get_by_role("link", name="Later lines").focus()
    expect(number(page, 201)).to_be_focused()


def compared(server, open_page, files):
    page = drawn(open_page(share(server, files)))
    page.get_by_role("link", name="Compare with a peer").click()
    return page, page.locator(".parting ~ .apart > :first-child"), page.locator(".parting ~ .apart > :last-child")


def test_a_comparison_reads_all_of_a_ranks_files_and_folds_what_is_shared(server, open_page):
    files = {}
    for rank in range(4):
        trouble = traceback("KeyError: 'label'", rank) if rank == 2 else timeout(rank)
        files[f"run_{rank}x/{rank}/stderr.log"] = lines(trouble).encode()
        files[f"run_{rank}x/{rank}/stdout.log"] = lines(steps(1, 9, f"[rank{rank}]: "), ["[rank2]: reading shard 7"] * (rank == 2)).encode()  # fmt: skip
    page, own, peer = compared(server, open_page, files)
    expect(own).to_contain_text(["KeyError: 'label'", "reading shard 7"])
    expect(peer.first).to_contain_text("Watchdog caught")
    expect(page.get_by_text("They part here")).to_have_count(2)
    expect(page.get_by_text("step 1 loss").first).to_be_hidden()
    page.get_by_text("6 lines alike").press("Enter")
    expect(page.get_by_text("step 1 loss").first).to_be_visible()


def test_a_comparison_shows_stacks(server, open_page):
    _, own, peer = compared(server, open_page, sample("rank-absent-silent-hang"))
    expect(own.first).to_contain_text("refresh_cache")
    expect(peer.first).to_contain_text("backward")


def test_the_catalogue_is_searched_by_a_pasted_message(server, open_page):
    page = open_page(f"{server.url}/catalogue")
    page.get_by_label("Paste an error message").fill(
        "[rank3]: RuntimeError: CUDA out of memory. Tried to allocate 9 GiB"
    )
    page.keyboard.press("Enter")
    expect(page.locator("article h3")).to_have_text(["A rank ran out of GPU memory"])
