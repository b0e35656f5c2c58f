"""Small made-up logs with a known verdict, and ways to read an answer."""

import gzip
import re

from tests.support.jobs import sample_files
from tests.support.server import DIAGNOSES

BINARY = bytes(range(256)) * 40


def steps(ranks, last=3):
    return "".join(
        f"[rank{rank}]: step {step} loss 2.{step}\n" for step in range(1, last + 1) for rank in ranks
    ).encode()


def out_of_memory(rank=2, step=3):
    failure = [
        "Traceback (most recent call last):",
        '  File "/code/train.py", line 88, in <module>',
        "    loss.backward()",
        "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB. GPU 0 has a total capacity of 79.11 GiB of which 1.02 GiB is free.",
    ]
    return steps(range(max(rank + 1, 4)), step) + "".join(f"[rank{rank}]: {line}\n" for line in failure).encode()


def in_year(year, sample):
    """The same failure as another event."""
    files = sample_files(sample).items()
    return {name: re.sub(rb"\b20\d\d(?=-\d\d-\d\d|\])", b"%d" % year, data) for name, data in files}


def long_log(megabytes):
    """Quick to send, and keeps a worker busy."""
    return gzip.compress(steps(range(4), 9000), 1) * megabytes + gzip.compress(out_of_memory())


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def address(answer, rest=""):
    return f"{DIAGNOSES}/{answer['id']}{rest}"


def verdict(answer):
    found = answer["report"]["verdict"]
    return found["cause"], found["culprit_ranks"]


def file_names(answer):
    return [file["name"] for file in answer["report"]["files"]]


def refusal(response):
    """Also checks the one shape of errors."""
    body = response.json()
    assert list(body) == ["error"] and list(body["error"]) == ["code", "message"], body
    assert body["error"]["message"] and "Traceback" not in response.text
    return response.status_code, body["error"]["code"]


def stored_files(server):
    return sorted(server.data_dir.glob("*/*"))
