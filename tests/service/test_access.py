"""Servers with a token, and public ones."""

import json

import httpx
import pytest

from tests.service.jobs import address, bearer, out_of_memory, refusal
from tests.support.server import DIAGNOSES, Server

TOKEN, UPLOAD_TOKEN = "the-server-token", "the-upload-token"
MEMBER, PIPELINE = bearer(TOKEN), bearer(UPLOAD_TOKEN)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("guarded"), token=TOKEN, upload_token=UPLOAD_TOKEN) as server:
        yield server


@pytest.fixture(scope="module")
def answer(server):
    server.upload(out_of_memory(1), headers=MEMBER, name="job")
    return server.upload(out_of_memory(), headers=MEMBER, name="job").json()


def listings(answer):
    return [DIAGNOSES, address(answer, "/seen-before"), "/api/v1/hosts"]


@pytest.mark.parametrize(
    "headers", [{}, bearer("wrong"), {"Authorization": b"Bearer \xff"}, {"Cookie": "ranklane_session=9999999999.0"}]
)
def test_without_the_token_only_links_work(server, answer, headers):
    response = server.upload(out_of_memory(), headers=headers)
    assert (refusal(response), response.headers["WWW-Authenticate"]) == ((401, "token-needed"), "Bearer")
    assert refusal(server.upload(out_of_memory(), headers=headers, run="r")) == (401, "token-needed")
    assert server.http.post("/upload", files={"text": (None, "x")}, headers=headers).status_code == 401
    for path in [*listings(answer), "/metrics"]:
        assert refusal(server.http.get(path, headers=headers)) == (401, "token-needed")
    for path in (answer["url"], address(answer), address(answer, "/lines"), "/healthz"):
        assert server.http.get(path, headers=headers).status_code == 200


def test_a_link_leads_to_no_other_diagnosis(server, answer):
    (other,) = server.http.get(address(answer, "/seen-before"), headers=MEMBER).json()["others"][-1:]
    assert other["id"] not in server.http.get(answer["url"]).text + server.http.get(address(answer)).text
    assert answer["delete_token"] not in server.http.get(answer["url"]).text
    assert refusal(server.http.get(DIAGNOSES, headers=bearer(answer["delete_token"]))) == (401, "token-needed")


def test_the_upload_token_can_upload_and_nothing_more(server, answer):
    parts = [server.upload(out_of_memory(), headers=PIPELINE, run="ci", parts=2, wait=0).json() for _ in range(2)]
    assert parts[0]["id"] == parts[1]["id"]
    for path in [*listings(answer), "/metrics"]:
        assert refusal(server.http.get(path, headers=PIPELINE)) == (403, "forbidden")
    for method, rest in [("DELETE", ""), ("POST", "/reanalyse"), ("POST", "/files"), ("DELETE", "/resolution")]:
        assert refusal(server.http.request(method, address(answer, rest), headers=PIPELINE)) == (403, "forbidden")


def test_the_server_token_and_the_delete_token_both_delete(server):
    for token in (lambda _: TOKEN, lambda answer: answer["delete_token"]):
        answer = server.upload(out_of_memory(), headers=PIPELINE).json()
        assert refusal(server.http.delete(address(answer))) == (401, "token-needed")
        assert server.http.delete(address(answer), headers=bearer(token(answer))).status_code == 204


def test_signing_in_and_out(server):
    with httpx.Client(base_url=server.url, trust_env=False) as browser:
        assert browser.post("/sign-in", data={"token": "wrong"}).status_code == 401
        assert browser.post("/sign-in", files={"token": ("big", b"x" * 200_000)}).status_code == 400
        cookie = browser.post("/sign-in", data={"token": TOKEN}).headers["Set-Cookie"]
        assert "HttpOnly" in cookie and "SameSite=lax" in cookie and TOKEN not in cookie
        assert browser.get(DIAGNOSES).status_code == 200
        foreign = browser.post(DIAGNOSES, content=b"x", headers={"Sec-Fetch-Site": "same-site"})
        assert refusal(foreign) == (403, "forbidden")
        browser.post("/sign-out")
        assert browser.get(DIAGNOSES).status_code == 401


def test_any_host_name_is_served(server):
    answer = server.upload(out_of_memory(), headers=MEMBER | {"Host": "login-1:8000"}).json()
    assert answer["url"].startswith("http://login-1:8000/d/")


def test_logs_and_metrics_hold_no_token_or_id(server, answer):
    server.http.get(f"/nowhere/{answer['id']}?token={TOKEN}")
    server.http.get(answer["url"])
    metrics = server.http.get("/metrics", headers=MEMBER).text
    assert 'ranklane_requests_total{method="GET",route="/d/{id}",status="200"}' in metrics
    assert 'ranklane_diagnoses{status="failed"} 0.0' in metrics
    assert 'ranklane_analysis_seconds_count{outcome="done"}' in metrics
    assert {json.loads(line)["event"] for line in server.log.splitlines()} == {"request", "analysis"}
    for private in (TOKEN, UPLOAD_TOKEN, answer["id"], answer["delete_token"]):
        assert private not in server.log + metrics


def test_a_public_server_lists_nothing_joins_nothing_and_limits_rates(tmp_path):
    def client(number):
        return {"X-Forwarded-For": f"192.0.2.{number}", "Host": "logs.example", "Idempotency-Key": "1"}

    with Server(tmp_path, public=True, rate_limit=2) as server:
        answer = server.upload(out_of_memory(), headers=client(1)).json()
        assert [refusal(server.http.get(path)) for path in listings(answer)] == [(403, "forbidden")] * 3
        assert refusal(server.upload(out_of_memory(), run="r")) == (403, "forbidden")

        responses = [server.upload(out_of_memory(rank), headers=client(2), wait=0) for rank in (0, 1, 3)]
        assert len({answer["id"], responses[0].json()["id"], responses[1].json()["id"]}) == 3
        assert refusal(responses[2]) == (429, "rate-limited")
        assert 1 <= int(responses[2].headers["Retry-After"]) <= 30
        assert server.upload(out_of_memory(), headers=client(3)).json()["id"] == answer["id"]

        reads = [server.http.get(address(answer, "?report=false"), headers=client(4)).status_code for _ in range(150)]
        assert reads[:60] == [200] * 60 and 429 in reads
