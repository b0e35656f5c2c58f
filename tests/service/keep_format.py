"""Writes a small data folder in today's storage format, with what the server answered, for test_old_formats.

After adding a migration: python -m tests.service.keep_format NUMBER. Folders that exist are never made again.
"""

import json
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.service.jobs import address, out_of_memory, steps
from tests.support.server import ROOT, Server

FORMATS = Path(__file__).with_name("formats")


def _remembered(server, answer):
    now = server.http.get(address(answer)).json()
    del now["url"]
    lines = server.http.get(address(answer, "/lines?count=5&end=true")).json()["lines"]
    return {"delete_token": answer["delete_token"], "answer": now, "last_lines": lines}


def keep(folder):
    folder.mkdir(parents=True)
    with TemporaryDirectory() as scratch, Server(scratch) as server:
        said = {"name": "pretrain", "tags": "nightly", "exit_code": 1, "ci_url": "https://ci.example/7"}
        answers = [
            server.upload(ROOT / "sample_logs/gpu-hardware-fault/logs", **said).json(),
            server.upload(ROOT / "sample_logs/rank-absent-flight-recorder/logs").json(),
            server.upload({"node0.log": steps([0, 1])}, run="open", parts=2, headers={"Idempotency-Key": "0"}).json(),
        ]
        kept = {"done": [_remembered(server, answer) for answer in answers]}
        server.stop()
        server.settings["workers"] = 0
        kept["pending"] = server.start().upload(out_of_memory(), wait=0).json()["id"]
        server.stop()
        with closing(sqlite3.connect(server.data_dir / "ranklane.db")) as database, database:
            # The pending upload has to outlast its one day.
            database.execute("update uploads set unmasked_until = '9000-01-01 00:00:00.000000' where not is_packed")
        shutil.copytree(server.data_dir, folder / "data", ignore=shutil.ignore_patterns("*.lock", "*.spare"))
    (folder / "answers.json").write_text(json.dumps(kept, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    keep(FORMATS / sys.argv[1])
