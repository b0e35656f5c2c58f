"""The other launchers: DeepSpeed, torch.multiprocessing, Lightning's own, MPI and Ray."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from parsers.facts import Exit, Gap, Identity, Mark
from parsers.lines import LARGEST_RANK
from parsers.pattern import Pattern, numbers


def _rank_map(mapping: str, **fields: Any) -> Iterator[Identity]:
    """As in {'host': [0, 1], ...}."""
    for host, ranks in re.findall(r"'([^']+)': \[([\d, ]+)\]", mapping):
        for local_rank, rank in enumerate(numbers(ranks)):
            yield Identity(
                by="launcher", rank=rank, local_rank=local_rank, host=None if host == "localhost" else host, **fields
            )


def _node_placed(workers: int, node_rank: int, **fields: Any) -> Identity:
    return Identity(
        by="launcher",
        tag="node",
        agent=f"node {node_rank}",
        rank=min(node_rank * workers, LARGEST_RANK),
        local_rank=0,
        **fields,
    )


PATTERNS = [
    Pattern(
        _rank_map,
        ["global_rank_mapping="],
        r"global_rank_mapping=[^{]{0,60}(?P<mapping>\{.*)",
        {"global_rank_mapping=defaultdict(<class 'list'>, {'a': [0, 1], 'b': [2, 3]})": {"rank": 3, "local_rank": 1, "host": "b"}},
    ),
    Pattern(
        _node_placed,
        ["num_local_procs="],
        r"num_local_procs=(?P<workers>\d+), node_rank=(?P<node_rank>\d+)",
        {"nnodes=2, num_local_procs=8, node_rank=1": {"rank": 8, "local_rank": 0}},
        numbered=True,
    ),
    Pattern(
        partial(Identity, by="launcher"),
        ["spawned with command"],
        r"process (?P<pid>\d+) spawned with command: .{0,400}?--local_rank=(?P<local_rank>\d+)",
        {"process 1613 spawned with command: ['python', '-u', 'a.py', '--local_rank=5']": {"pid": 1613, "local_rank": 5}},
        numbered=True,
    ),
    Pattern(partial(Exit, by="launcher", code=0), ["exits successfully"], r"Process (?P<pid>\d+) exits successfully", {"Process 1645 exits successfully.": {"pid": 1645}}, numbered=True),
    # DeepSpeed says this of every worker, the one that has already died too.
    Pattern(partial(Mark, by="launcher", kind="winding-up"), ["Killing subprocess"], r"Killing subprocess (?P<pid>\d+)", {"Killing subprocess 4101": {"pid": 4101}}, numbered=True),
    # DeepSpeed quotes the last command that it spawned, so which worker it was is not known.
    Pattern(
        partial(Exit, by="launcher"),
        ["exits with return code", "returned non-zero exit status"],
        r"exits with return code = (?P<code>-?\d+)|(?:python|torchrun|deepspeed).{0,2000}' (?P<highlight>returned non-zero exit status (?P<code__2>\d+))",
        {"['python', 'a.py', '--local_rank=7'] exits with return code = -9": {"signal": 9}},
    ),
    Pattern(
        partial(Exit, by="launcher"),
        ["terminated with signal", "terminated with exit code", "Child process with PID"],
        r"process (?P<local_rank>\d+) terminated with (?:signal (?P<signal>\w+)|exit code (?P<code>\d+))|\[rank: (?P<local_rank__2>\d+)\] Child process with PID (?P<pid>\d+) terminated with code (?P<code__2>-?\d+)",
        {"ProcessExitedException: process 1 terminated with signal SIGSEGV": {"local_rank": 1, "signal": 11}, "[rank: 2] Child process with PID 77 terminated with code -9. Forcefully": {"local_rank": 2, "signal": 9}},
        numbered=True,
    ),
    Pattern(
        partial(Exit, by="scheduler", tag="mpirun"),
        ["noticed that process rank", "Process name: [", "exited with code", "died from signal"],
        r"process rank (?P<rank>\d+) with PID (?P<pid>\d+) on node (?P<host>\S+) exited on(?: signal (?P<signal>\d+))?|Process name: \[[^ ]{1,80},(?P<rank__2>\d+)\](?: +Exit code: +(?P<code__2>\d+)|(?![\d,\]]))|^rank (?P<rank__3>\d+) (?:exited with code (?P<code>\d+)|died from signal (?P<signal__2>\d+))",
        {"mpirun noticed that process rank 3 with PID 0 on node n2 exited on signal 9 (Killed).": {"rank": 3, "host": "n2", "signal": 9}, "  Process name: [[22108,1],3]": {"rank": 3, "code": None}, "  Process name: [[22108,1],3]  Exit code:    7": {"rank": 3, "code": 7}},
        numbered=True,
        cut_short=r"Process name: \[\S+\]$",
    ),
    Pattern(
        partial(Exit, by="scheduler"),
        ["The actor died", "A worker died or was killed", "died unexpectedly"],
        r"The actor died unexpectedly|A worker died or was killed|Worker proc \S+ died unexpectedly",
        {"ray.exceptions.ActorDiedError: The actor died unexpectedly before finishing this task.": {}},
    ),
    Pattern(partial(Gap, tag="ray", hides_ranks=True), ["x across cluster]"], r"\[repeated \d+x across cluster\]", {"timing out. [repeated 14x across cluster]": {}}, is_hint=True),
]  # fmt: skip
