"""Processes and their waits, in words."""

from collections.abc import Iterable, Sequence

from app.analysis import Analysis
from app.job.process import Process
from app.wording import counted, duration, listed, name_ranks, rank_ranges, sentence
from parsers.facts import Exit, Wait
from parsers.frames import user_frame


def ranks_of(processes: Iterable[Process]) -> list[int]:
    return sorted({process.rank for process in processes if process.rank is not None})


def who(processes: Sequence[Process]) -> str:
    if ranks := ranks_of(processes):
        return name_ranks(ranks)
    workers = [process for process in dict.fromkeys(processes) if process.kind == "worker"]
    if len(workers) > 1:
        return counted(len(workers), "process")
    if workers:
        return workers[0].name
    return "the launcher" if processes and processes[0].kind == "launcher" else "a process"


def Who(processes: Sequence[Process]) -> str:
    return sentence(who(processes))


def everyone_or_who(analysis: Analysis, processes: Sequence[Process]) -> str:
    count = len(ranks_of(processes))
    if count > 1 and count == analysis.run.world.size:
        return "Both ranks" if count == 2 else f"All {count:,} ranks"
    if analysis.run.world.size and rank_ranges(ranks_of(processes)).count(",") > 2:
        return f"{count:,} of {analysis.run.world.size:,} ranks"
    return Who(processes)


def one_or_many(processes: Sequence[Process], one: str, many: str) -> str:
    return one if len(ranks_of(processes) or set(processes)) <= 1 else many


def hosts_of(processes: Iterable[Process]) -> list[str]:
    return sorted({process.host for process in processes if process.host})


def on_hosts(processes: Iterable[Process]) -> str:
    hosts = hosts_of(processes)
    return f" on {listed(hosts)}" if hosts else ""


def with_exit(exit: Exit | None) -> str:
    return f" with {exit}" if exit and (exit.signal or exit.code is not None) else ""


def at_line(wait: Wait) -> str:
    frame = user_frame(wait.frames)
    return f" at `{frame}`" if frame else ""


def for_how_long(waits: Iterable[Wait]) -> str:
    longest = max((wait.waited or 0 for wait in waits), default=0)
    return f" {duration(longest)}" if longest else ""


def aftermath(analysis: Analysis, failed: Sequence[Process]) -> str:
    """What became of the others."""
    own = set(failed)
    others = [waiter for waiter in analysis.waiters if waiter.process not in own]
    late = [waiter.process for waiter in others if waiter.wait.ended == "timeout"]
    cut_off = [waiter.process for waiter in others if waiter.wait.ended == "lost-peer"]
    lost = f"{who(cut_off)} {'' if late else 'then '}lost {one_or_many(cut_off, 'its', 'their')} connection"
    parts = [f"{who(late)} then timed out waiting"] * bool(late) + [lost] * bool(cut_off)
    return sentence(", and ".join(parts)) + "." if parts else ""


def sentences(*parts: str | None) -> str:
    return " ".join(filter(None, parts))
