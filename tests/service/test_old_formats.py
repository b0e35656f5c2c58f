"""A data folder of each storage format that was ever released still opens. A suffix names the release that wrote it."""

import json
import shutil

import pytest

from tests.service.jobs import address, bearer, out_of_memory, steps, verdict
from tests.service.keep_format import FORMATS
from tests.support.server import DIAGNOSES, ROOT, Server

NUMBERS = [path.stem.removeprefix("format_") for path in ROOT.glob("app/storage/migrations/versions/format_*.py")]


@pytest.mark.parametrize("folder", sorted({*NUMBERS, *(path.name for path in FORMATS.iterdir())}))
def test_old_links_keep_working(tmp_path, folder):
    shutil.copytree(FORMATS / folder / "data", tmp_path / "data")
    kept = json.loads((FORMATS / folder / "answers.json").read_text())
    with Server(tmp_path) as server:
        assert verdict(server.settled(kept["pending"])) == ("cuda-oom", [2])
        assert server.http.get(DIAGNOSES).json()["total"] == len(kept["done"]) + 1
        for old in kept["done"]:
            answer = server.settled(old["answer"]["id"])
            assert answer | old["answer"] == answer
            assert server.http.get(answer["url"]).status_code == 200
            assert answer["url"] in server.http.get(address(answer, "?format=markdown")).text
            lines = server.http.get(address(answer, "/lines?count=5&end=true")).json()["lines"]
            assert [(line["text"], line["rank"]) for line in lines] == [
                (line["text"], line["rank"]) for line in old["last_lines"]
            ]
            again = server.http.post(address(answer, "/reanalyse"), headers=bearer(old["delete_token"])).json()
            assert verdict(again) == verdict(answer)

        server.upload({"node0.log": steps([0, 1])}, run="open", parts=2, wait=0, headers={"Idempotency-Key": "0"})
        joined = server.upload({"node1.log": out_of_memory()}, run="open").json()
        assert (joined["id"], joined["parts_received"]) == (kept["done"][-1]["answer"]["id"], 2)
