import json
import re

import pytest
from playwright.sync_api import expect

from app.render.html import as_offline_html
from tests.browser.jobs import clipboard, drawn, lane, overflows, sample, share, wide_hang
from tests.render.reports import hostile_job

PLOT = "document.querySelector('.plot')"


def point_at_mark(page, kind):
    """Moves the mouse to the last mark of that kind."""
    index = page.evaluate(f"kind => {PLOT}.data.at(-1).customdata.findLastIndex(p => p.moment.kind == kind)", kind)
    mark = page.locator(".plot .scatterlayer .point").nth(index)
    mark.scroll_into_view_if_needed()
    box = mark.bounding_box()
    position = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    page.mouse.move(*position, steps=3)
    return position


def shown_range(page):
    return page.evaluate(f"{PLOT}.layout.xaxis.range")


def test_the_first_screen_says_what_who_how_sure_and_what_to_do(hang, open_page):
    page = drawn(open_page(hang))
    for answer in ("Culprit", "Cause", "Confidence", "Next"):
        expect(page.locator("#verdict").get_by_text(answer, exact=True)).to_be_in_viewport()
    expect(page.locator(".labels li").first).to_contain_text("rank 13 · culprit")
    expect(page.locator(".labels li").first).to_be_in_viewport()
    assert {"running", "waiting", "silent"} <= set(page.evaluate(f"{PLOT}.data.map(trace => trace.name)"))


def test_hover_gives_the_line_and_a_click_opens_it(hang, open_page):
    page = drawn(open_page(hang))
    position = point_at_mark(page, "timeout")
    expect(page.locator(".tip")).to_contain_text("Watchdog caught")
    page.mouse.click(*position)
    expect(page.locator(".row.selected")).to_contain_text("Watchdog caught")
    expect(page.locator(".row.selected")).to_be_in_viewport()


def test_a_copied_link_shows_the_same_axis_zoom_and_rank(hang, open_page):
    page = drawn(open_page(hang))
    page.get_by_role("button", name="Log order").click()
    box = page.locator(".plot").bounding_box()
    page.mouse.move(box["x"] + 500, box["y"] + 40)
    page.mouse.down()
    page.mouse.move(box["x"] + 800, box["y"] + 42, steps=4)
    page.mouse.up()
    expect(page).to_have_url(re.compile("zoom="))
    lane(page, "rank 2").click()
    page.get_by_role("button", name="Copy link").click()
    expect(page.get_by_text("Copied")).to_be_visible()

    other = drawn(open_page(clipboard(page)))
    expect(other.get_by_role("button", name="Log order")).to_have_attribute("aria-pressed", "true")
    expect(other.locator(".selection h3")).to_have_text("rank 2")
    assert shown_range(other) == shown_range(page)
    other.get_by_role("button", name="Show all").click()
    expect(other).not_to_have_url(re.compile("zoom="))


def test_nonsense_in_the_address_is_ignored(hang, open_page):
    page = drawn(open_page(f"{hang}?axis=x&zoom=9,a&open=constructor,7.7&rank=99&attempt=5"))
    expect(page.locator(".selection")).to_be_empty()
    assert shown_range(page)[1] == 1


def test_a_large_job_folds_opens_by_keyboard_and_finds_any_rank(server, open_page):
    link = share(server, wide_hang(600, culprit=37))
    page = drawn(open_page(link))
    fold = lane(page, "ranks 0–36, 38–599")
    fold.press("Enter")
    expect(fold).to_have_attribute("aria-expanded", "true")
    expect(fold).to_be_focused()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("[aria-expanded=true]")).to_have_count(2)
    expect(open_page(page.url).locator(".labels li")).to_have_count(page.locator(".labels li").count())

    page = open_page(f"{link}?rank=555")
    expect(page.locator(".labels .selected")).to_contain_text("rank 555")
    expect(page.locator(".selection")).to_contain_text("[Rank 555] Watchdog caught")


def test_the_table_selects_a_lane(hang, open_page):
    page = drawn(open_page(hang))
    page.locator("table.ranks").get_by_role("link", name="rank 4", exact=True).click()
    expect(page.locator(".labels .selected")).to_contain_text("rank 4")
    expect(page.locator(".labels .selected")).to_be_in_viewport()


def test_commands_and_markdown_are_copied_also_without_the_clipboard_api(hang, server, open_page):
    page = drawn(open_page(hang))
    page.locator("#verdict [data-copy]").first.click()
    expect(page.locator("#verdict").get_by_text("Copied")).to_be_visible()
    assert clipboard(page) == page.locator("#verdict pre").first.text_content()
    page.evaluate("navigator.clipboard.writeText = undefined")
    page.get_by_role("button", name="Copy as Markdown").click()
    expect(page.locator(".actions").get_by_text("Copied")).to_be_visible()
    assert clipboard(page) == server.http.get(f"{hang}/report.md").text


def download(page, name, path):
    page.get_by_text("Download", exact=True).click()
    with page.expect_download() as started:
        page.get_by_role("link", name=name).click()
    started.value.save_as(path)
    return path


def test_attempts_switch_on_the_page_and_in_the_downloaded_file(server, open_page, tmp_path):
    page = drawn(open_page(share(server, sample("recovered-by-restart"))))
    assert json.loads(download(page, "JSON", tmp_path / "r.json").read_text())["verdict"]["cause"] == "healthy"
    saved = open_page(download(page, "HTML", tmp_path / "r.html").as_uri(), offline=True)
    for either in (page, saved):
        expect(drawn(either).locator(".labels .culprit")).to_have_count(0)
        either.get_by_role("link", name="Attempt 1").click()
        expect(lane(drawn(either), "rank 2 · culprit")).to_be_visible()


def test_log_text_stays_text_in_the_plot_the_tooltip_and_the_details(open_page, tmp_path):
    path = tmp_path / "hostile.html"
    path.write_text(as_offline_html(hostile_job('<a href="x"><b>bold</b></a><img src=x></script>')), "utf-8")
    page = drawn(open_page(f"{path.as_uri()}?rank=2"))
    point_at_mark(page, "timeout")
    for part in (".tip", ".selection", ".labels", ".plot", "h1"):
        expect(page.locator(part)).to_contain_text('<a href="x"><b>bold')
    expect(page.locator("img, .plot a, a[href=x]")).to_have_count(0)


def test_the_verdict_evidence_and_table_need_no_script(hang, open_page):
    page = open_page(hang, java_script_enabled=False)
    expect(page.locator("h1")).to_contain_text("Rank 13")
    expect(page.locator("#evidence mark").first).to_be_visible()
    expect(page.locator("table.ranks [data-rank]")).to_have_count(16)
    expect(page.locator("#not-the-cause .aside").first).to_be_hidden()
    page.get_by_text("not the cause").first.click()
    expect(page.locator("#not-the-cause .aside").first).to_be_visible()
    page.locator("#evidence .source a").first.click()
    expect(page.locator(".row.selected")).to_be_in_viewport()


def test_the_plot_follows_the_colour_scheme(hang, open_page):
    page = drawn(open_page(hang))
    bar = page.locator(".plot .barlayer .point path").first
    light = bar.evaluate("bar => bar.style.stroke")
    page.emulate_media(color_scheme="dark")
    expect(bar).not_to_have_css("stroke", light)


@pytest.mark.parametrize(
    "path",
    [
        "{hang}",
        "{hang}/log",
        "{hang}/compare?rank=13",
        "{hang}/ranks",
        "/",
        "/history",
        "/hosts",
        "/catalogue",
        "/docs",
    ],
)
def test_every_page_fits_a_phone_and_stays_on_its_origin(hang, server, open_page, path):
    url = path.format(hang=hang) if "{" in path else server.url + path
    page = open_page(url, viewport={"width": 360, "height": 740}, color_scheme="dark")
    if url == hang:
        drawn(page)
    expect(page.locator("h1")).to_be_attached()
    assert not overflows(page)
