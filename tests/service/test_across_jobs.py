"""Baselines, recorded fixes and what the hook hears, through HTTP and `ranklane upload`."""

import io
import json
import shutil
import zipfile

import pytest

from app.diagnosis import diagnose_paths
from tests.service.jobs import address, bearer, in_year, refusal
from tests.service.keep_format import FORMATS
from tests.simulator.case import Expectation
from tests.support.runs import nightly
from tests.support.server import Server, run_ranklane

MEMBER, PIPELINE = bearer("the-server-token"), bearer("the-upload-token")
OF_THE_GOOD_RUN = "Activation checkpointing is on"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server"), token="the-server-token", upload_token="the-upload-token") as server:
        yield server


def send(server, files, **fields):
    return server.upload(files, headers=PIPELINE, **fields).raise_for_status().json()


def resolve(server, answer, **given):
    return server.http.post(address(answer, "/resolution"), json=given, headers=bearer(answer["delete_token"]))


def everything_behind(server, answer):
    pages = [f"/d/{answer['id']}{rest}" for rest in ("", "/report.json", "/report.md", "/report.html")]
    routes = [address(answer, f"?format={format}") for format in ("json", "text", "markdown")]
    return [server.http.get(path).raise_for_status().text for path in pages + routes]


def test_a_named_baseline_is_shown_to_every_reader_until_it_is_deleted(server):
    good = send(server, nightly(1, says=[OF_THE_GOOD_RUN]))
    for named in (good["url"], good["id"]):
        bad = send(server, nightly(2, fails=True, batch_size=64), baseline=named)
        assert [change["what"] for change in bad["report"]["changes"]] == ["batch_size", "line gone"]
    assert all(OF_THE_GOOD_RUN in text and good["id"] not in text for text in everything_behind(server, bad))

    server.http.delete(address(good), headers=MEMBER).raise_for_status()
    send(server, nightly(3, says=[OF_THE_GOOD_RUN]))
    assert not any(OF_THE_GOOD_RUN in text for text in everything_behind(server, bad))
    assert refusal(server.upload(nightly(2), headers=PIPELINE, baseline=good["id"])) == (422, "invalid-field")


def test_the_last_good_run_is_offered_only_to_those_who_may_list(server):
    send(server, nightly(4, batch_size=8), name="offered")
    good = send(server, nightly(5, says=[OF_THE_GOOD_RUN]), name="offered")
    send(server, nightly(6, batch_size=8), name="another job")
    bad = send(server, nightly(7, fails=True), name="offered")
    page = server.http.get(bad["url"], headers=MEMBER).text
    assert OF_THE_GOOD_RUN in page and good["id"] in page and "batch_size" not in page
    assert not any(OF_THE_GOOD_RUN in text or good["id"] in text for text in everything_behind(server, bad))


def test_the_hook_hears_of_repeats_and_of_the_fix(server, tmp_path):
    first = send(server, in_year(2027, "rank-exception"), name="hook")
    assert resolve(server, first, fix="Drop <b>shard</b> 17, as @kim said").json()["resolution"]["cause"] is None
    seen = send(server, in_year(2028, "rank-exception"), name="hook")["seen_before"]
    assert (seen["times"], seen["retry_will_not_help"], seen["others"]) == (2, True, [])
    assert seen["resolution"]["fix"].startswith("Drop <b>")

    answers = [
        server.upload(in_year(2029, "rank-exception"), headers=PIPELINE, name="hook", format=format).text
        for format in ("text", "markdown")
    ]
    for name, data in in_year(2029, "rank-exception").items():
        (tmp_path / name).write_bytes(data)
    client = run_ranklane("upload", tmp_path, "--name", "hook", base_url=server.url, upload_token="the-upload-token")
    for text in (*answers, client.stdout):
        words = " ".join(text.split())
        assert "failed this way 3 times" in words and "A retry will not help." in words and first["id"] not in words
        assert words.index("Last fix") < words.index("Seen before")
    assert "<b>shard" not in answers[1]


def test_upload_names_a_baseline_and_prints_the_changes(server, tmp_path):
    (tmp_path / "job.log").write_bytes(nightly(9, fails=True, network="Socket"))
    good = send(server, nightly(8))
    client = run_ranklane("upload", tmp_path, "--baseline", good["url"], base_url=server.url, token="the-server-token")
    assert "Changed: NCCL network: IB -> Socket" in client.stdout


def test_a_resolution_is_its_owners_to_give_change_and_withdraw(server):
    answer = send(server, in_year(2027, "cuda-error"))
    assert refusal(server.http.post(address(answer, "/resolution"), json={"fix": "x"})) == (401, "token-needed")
    assert refusal(server.http.post(address(answer, "/resolution"), json={"fix": "x"}, headers=PIPELINE))[0] == 403
    for mistake in ({}, {"fix": " "}, {"cause": "gremlins"}, {"fixed": "x"}, {"fix": "x" * 2001}, {"fix": "a\0"}):
        assert refusal(resolve(server, answer, **mistake)) == (422, "invalid-field"), mistake

    resolve(server, answer, cause="gpu-hardware-fault")
    now = resolve(server, answer, fix="New node, and DB_PASSWORD=correct-horse-battery").json()
    assert (now["resolution"]["cause"], now["report"]["verdict"]["cause"]) == ("gpu-hardware-fault", "cuda-error")
    page = server.http.get(answer["url"]).text
    assert "New node" in page and "correct-horse" not in page + now["resolution"]["fix"]
    again = server.http.post(address(answer, "/reanalyse"), headers=MEMBER).json()
    assert again["resolution"] == now["resolution"]

    server.http.delete(address(answer, "/resolution"), headers=MEMBER).raise_for_status()
    assert send(server, in_year(2028, "cuda-error"))["seen_before"]["resolution"] is None


@pytest.mark.parametrize("sample", ["rank-absent-flight-recorder", "collective-mismatch"])
def test_a_resolved_diagnosis_is_a_labelled_case(server, tmp_path, sample):
    answer = send(server, in_year(2027, sample))
    assert refusal(server.http.get(address(answer, "/case.zip"))) == (404, "not-found")
    resolve(server, answer, fix="Take the branch on every rank")
    zipfile.ZipFile(io.BytesIO(server.http.get(address(answer, "/case.zip")).content)).extractall(tmp_path)
    (case,) = tmp_path.iterdir()
    label = Expectation.read(case / "expect.json")
    assert label.why.endswith("on every rank") and not label.misses(diagnose_paths([case / "logs"]))


def test_nothing_passes_between_the_diagnoses_of_a_public_server(tmp_path):
    with Server(tmp_path, public=True) as server:
        server.upload(nightly(1, says=[OF_THE_GOOD_RUN]), name="job")
        resolve(server, server.upload(nightly(2, fails=True), name="job").json(), fix="A stranger's advice")
        answer = server.upload(nightly(3, fails=True), name="job").json()
        assert answer["seen_before"] is None
        leaks = ("stranger", "Seen before", OF_THE_GOOD_RUN)
        assert not any(leak in text for text in everything_behind(server, answer) for leak in leaks)


def test_every_kind_of_storage_remembers(place, tmp_path):
    with Server(tmp_path, **place) as server:
        good = server.upload(nightly(1), name="job").json()
        resolve(server, server.upload(nightly(2, fails=True), name="job").json(), fix="Halve the batch")
        answer = server.upload(nightly(3, fails=True, batch_size=64), name="job", baseline=good["id"]).json()
    assert (answer["seen_before"]["times"], answer["seen_before"]["resolution"]["fix"]) == (2, "Halve the batch")
    assert [change["what"] for change in answer["report"]["changes"]] == ["batch_size"]


def test_a_first_release_diagnosis_is_a_baseline_at_once_and_a_repeat_when_analysed_again(tmp_path):
    shutil.copytree(FORMATS / "1-0f02cfc" / "data", tmp_path / "data")
    old = json.loads((FORMATS / "1-0f02cfc" / "answers.json").read_text())["done"][0]
    with Server(tmp_path) as server:
        new = server.upload(in_year(2029, "gpu-hardware-fault"), baseline=old["answer"]["id"]).json()
        assert (new["report"]["changes"], new["seen_before"]["times"]) == ([], 1)
        assert server.settled(old["answer"]["id"])["report"] == old["answer"]["report"]
        server.http.post(address(old["answer"], "/reanalyse"), headers=bearer(old["delete_token"]))
        assert server.settled(new["id"])["seen_before"]["times"] == 2
