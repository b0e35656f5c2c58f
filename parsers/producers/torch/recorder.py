"""Flight Recorder dumps of every schema version, reduced to where the process stands in each group."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

from parsers.facts import WORLD, Fact, Membership, Position, Wait
from parsers.frames import frame
from parsers.lines import Line
from parsers.pattern import numbers
from parsers.producers.names import group_key, operation_name

_PEER = re.compile(r"\d+(?:->|<-)(\d+)")
_members = lru_cache(maxsize=256)(numbers)


def read_dump(data: dict[str, Any], line: Line) -> Iterator[Fact]:
    configs = {
        str(guid): config if isinstance(config, dict) else {"ranks": config}
        for guid, config in (data.get("pg_config") or {}).items()
    }
    unnamed = configs.pop("", {})  # Gloo's, which may be any of the process's groups.
    calls = [(_call(raw, configs, line), _is_finished(raw)) for raw in _one_for_each_call(data["entries"])]
    pending = [call for call, is_finished in calls if not is_finished]
    line = line.saying(f"Flight Recorder: {len(pending) or 'no'} unfinished operation{'s' * (len(pending) != 1)}")
    listed = {group_key(guid, config.get("desc")): config for guid, config in configs.items()}
    groups = dict.fromkeys([*listed, *(str(call.group) for call, _ in calls)])
    for group in groups:
        config = listed.get(group) or (unnamed if list(groups) == [WORLD] else {})
        members = _members(str(config.get("ranks", "")))
        yield Membership(line=line, tag="recorder", group=group, members=members, group_size=len(members) or None)
    yield from pending
    yield from _positions([call for call, _ in calls], pending, data, line)


def _one_for_each_call(entries: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """An open batch goes by its transfers, which name their peers. A composite collective goes by its closing entry."""
    transfers = {(raw.get("pg_id"), raw.get("p2p_seq_id")) for raw in entries if raw.get("is_p2p")}
    composites = {(raw.get("pg_id"), raw.get("collective_seq_id")) for raw in entries if _closes_a_composite(raw)}

    def is_redundant(raw: dict[str, Any]) -> bool:
        if _operation(raw) == "coalesced":
            return (raw.get("pg_id"), raw.get("p2p_seq_id")) in transfers
        is_part = not (_is_p2p(raw) or _closes_a_composite(raw))
        return is_part and (raw.get("pg_id"), raw.get("collective_seq_id")) in composites

    return [raw for raw in entries if not is_redundant(raw)]


def _closes_a_composite(raw: dict[str, Any]) -> bool:
    return "collective_seq_id" in raw and str(raw.get("profiling_name")).endswith("_coalesced")


def _positions(calls: Sequence[Wait], pending: Sequence[Wait], data: dict[str, Any], line: Line) -> Iterator[Position]:
    numbered: dict[str | None, dict[int, Wait]] = defaultdict(dict)
    for call in calls:
        numbered[call.group].update({} if call.is_p2p else {call.sequence or 0: call})
    first_pending = {call.group: call.sequence or 0 for call in reversed(pending) if not call.is_p2p}
    for group, history in numbered.items():
        queued = max(history, default=0)
        completed = first_pending[group] - 1 if group in first_pending else queued
        yield Position(
            line=calls[-1].line,
            tag="recorder",
            group=group,
            queued=queued,
            completed=completed,
            is_whole=True,
            calls=history,
        )
    # `pg_status` is keyed by the process's own numbering of its groups, of which only the first is known.
    status = {str(key): value for key, value in (data.get("pg_status") or {}).items()}.get("0")
    if status and not calls and (queued := int(status["last_enqueued_collective"])) > 0:
        completed = int(status["last_completed_collective"])
        yield Position(line=line, tag="recorder", group=WORLD, queued=queued, completed=completed, is_whole=True)


def _is_finished(raw: dict[str, Any]) -> bool:
    name = str(raw.get("profiling_name", ""))
    # NCCL retires a collective that failed too, and then gives no time of completion.
    may_have_failed = name.startswith("nccl:") and "time_discovered_completed_ns" in raw and not _is_p2p(raw)
    return raw.get("state") == "completed" or (bool(raw.get("retired")) and not may_have_failed)


def _operation(raw: dict[str, Any]) -> str:
    return operation_name(str(raw.get("profiling_name", "")).rpartition(":")[2].partition(" ")[0])


def _is_p2p(raw: dict[str, Any]) -> bool:
    """A batch's closing entry says that it is not, and has the number of the collective before it."""
    return bool(raw.get("is_p2p")) or _operation(raw) in ("send", "recv", "coalesced")


def _call(raw: dict[str, Any], configs: dict[str, dict[str, Any]], line: Line) -> Wait:
    name = str(raw.get("profiling_name", ""))
    guid, description = map(str, raw.get("process_group") or ("", ""))
    guid = guid or str(raw.get("pg_id", 0))
    description = str(configs.get(guid, {}).get("desc", description))
    sequence = int(raw.get("p2p_seq_id" if _is_p2p(raw) else "collective_seq_id", raw.get("seq_id", 0)))
    created = raw["time_created_ns"] / 1e9 if raw.get("time_created_ns") else raw.get("time_created_us", 0) / 1e6
    shapes, dtypes = str(raw.get("input_sizes", ""))[1:-1], ", ".join(map(str, raw.get("input_dtypes") or ()))
    peer, state = _PEER.search(name), "finished" if _is_finished(raw) else "unfinished"
    return Wait(
        line=line.saying(f"{name} #{sequence} in group {guid}, input {shapes[:200]} {dtypes[:100]}: {state}"),
        tag="recorder",
        group=group_key(guid, description),
        description=description,
        sequence=sequence,
        operation=_operation(raw),
        size=f"{shapes} {dtypes}".strip(),
        peer=int(peer[1]) if peer else None,
        started=raw.get("state") == "started",
        since=created or None,
        frames=[frame(str(f["filename"]), int(f["line"]), str(f["name"])) for f in raw.get("frames") or ()],
    )
