"""Learns a script's own wording from the structure of its lines: who prints them, and what they count."""

from collections.abc import Sequence
from operator import attrgetter

from parsers.facts import Fact, Identity
from parsers.learning.bars import read_bars
from parsers.learning.false_names import drop_false_names
from parsers.learning.loops import find_loops
from parsers.learning.losses import lost_metrics
from parsers.learning.prefixes import learn_prefix
from parsers.learning.roll_calls import roll_calls
from parsers.learning.saves import saves
from parsers.learning.templates import tabulate
from parsers.lines import Line


def learn(lines: Sequence[Line], facts: Sequence[Fact]) -> list[Fact]:
    """Gives the script's lines their templates, speakers and rounds, and adds the facts that were learnt."""
    drop_false_names(lines, facts)
    tables = tabulate(read_bars([line for line in lines if line.kind == "script"]))
    prefix = learn_prefix(tables, lines, facts)
    facts = [*facts, *roll_calls(tables, facts, prefix)]
    find_loops(tables, {fact.line for fact in facts if isinstance(fact, Identity)}, prefix)
    return sorted([*facts, *lost_metrics(lines), *saves(lines)], key=attrgetter("line.position"))
