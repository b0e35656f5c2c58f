"""What a link gives away, and what other web sites can do."""

import json
import stat
import time

import pytest
import zstandard
from sqlalchemy import create_engine, text

from tests.service.jobs import BINARY, address, bearer, out_of_memory, refusal, stored_files
from tests.support.archives import tar_gz
from tests.support.server import DIAGNOSES, Server, eventually, files_in

SECRET = "hf_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0eF3h"


def test_deleting_needs_the_token_and_removes_the_logs(server):
    other = server.upload(out_of_memory()).json()
    before = stored_files(server)
    answer = server.upload(out_of_memory()).json()
    for headers in ({}, bearer(other["delete_token"]), bearer(answer["id"])):
        assert refusal(server.http.delete(address(answer), headers=headers)) == (403, "forbidden")
        assert refusal(server.http.post(address(answer, "/reanalyse"), headers=headers)) == (403, "forbidden")
    assert server.http.delete(address(answer), headers=bearer(answer["delete_token"])).status_code == 204
    assert stored_files(server) == before
    gone = [address(answer), address(answer, "/lines"), answer["url"]]
    assert [server.http.get(path).status_code for path in gone] == [404] * 3


def test_expiry_by_upload_and_by_default(server, tmp_path):
    assert server.upload(out_of_memory()).json()["expires_at"] is None
    with Server(tmp_path, default_expiry="1h") as expiring:
        lasting = expiring.upload(out_of_memory()).json()
        kept = stored_files(expiring)
        brief = expiring.upload(out_of_memory(), expires_in="2", wait=0).json()
        time.sleep(2)
        assert refusal(expiring.http.get(address(brief))) == (404, "not-found")
        assert [entry["id"] for entry in expiring.http.get(DIAGNOSES).json()["diagnoses"]] == [lasting["id"]]
        eventually(lambda: stored_files(expiring) == kept)
        assert lasting["expires_at"] > brief["expires_at"]


def test_the_spool_is_private_and_never_served(tmp_path):
    with Server(tmp_path, workers=0) as server:
        answer = server.upload(f"HF_TOKEN={SECRET}\n".encode(), wait=0).json()
        assert [path.parent.name for path in stored_files(server)] == ["spool"]
        private = [server.data_dir, server.data_dir / "ranklane.db", *stored_files(server)]
        assert [stat.S_IMODE(path.stat().st_mode) for path in private] == [0o700, 0o600, 0o600]
        assert server.http.get(address(answer, "/lines")).json()["lines"] == []
        assert server.http.get(address(answer, "/files")).json() == {"files": []}


def everything_stored(server):
    """As it lies on disk, and unpacked."""
    files = files_in(server.data_dir)
    packed = [content for name, content in files.items() if name.startswith("logs/")]
    with create_engine(f"sqlite:///{server.data_dir}/ranklane.db").connect() as database:
        packed += [value for row in database.execute(text("SELECT report, attribution FROM reports")) for value in row]
    # The names of a pack's files are compressed again inside its index.
    packed += [content[content.rindex(zstandard.FRAME_HEADER) :] for content in packed]
    unpacked = [zstandard.ZstdDecompressor().decompressobj().decompress(content) for content in packed]
    return b"".join([*files.values(), *unpacked])


def test_a_planted_secret_is_nowhere_once_the_diagnosis_is_done(server):
    log = f"[rank0]: token {SECRET}\n".encode() + out_of_memory().replace(b"is free.", f"is free. {SECRET}".encode())
    error = json.dumps({"message": {"message": f"RuntimeError: {SECRET}", "extraInfo": {"py_callstack": SECRET}}})
    files = {
        f"{SECRET}.log": log,
        "more.tgz": tar_gz({f"{SECRET}/error.json": error.encode(), f"{SECRET}.bin": BINARY}),
    }
    said = {"name": SECRET, "tags": SECRET, "ci_url": f"https://ci.example/?token={SECRET}", "run": SECRET, "parts": 1}
    response = server.upload(files, headers={"Idempotency-Key": SECRET}, **said)
    answer = response.json()
    assert answer["report"]["masked_secrets"] >= 4
    paths = [address(answer, rest) for rest in ("?format=text", "?format=markdown", "/files", "/lines")]
    outputs = [server.http.get(path).raise_for_status().text for path in [*paths, answer["url"], DIAGNOSES, "/metrics"]]
    refusals = [server.upload({SECRET: content}).text for content in (BINARY, b"")]
    assert [output for output in [response.text, *outputs, *refusals, server.log] if SECRET in output] == []
    stored = everything_stored(server)
    assert b"CUDA out of memory" in stored and SECRET.encode() not in stored


def test_log_text_and_names_stay_text(server):
    hostile = "<img src=x>\x1b]0;title\x07"
    log = out_of_memory().replace(b"is free.", hostile.encode())
    answer = server.upload({f"{hostile}.log": log}, name=hostile, tags=hostile).json()
    assert "<img src=x>" not in server.http.get(answer["url"]).text
    for format in ("text", "markdown"):
        assert "\x1b" not in server.http.get(address(answer), params={"format": format}).text
    assert "\x1b" not in answer["name"] + answer["tags"][0]


def test_a_path_or_address_is_only_ever_text(server, tmp_path):
    (private := tmp_path / "private.log").write_bytes(out_of_memory())
    named = server.http.post(DIAGNOSES, files={"files": (None, str(private))}, params={"filename": str(private)}).json()
    assert [line["text"] for line in server.http.get(address(named, "/lines")).json()["lines"]] == [str(private)]
    assert refusal(server.http.get(address(named, "/lines"), params={"file": str(private)})) == (404, "not-found")
    server.upload({str(tmp_path / "written"): b"step 1\n"}).raise_for_status()
    assert list(tmp_path.iterdir()) == [private]


@pytest.mark.parametrize("path", ["/", "/healthz", "/api/v1/nothing", f"/d/{'0' * 32}", "/openapi.json"])
@pytest.mark.parametrize("method", ["GET", "HEAD"])
def test_every_answer_has_the_security_headers(server, method, path):
    response = server.http.request(method, path)
    assert response.status_code in (200, 404)
    assert "script-src 'self';" in response.headers["Content-Security-Policy"]
    assert response.headers["Referrer-Policy"] == "no-referrer"
    assert "noindex" in response.headers["X-Robots-Tag"]
    assert response.headers["X-Content-Type-Options"] == "nosniff"
    assert "Access-Control-Allow-Origin" not in response.headers


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Origin": "null", "Sec-Fetch-Site": "cross-site"},
        {"Host": "rebound.example"},
        {"Host": "localhost.example"},
        {"Host": "rebound.example", "Origin": "http://rebound.example", "Sec-Fetch-Site": "same-origin"},
    ],
)
def test_another_site_can_neither_post_nor_read(server, headers):
    assert refusal(server.upload(out_of_memory(), headers=headers)) == (403, "forbidden")
    assert refusal(server.http.get(DIAGNOSES, headers=headers)) == (403, "forbidden")


def test_our_own_pages_can_post_and_others_can_link(server):
    own = [{"Origin": server.url}, {"Origin": "null", "Sec-Fetch-Site": "same-origin"}, {"Host": "[::1]:80"}]
    assert [server.upload(out_of_memory(), headers=headers).status_code for headers in own] == [201] * 3
    assert server.http.get("/", headers={"Sec-Fetch-Site": "cross-site"}).status_code == 200
    assert refusal(server.http.get(DIAGNOSES, headers={"Host": "localhost/<b>"})) == (400, "bad-request")


def test_links_behind_a_proxy_with_a_prefix(tmp_path):
    base = "https://tools.example/ranklane"
    proxied = {"Host": "tools.example", "Origin": "https://tools.example"}
    with Server(tmp_path, base_url=f"{base}/") as server:
        assert refusal(server.http.get(DIAGNOSES, headers=proxied)) == (401, "token-needed")
        proxied |= bearer(server.printed_token)
        for prefix in ("", "/ranklane"):
            response = server.http.post(prefix + DIAGNOSES, content=out_of_memory(), headers=proxied)
            answer = response.json()
            assert (answer["url"], response.headers["Location"]) == (f"{base}/d/{answer['id']}", base + address(answer))
            assert 'href="/ranklane/static/' in server.http.get(f"{prefix}/d/{answer['id']}").text
            assert server.http.get(f"{prefix}/openapi.json").json()["servers"] == [{"url": "/ranklane"}]
            assert refusal(server.http.get(f"{prefix}/api/v1/nothing")) == (404, "not-found")
        assert server.http.get("/ranklane").status_code == 200
        form = server.http.post("/upload", files={"text": (None, out_of_memory())})
        assert form.headers["Location"].startswith("/ranklane/d/")
        assert f"Path={form.headers['Location']}; SameSite=lax; Secure" in form.headers["Set-Cookie"]
