"""Settles which process printed each line, from the most direct evidence to the least."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from app.job.identity.streams import Streams
from app.job.identity.table import ProcessTable
from app.job.index import FactIndex, group_by
from app.job.places import local_rank_of, place_of
from app.job.process import Process, short_host
from parsers.facts import Fact, Identity, Membership, Stack, Trouble
from parsers.lines import Line, Speaker

_RANKS_OF_ANY_LOG = 16_384
_RANKS_PER_LINE = 8


class Resolver:
    def __init__(self, lines: Sequence[Line], facts: FactIndex, world_size: int | None, twins: int) -> None:
        self.world_size = world_size
        self.facts = facts
        # A lane costs far more than the few bytes that can claim a rank.
        self.most_ranks = _RANKS_OF_ANY_LOG + _RANKS_PER_LINE * (len(lines) + twins)
        speakers = list(dict.fromkeys(line.speaker for line in lines))
        self.streams = Streams(speakers, facts, world_size)
        self.table = ProcessTable(self.streams.launcher_places)
        self.hosts_by_address = {
            fact.address: fact.line.speaker.host for fact in facts(Identity) if fact.address and fact.line.speaker.host
        }
        self.place_hosts = self._place_hosts(speakers)
        self.subjects: dict[Fact, Process] = {}  # Of the facts that one program prints about another.
        self._speakers = {speaker: process for speaker in speakers if (process := self._of_speaker(speaker))}
        self._lines: dict[Line, Process] = {}
        self._link_identities()
        self._link_communicators()

    def owner(self, line: Line) -> Process | None:
        process = self._lines.get(line) or self._speakers.get(line.speaker)
        return self.table.current(process) if process else None

    def owners(self, lines: Iterable[Line]) -> dict[Line, Process | None]:
        speakers, assigned = self.speakers(), self._lines
        return {line: self.owner(line) if line in assigned else speakers.get(line.speaker) for line in lines}

    def is_assigned(self, line: Line) -> bool:
        return line in self._lines

    def speakers(self) -> dict[Speaker, Process]:
        return {speaker: self.table.current(process) for speaker, process in self._speakers.items()}

    def assign(self, line: Line, process: Process) -> None:
        """Gives the process a line whose prefix names nobody; or else joins it with whom the prefix names."""
        if owner := self.owner(line):
            self.table.join(owner, process)
        else:
            self._lines[line] = process

    def with_pid(self, pid: int, line: Line, host: str | None = None) -> Process:
        place = place_of(line.speaker)
        return self.table.with_pid(pid, place, short_host(host) if host else self.place_hosts.get(place))

    def _place_hosts(self, speakers: Sequence[Speaker]) -> dict[str, str]:
        hosts: dict[str, set[str]] = defaultdict(set)
        named = [fact for fact in self.facts.all if fact.host and fact.rank is not None and fact.by != "scheduler"]
        stated = [(speaker, speaker.host) for speaker in speakers] + [(fact.line.speaker, fact.host) for fact in named]
        for speaker, host in stated:
            if host:
                hosts[place_of(speaker)].add(short_host(host))
        for speaker in speakers:
            node = speaker.node
            is_host = node and (place_of(speaker) in self.streams.launcher_places or speaker.rank is not None)
            if node and is_host and place_of(speaker) not in hosts:
                hosts[place_of(speaker)].add(short_host(self.hosts_by_address.get(node) or node))
        return {place: names.pop() for place, names in hosts.items() if len(names) == 1}

    def _of_speaker(self, speaker: Speaker) -> Process | None:
        table, place = self.table, place_of(speaker)
        names: list[Process] = []
        if (rank := self.streams.stated_rank(speaker)) is not None:
            names.append(table.with_rank(rank, place))
        elif self.streams.said_is_local and speaker.said_rank is not None:
            names.append(table.with_local_rank(speaker.said_rank, place))
        if found := self.streams.process_stream(speaker):
            stream, named_rank = found
            names.append(table.named(stream, place))
            if named_rank is not None:
                names.append(table.with_rank(named_rank, place))
            if speaker.worker_pid is not None:
                names.append(table.with_pid(speaker.worker_pid, place))
        if speaker.pid is not None and speaker.host:
            names.append(table.with_pid(speaker.pid, place, short_host(speaker.host)))
        if not names:
            return None
        process = table.join(*names)
        process.label = process.label or speaker.name
        if (local_rank := local_rank_of(speaker)) is not None:
            process.local_rank = local_rank
        return process

    def assign_message(self, trouble: Trouble, process: Process) -> None:
        for line in (trouble.line, *trouble.chain):
            self.assign(line, process)

    def _link_identities(self) -> None:
        for identity in self.facts(Identity):
            if identity.by == "worker" and identity.rank is not None:
                self._link_introduction(identity, identity.rank)
            elif identity.tag == "own-pid" and identity.pid:
                self.assign(identity.line, self.with_pid(identity.pid, identity.line))
            elif identity.by == "worker" and identity.bus_id and (owner := self.owner(identity.line)):
                owner.bus_id, owner.gpu = identity.bus_id, identity.gpu if owner.gpu is None else owner.gpu
            elif identity.rank is not None and identity.local_rank is not None and identity.tag != "node":
                place = identity.host or place_of(identity.line.speaker)
                by_local_rank = self.table.with_local_rank(identity.local_rank, place)
                process = self.table.join(self.table.with_rank(identity.rank), by_local_rank)
                process.host = process.host or (identity.host and short_host(identity.host))
        for stack in self.facts(Stack):
            if stack.pid is not None:
                process = self.with_pid(stack.pid, stack.line)
                for line in (stack.line, *stack.lines):
                    self.assign(line, process)

    def _link_introduction(self, intro: Identity, rank: int) -> None:
        speaker, place = intro.line.speaker, place_of(intro.line.speaker)
        is_local = self.streams.said_is_local and speaker.said_rank is not None
        if intro.tag == "introduction" and (is_local or rank >= (self.world_size or rank + 1)):
            return
        if intro.pid and speaker.worker_pid not in (None, intro.pid):
            place = intro.address or place  # Ray's driver lists its workers.
            self._lines[intro.line] = Process("launcher")
        process = self.table.with_rank(rank, place)
        host = short_host(intro.host) if intro.host else self.place_hosts.get(place)
        if intro.pid:
            process = self.table.join(process, self.table.with_pid(intro.pid, place, host))
        if intro.line not in self._lines:
            self.assign(intro.line, process)
        process = self.table.current(process)
        process.host = process.host or host or intro.address
        process.local_rank = process.local_rank if intro.local_rank is None else intro.local_rank
        process.gpu = process.gpu if intro.gpu is None else intro.gpu

    def _link_communicators(self) -> None:
        """A rank in a communicator is global only if that communicator is the whole world."""
        inits = [fact for fact in self.facts.tagged("init", "communicator") if isinstance(fact, Membership)]
        spanning = {
            (init.group_rank or 0, owner): None
            for init in inits
            if init.group_size == self.world_size and (owner := self.owner(init.line))
        }
        claims = Counter(rank for rank, _ in spanning)
        if all(count == 1 for count in claims.values()) and all(owner.rank in (None, rank) for rank, owner in spanning):
            for rank, owner in spanning:
                self.table.join(self.table.with_rank(rank), owner)
        self._link_ras({init.group: init.group_size for init in inits})

    def _link_ras(self, sizes: Mapping[str | None, int | None]) -> None:
        """RAS knows a process by its address and pid, under another rank in each communicator."""
        for facts in group_by((f for f in self.facts.tagged("ras") if f.pid), lambda fact: (fact.host, fact.pid)):
            pid, host = facts[0].pid or 0, self.hosts_by_address.get(facts[0].host or "")
            ranks = {
                fact.group_rank
                for fact in facts
                if isinstance(fact, Membership) and (fact.group_size or sizes.get(fact.group)) == self.world_size
            }
            process = self.table.find_pid(pid, "", host)
            if len(ranks - {None}) == 1 and (process is None or process.rank is None):
                process = self.table.join(self.table.with_rank(max(rank or 0 for rank in ranks)), process)
            elif process is None:
                process = self.table.with_pid(pid, "", host or facts[0].host)
                self.assign(facts[0].line, process)
            process.pid = pid
            self.subjects |= dict.fromkeys(facts, process)
