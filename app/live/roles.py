"""The program that tells `ranklane run` which lines are training, by the analysis's own learning.

It is given a sample of the output on standard input, and answers with the role of each line that has one.
"""

import json
import os
import re
import sys
from collections.abc import Iterator

from app.job import job_of
from parsers.learning.hints import MONITOR
from parsers.parse import Parser
from parsers.sources import Intake, Log

_RETRY = re.compile(r"(?i)retry|trying again|reconnecting")


def roles_in(sample: bytes) -> Iterator[tuple[int, str]]:
    """By line number."""
    parsed = Parser([Log("sample", iter([sample.decode(errors="replace").encode()]))], Intake()).parsed()
    for run in job_of(parsed.lines, parsed.facts).runs:
        training = {phase.loop for phase in run.work.trainings}
        for line in run.lines:
            loop = line.round and line.round.loop
            if loop in training:
                yield line.number or 0, "training"
            elif _RETRY.search(line.template):
                yield line.number or 0, "monitor"
            elif loop and loop.is_bounded:
                yield line.number or 0, "loop"
            elif loop.is_monitor if loop else MONITOR.search(line.template.lower()):
                yield line.number or 0, "monitor"


if __name__ == "__main__":
    os.nice(10)
    json.dump(list(roles_in(sys.stdin.buffer.read())), sys.stdout)
