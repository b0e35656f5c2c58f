"""What the upload can be trusted to hold, which is what a rank's silence and the word "only" rest on."""

from collections import Counter
from functools import cached_property
from typing import TYPE_CHECKING

from app.job.clock import before
from app.job.places import path_facts
from app.job.process import Process
from parsers.facts import Gap, Identity, Mark, Membership
from parsers.lines import Line

if TYPE_CHECKING:
    from app.job.run import Run

_LINES_OF_A_START = 3


class Coverage:
    def __init__(self, run: "Run") -> None:
        self._run = run

    @cached_property
    def is_whole(self) -> bool:
        """No part is still to come, and none of the ranks' reports were dropped on the way."""
        return not self._run.is_partial and not any(gap.hides_ranks for gap in self._run.facts(Gap))

    @cached_property
    def knows_its_ranks(self) -> bool:
        """The logs state the job's size, or every rank from 0 up has printed rounds."""
        ranks = self._run.by_rank
        all_report = all(rank in ranks and ranks[rank].rounds for rank in range(len(ranks)))
        return self._run.world.size is not None or (len(ranks) > 2 and all_report)

    @property
    def has_start(self) -> bool:
        """The logs reach back to before the failure, unlike the last lines that `tail` or a bug report keeps."""
        return bool(self._started_sources)

    def may_be_cut_from(self, process: Process) -> bool:
        """Its last words may have stood in a part of the logs that was cut off."""
        lines = [line for line in process.lines if line.kind != "nccl"] + ([process.exit.line] if process.exit else [])
        if not lines:
            return not self.has_start
        return not any(path_facts(line.file).source in self._started_sources for line in lines)

    @cached_property
    def _started_sources(self) -> set[str]:
        facts = self._run.facts
        starts = {fact.line.file for fact in facts(Identity) if fact.rank is not None or fact.address}
        starts |= {fact.line.file for fact in facts(Mark) if fact.kind == "start" or fact.tag == "connected"}
        starts |= {fact.line.file for fact in facts(Membership) if fact.tag.startswith(("introduction", "stated"))}
        rounds = Counter(line.file for line in self._run.work.rounds)
        starts |= {file for file, count in rounds.items() if count >= _LINES_OF_A_START}
        return {path_facts(file).source for file in starts}

    def last_line(self, process: Process) -> Line | None:
        """The last thing that it said in its own words, if no round of its training came after."""
        said = (
            line
            for line in reversed(process.lines)
            if line.kind == "script" and line.number and line.speaker.rank is None
        )
        own = (line for line in said if line.template not in self.ticking and not line.is_indented)
        last = next((line for line in own if not (line.round and line.round.loop in self._run.work.monitors)), None)
        rounds = process.rounds[-1:]
        return None if last is None or any(last is line or before(last, line) for line in rounds) else last

    @cached_property
    def ticking(self) -> set[str]:
        return self._run.work.is_ticking(self._run.lines)

    @cached_property
    def unique_last_lines(self) -> dict[Process, Line]:
        """The last lines that no other process printed the like of, in a job where most ranks print."""
        run = self._run
        talkers = [worker for worker in run.workers if worker.rounds]
        if len(talkers) < 3 or 2 * len(talkers) <= len(run.workers) or run.facts(Gap) or run.is_partial:
            return {}
        everyone = (*run.workers, *run.others)
        heard = Counter(template for process in everyone for template in {line.template for line in process.lines})
        last = {worker: line for worker in talkers if (line := self.last_line(worker))}
        return {worker: line for worker, line in last.items() if heard[line.template] == 1}

    @property
    def strays(self) -> dict[Process, Line]:
        """The same but for rank 0's, which often has things of its own to say."""
        return {worker: line for worker, line in self.unique_last_lines.items() if worker.rank != 0}
