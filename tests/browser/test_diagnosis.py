import json
import re
import shutil

import pytest
from playwright.sync_api import expect

from app.render.html import as_offline_html
from tests.browser.jobs import clipboard, drawn, lane, overflows, sample, share, wide_hang
from tests.render.reports import hostile_job
from tests.service.keep_format import FORMATS
from tests.support.server import Server

PLOT = "document.querySelector('.plot')"


def middle_of_a_bar(page, name):
    traces = page.evaluate(f"{PLOT}.data.filter(trace => trace.type == 'bar').map(trace => trace.name)")
    bar = page.locator(".plot .barlayer .trace").nth(traces.index(name)).locator(".point path").first
    bar.scroll_into_view_if_needed()
    box = bar.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def point_at_a_bar(page, name):
    page.mouse.move(*(position := middle_of_a_bar(page, name)), steps=3)
    return position


def captions(page):
    return page.locator(".plot .annotation-text")


def shown_range(page):
    return page.evaluate(f"{PLOT}.layout.xaxis.range")


@pytest.mark.parametrize("name", ["rank-absent", "collective-mismatch", "cuda-oom", "slowed-down", "rank-absent-silent-hang"])  # fmt: skip
def test_the_first_screen_of_a_laptop_tells_the_whole_story(server, open_page, name):
    page = drawn(open_page(share(server, sample(name)), viewport={"width": 1366, "height": 768}))
    expect(page.locator(".answers")).to_contain_text(re.compile(r"Stopped at step \d"))
    expect(page.locator(".gist dt")).to_contain_text(["Why", "Log", re.compile("Fix|Try|Find out"), "Resume"])
    for part in ("#verdict", ".deciding", ".stage"):
        expect(page.locator(part)).to_be_in_viewport(ratio=1)


def test_the_culprits_lane_has_the_verdict_and_an_arrow_leads_to_those_who_waited(hang, open_page):
    page = drawn(open_page(hang))
    expect(page.locator(".labels b")).to_have_text(["whole job", "time per step", "loss", "rank 13 · culprit", "15 ranks waiting"])  # fmt: skip
    expect(captions(page).filter(has_text="never reached all_reduce #978")).to_be_visible()
    expect(captions(page).filter(has_text="waiting in all_reduce #978 · 10 minutes")).to_be_visible()
    expect(captions(page).filter(has_text="7 Apr 05:19")).to_be_visible()
    assert page.evaluate(f"{PLOT}.layout.shapes.filter(shape => shape.name == 'arrow').length") == 2
    expect(page.get_by_text("torchrun calls")).to_be_hidden()


def test_another_operation_has_another_colour(server, open_page):
    page = drawn(open_page(share(server, sample("collective-mismatch"))))
    colours = page.evaluate(f"{PLOT}.data.filter(trace => trace.name == 'waiting').map(trace => trace.marker.color)")
    assert len(set(colours)) == 2


@pytest.mark.parametrize(
    ("name", "caption"),
    [("loss-nan", "NaN from step 135"), ("slowed-down", "slowed from 0.61 s to 2.4 s"), ("slowed-down", "checkpoint 3,000"), ("slow-rank", "is slow"), ("recovered-by-restart", "restarted")],
)  # fmt: skip
def test_the_band_and_the_charts_show_what_happened_on_the_way(server, open_page, name, caption):
    expect(captions(drawn(open_page(share(server, sample(name))))).filter(has_text=caption).first).to_be_visible()


def test_a_tap_unfolds_a_row_once_and_the_menu_fits_a_small_phone(hang, open_page, tmp_path):
    phone = {"viewport": {"width": 320, "height": 640}, "has_touch": True, "is_mobile": True}
    page = drawn(open_page(hang, **phone))
    page.get_by_text("Download", exact=True).tap()
    for name in ("HTML", "JSON", "Markdown"):
        expect(page.locator(".menu").get_by_role("link", name=name)).to_be_in_viewport(ratio=1)
    page.locator(".menu a").last.press("Tab")
    expect(page.locator(".menu a").first).to_be_hidden()

    saved = drawn(open_page(download(page, "HTML", tmp_path / "r.html").as_uri(), **phone))
    saved.touchscreen.tap(*middle_of_a_bar(saved, "waiting"))
    expect(lane(saved, "15 ranks waiting")).to_have_attribute("aria-expanded", "true")
    saved.touchscreen.tap(*middle_of_a_bar(saved, "silent"))
    expect(saved.locator(".selection h3")).to_have_text("rank 13")
    expect(lane(saved, "15 ranks waiting")).to_have_attribute("aria-expanded", "true")


def test_the_keyboard_reaches_the_jobs_own_moments(server, open_page):
    page = drawn(open_page(share(server, sample("slowed-down"))))
    lane(page, "whole job").press("Enter")
    expect(page.locator(".selection")).to_contain_text("checkpoint 3,000")
    expect(lane(page, "whole job")).to_be_focused()


def test_a_report_that_the_first_release_stored_still_draws(tmp_path, open_page):
    shutil.copytree(FORMATS / "1-0f02cfc" / "data", tmp_path / "data")
    with Server(tmp_path) as server:
        for old in json.loads((FORMATS / "1-0f02cfc" / "answers.json").read_text())["done"]:
            page = open_page(f"{server.url}/d/{old['answer']['id']}")
            expect(page.locator(".labels li").first).to_be_visible()
            expect(page.locator(".plot .point").first).to_be_attached()
            expect(page.get_by_text("whole job")).to_have_count(0)


def test_hover_gives_the_line_and_a_click_opens_it(hang, open_page):
    page = drawn(open_page(hang))
    position = point_at_a_bar(page, "waiting")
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
    lane(page, "rank 13 · culprit").click()
    page.get_by_role("button", name="Copy link").click()
    expect(page.get_by_text("Copied")).to_be_visible()

    other = drawn(open_page(clipboard(page)))
    expect(other.get_by_role("button", name="Log order")).to_have_attribute("aria-pressed", "true")
    expect(other.locator(".selection h3")).to_have_text("rank 13")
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
    fold = lane(page, "599 ranks waiting")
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
    assert clipboard(page) == page.locator("#verdict .copyable pre").first.text_content()
    page.evaluate("navigator.clipboard.writeText = undefined")
    page.get_by_role("button", name="Copy as Markdown").click()
    expect(page.locator(".actions").get_by_text("Copied")).to_be_visible()
    assert (
        clipboard(page)
        == server.http.get(hang.replace("/d/", "/api/v1/diagnoses/"), params={"format": "markdown"}).text
    )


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
    point_at_a_bar(page, "waiting")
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


def test_the_swimlane_survives_a_frame_with_no_width(hang, open_page):
    page = open_page(hang, viewport={"width": 1, "height": 1})
    arrow = page.locator(".shapelayer path[d*=C]").first
    page.wait_for_selector(".barlayer", state="attached")
    page.set_viewport_size({"width": 1366, "height": 768})
    expect(arrow).to_be_visible()
