"""One module per program that writes to a job's logs. Each turns its wording into facts, with a list of `PATTERNS`."""

import importlib
import pkgutil
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from operator import attrgetter
from typing import Any

from parsers.facts import Fact
from parsers.lines import Line
from parsers.pattern import Pattern
from parsers.producers import detectors
from parsers.producers.backends import horovod
from parsers.producers.engines import tensorrt_llm
from parsers.producers.launchers import slurm, torchrun
from parsers.producers.nccl import communicators, ras
from parsers.producers.script import sizes
from parsers.producers.system import python, stacks, tracebacks, voices
from parsers.producers.torch import recorder

DUMP_READERS: dict[str, Callable[[Any, Line], Iterable[Fact]]] = {
    "recorder": recorder.read_dump,
    "py-spy": stacks.read_json,
    "ras": ras.read_json,
}
# Some lines mean something only together. Each of these gets its own parts, the facts so far, and all lines.
_ASSEMBLERS: dict[type[Fact], Callable[[Any, Sequence[Fact], Sequence[Line]], Iterable[Fact]]] = {
    stacks.StackPart: stacks.assemble,
    torchrun.SummaryField: torchrun.assemble,
    ras.RasPart: ras.assemble,
    slurm.Accounted: slurm.assemble,
    detectors.Alarm: detectors.assemble,
    horovod.StallHeader: horovod.assemble,
    tensorrt_llm.ThreadHeader: tensorrt_llm.assemble,
    sizes.BatchFigure: sizes.assemble,
}


@cache
def all_patterns() -> tuple[Pattern, ...]:
    modules = (importlib.import_module(module.name) for module in pkgutil.walk_packages(__path__, f"{__name__}."))
    return tuple(pattern for module in modules for pattern in getattr(module, "PATTERNS", ()))


def assembled(read: Iterable[Fact], lines: Sequence[Line]) -> list[Fact]:
    """The facts in the order of the input, with the parts of messages that span lines put together."""
    kinds = (*_ASSEMBLERS, python.TracebackPart, communicators.Communicator)
    homes = {kind: part for part in kinds for kind in (part, *part.__subclasses__())}
    sorted_out: dict[type[Fact], list[Any]] = defaultdict(list)
    for fact in read:
        sorted_out[homes.get(type(fact), Fact)].append(fact)
    facts = tracebacks.assemble(python.with_any_exception(sorted_out[python.TracebackPart], lines), sorted_out[Fact])
    facts += list(communicators.assemble(sorted_out[communicators.Communicator], facts, lines))
    for part, assemble in _ASSEMBLERS.items():
        facts += list(assemble(sorted_out[part], facts, lines)) if sorted_out[part] else []
    facts.sort(key=attrgetter("line.position"))
    voices.sort_lines(lines, facts)
    return facts
