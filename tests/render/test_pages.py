"""The pages as a client without scripts gets them."""

import html
import json
import re

import httpx
import pytest

from app.catalogue import ENTRIES
from tests.analysis.test_dumps import dump, entry
from tests.browser.jobs import sample, share, wide_hang
from tests.service.jobs import in_year, out_of_memory
from tests.support.server import Server

TOKEN = "a-long-enough-test-token"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
BASE_URL = "https://tools.test/ranklane"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server"), token=TOKEN, base_url=BASE_URL) as running:
        yield running


def upload(server, files, **fields):
    return share(server, files, headers=BEARER, **fields).removeprefix(BASE_URL)


@pytest.fixture(scope="module")
def hang(server):
    return upload(
        server, sample("rank-absent"), name="<i>nightly", tags="a100", exit_code=1, ci_url="https://ci.test/7"
    )


def words(response):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", response.text)).split())


def test_the_page_shows_what_the_upload_said_and_unfurls_to_the_verdict(server, hang):
    page = server.http.get(hang)
    assert all(part in words(page) for part in ("<i>nightly", "a100", "exit code 1"))
    assert 'href="https://ci.test/7"' in page.text
    assert re.search(r'property="og:title" content="Rank 13 ', page.text)
    assert f'property="og:url" content="{BASE_URL}{hang}"' in page.text


@pytest.mark.parametrize(
    "path",
    [
        "/",
        "/history",
        "/hosts",
        "/catalogue",
        "/docs",
        "/sign-in",
        "/nowhere",
        "{}",
        "{}/log",
        "{}/ranks",
        "{}/compare?rank=13",
    ],
)
def test_every_address_on_a_page_is_under_the_prefix(server, hang, path):
    page = server.http.get(path.format(hang), headers=BEARER)
    addresses = re.findall(r'(?:href|src|action)="(/[^"]*)"', page.text)
    assert addresses
    assert [address for address in addresses if not address.startswith("/ranklane/")] == []


@pytest.mark.parametrize(
    ("path", "status", "reason"),
    [
        ("/d/unknown", 404, "no such diagnosis"),
        ("{}/log?file=absent.log", 404, "no file of that name"),
        ("{}/log?rank=two", 422, "Rank"),
        ("{}/compare?rank=99", 404, "no rank 99"),
        ("{}/ranks?attempt=3", 404, "no such attempt"),
        ("{}/report.pdf", 404, "report.json"),
        ("/static/absent.css", 404, "Not found"),
        ("/static/%00", 404, "Not found"),
        ("/history", 401, "Sign in"),
    ],
)
def test_a_wrong_address_gets_a_page_that_says_why(server, hang, path, status, reason):
    page = server.http.get(path.format(hang))
    assert page.status_code == status
    assert reason in words(page)


def test_a_reader_is_told_of_repeats_and_gets_no_link_to_them(server):
    links = [upload(server, out_of_memory(rank), name="repeats") for rank in range(3)]
    for_a_member, for_a_reader = (server.http.get(links[-1], headers=headers) for headers in (BEARER, {}))
    assert all("failed this way 3 times" in words(page) for page in (for_a_member, for_a_reader))
    assert links[0] in for_a_member.text and links[0] not in for_a_reader.text


def test_the_history_filters_and_pages(server):
    links = [upload(server, b"step 1\n", name="paged") for _ in range(2)]
    first = server.http.get("/history?name=paged&per_page=1&since=&cause=", headers=BEARER).text
    second = server.http.get(html.unescape(re.search(r'rel="next" href="([^"]*)"', first)[1]), headers=BEARER).text
    assert [[link in page for link in links] for page in (first, second)] == [[False, True], [True, False]]


def test_a_host_blamed_twice_is_ready_to_exclude(server):
    for year in (2027, 2028):
        upload(server, in_year(year, "gpu-hardware-fault"))
    assert "sbatch --exclude=ip-172-31-8-13" in words(server.http.get("/hosts", headers=BEARER))


def test_a_partial_run_and_masked_secrets_are_stated(server):
    page = words(server.http.get(upload(server, b"DB_PASSWORD=correct-horse-battery\n", run="partial", parts=3)))
    assert "1 of 3 uploads" in page
    assert "1 secret masked" in page


def test_a_failed_analysis_gives_its_reason(server):
    link = upload(server, b"step 1\n")
    # A run waits for more parts, so the answer is sure to come before the analysis.
    answer = server.upload({"weights.bin": bytes(4096)}, headers=BEARER, wait=0, run="unusable").json()
    assert server.settled(answer["id"])["status"] == "failed"
    assert "weights.bin" in words(server.http.get(f"/d/{answer['id']}"))
    assert "The analysis failed" not in words(server.http.get(link))


def test_the_delete_token_unlocks_the_owners_forms(server):
    answer = server.upload(b"step 1\n", headers=BEARER).json()
    path = f"/d/{answer['id']}"
    assert server.http.post(f"{path}/claim", data={"token": "wrong"}).status_code == 403
    assert server.http.post(f"{path}/delete").status_code in (401, 403)
    claimed = httpx.post(f"{server.url}{path}/claim", data={"token": answer["delete_token"]}, trust_env=False)
    cookie = {"Cookie": claimed.headers["set-cookie"].split(";")[0]}
    assert "Delete for good" in server.http.get(path, headers=cookie).text
    assert server.http.post(f"{path}/reanalyse", headers=cookie).headers["location"] == f"/ranklane{path}"


@pytest.mark.parametrize(
    "target", ["//elsewhere.test", "/\\elsewhere.test", "https://elsewhere.test", "/\t/elsewhere.test"]
)
def test_signing_in_never_leads_to_another_site(server, target):
    answer = httpx.post(f"{server.url}/sign-in", data={"token": TOKEN, "next": target}, trust_env=False)
    assert answer.headers["location"] == "/ranklane/"


def test_the_catalogue_and_the_api_page_are_complete(server):
    catalogue, docs = server.http.get("/catalogue").text, words(server.http.get("/docs"))
    assert [rule.id for rule in ENTRIES if f'id="{rule.id}"' not in catalogue] == []
    paths = server.http.get("/openapi.json").json()["paths"]
    assert all(f"{method.upper()} {path}" in docs for path in paths for method in paths[path])


def test_the_page_of_16384_ranks_is_under_a_megabyte_and_the_rest_is_a_link_away(server):
    link = upload(server, wide_hang(16_384, culprit=9000), wait=110)
    page = server.http.get(link)
    assert "Rank 9000" in words(page)
    assert len(page.content) < 900_000
    assert "rank 16383" in words(server.http.get(f"{link}/ranks?page=64"))


@pytest.mark.parametrize("suffix", ["html", "md", "json"])
def test_a_download_says_which_job_it_is_about(server, hang, suffix):
    download = server.http.get(f"{hang}/report.{suffix}").text
    assert ("nightly" in download, "https://ci.test/7" in download) == (True, True)


def test_the_api_pages_command_has_the_token(server):
    assert 'curl -H "Authorization: Bearer $RANKLANE_UPLOAD_TOKEN"' in words(server.http.get("/docs"))


@pytest.mark.parametrize(
    ("message", "id"),
    [
        ("Watchdog caught collective operation timeout", "watchdog-timeout"),
        ("CUDA out of memory", "cuda-oom"),
        ("Address already in use", "port-in-use"),
        ("Connection reset by peer", "peer-lost"),
        ("DDP expects same model across all ranks", "model-mismatch"),
        ("exitcode  : -9 (pid: 12)", "rank-killed"),
        ("unhandled system error", "peer-lost"),
        ("KeyError: 'label'", "rank-exception"),
        ("<b>pizza", None),
    ],
)
def test_the_catalogue_finds_a_message(server, message, id):
    found = re.findall(r'<article id="([\w-]+)"', server.http.get("/catalogue", params={"q": message}).text)
    assert next(iter(found), None) == id


def test_a_comparison_shows_the_last_collectives_of_dumps(server):
    link = upload(server, {f"trace_{rank}": json.dumps(dump(*[entry(50, False)] * (rank != 1))).encode() for rank in range(4)})  # fmt: skip
    assert re.search(
        r"Last collectives .*They part here .*not completed", words(server.http.get(f"{link}/compare?rank=1"))
    )


def test_a_ranks_lines_hold_the_line_that_its_lane_cites(server):
    same = "terminate called after throwing an instance of 'std::runtime_error'"
    watchdog = [f"  what():  [Rank {r}] Watchdog caught collective operation timeout:WorkNCCL(OpType=BROADCAST, Timeout(ms)=1800000) ran for 180{r}710 milliseconds before timing out." for r in (3, 2)]  # fmt: skip
    link = upload(server, "\n".join([same, watchdog[0], same, watchdog[1], ""]).encode())
    assert "[Rank 2] Watchdog caught" in words(server.http.get(f"{link}/log?rank=2"))


def test_only_the_owner_takes_a_file_out_and_never_the_last(server):
    files = {"a.log": b"[rank0]: KeyError: 'private words'\n", "b.log": b"step 1\n"}
    answer = server.upload(files, headers=BEARER).json()
    path, owner = f"/api/v1/diagnoses/{answer['id']}", {"Authorization": f"Bearer {answer['delete_token']}"}
    assert server.http.delete(f"{path}/files?file=a.log").status_code in (401, 403)
    after = server.http.delete(f"{path}/files?file=a.log", headers=owner)
    assert [file["name"] for file in after.json()["report"]["files"]] == ["b.log"]
    assert "private words" not in after.text + server.http.get(f"{path}/lines").text
    assert [server.http.delete(f"{path}/files?file={name}", headers=owner).status_code for name in files] == [404, 409]
