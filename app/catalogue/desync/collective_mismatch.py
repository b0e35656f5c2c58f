from app.analysis import Analysis
from app.analysis.model import Cause, Divergence, ProcessState, Proof
from app.catalogue.advice import catch_the_stacks, check_each_call, fix
from app.catalogue.clues import Clues
from app.catalogue.desync.busy import WHEREABOUTS
from app.catalogue.desync.paths import MISMATCHES
from app.catalogue.entry import Comparison, Variant, Wording, cite, cite_any, cite_unique, cite_variants, entry
from app.catalogue.frameworks import uses
from app.catalogue.phrases import Who, at_line, everyone_or_who, one_or_many, sentences, who
from app.catalogue.signs import provided
from app.catalogue.stalls import cite_waits, stacks_side_by_side, wait_chain
from app.report import Advice
from app.wording import sentence
from parsers.facts import Wait

_BY_STACKS = ("call-sites", "rank-0-only", "threads")


def _is_blamed(clues: Clues) -> bool:
    return bool(clues.case.cause.culprits) and clues.is_alone


@entry(
    "collective-mismatch",
    "Ranks ran different collectives",
    "desync",
    "fix-code",
    signs=[*MISMATCHES, *provided(_is_blamed, WHEREABOUTS)],
)
def collective_mismatch(cause: Cause, analysis: Analysis) -> Wording:
    """Ranks ran different collectives, shapes or types at the same point, or wait for each other in a cycle.

    Collectives pair up by order alone, so one extra or missing call on one rank is enough. It shows in PyTorch's
    fingerprint check, in watchdog lines or dumps that differ, in a size error from Gloo or NCCL, or in where the ranks
    stood when all of them timed out. The rank outside a clear majority is the culprit; one against one names nobody.
    Where half of the group is not heard from, a rank that is outnumbered is a suspect.
    """
    if cause.node.divergence:
        return _diverged(cause, analysis, cause.node.divergence)
    return _sizes_differ(cause, analysis) if cause.node.proof == Proof.SHOWN else _deadlock(cause, analysis)


def _ran(wait: Wait, divergence: Divergence) -> str:
    if divergence.basis in _BY_STACKS:
        return f"{wait.operation or 'a wait'}{at_line(wait)}"
    leaders = [variant[0].wait for variant in divergence.variants]
    same_name = sum(leader.operation == wait.operation for leader in leaders) > 1
    numbered = len({leader.sequence for leader in leaders}) > 1
    return (wait.what if numbered else wait.operation) + (f" of {wait.size}" if same_name and wait.size else "")


def _diverged(cause: Cause, analysis: Analysis, divergence: Divergence) -> Wording:
    odd, outnumbered = set(divergence.odd), cause.suspects
    variants = [_variant(waiters, divergence) for waiters in divergence.variants[:8]]
    evidence = cite_variants(sorted(variants, key=lambda variant: not variant.odd))
    evidence += cite_any(analysis.run.facts.tagged("wrong-size"), "A message of the wrong size arrived")
    evidence += cite_unique({p: line for p, line in analysis.run.coverage.unique_last_lines.items() if p in odd})
    if divergence.named:
        variants.append(Variant("something else (it does not say what)", divergence.named, divergence.named[0] in odd))
    undecided = (
        f"Of the ranks that report, {who(outnumbered)} {one_or_many(outnumbered, 'is', 'are')} outnumbered, "
        "but too few report to be sure which side strayed."
        if outnumbered
        else "No side is a clear majority, so the logs do not say which one strayed."
    )
    unheard = odd and len(divergence.variants) == 1 and divergence.basis == "check"
    return Wording(
        summary=_who_ran_what(divergence),
        detail=sentences(
            f"Its peers agree in naming {who(divergence.odd)}, whose own report is missing." if unheard else None,
            _BASES[divergence.basis],
            None if odd or divergence.basis == "threads" else undecided,
        ),
        evidence=evidence,
        advice=_advice(analysis, divergence),
        comparison=stacks_side_by_side(analysis, divergence.odd) or Comparison("operations", "Who ran what", variants),
    )


def _verb(divergence: Divergence) -> str:
    return "waited in" if divergence.basis in _BY_STACKS else "ran"


def _who_ran_what(divergence: Divergence) -> str:
    def clause(waiters: list[ProcessState]) -> str:
        return f"{who([waiter.process for waiter in waiters])} {_verb(divergence)} {_ran(waiters[0].wait, divergence)}"

    variants, odd = divergence.variants, set(divergence.odd)
    if divergence.basis == "threads":
        return f"{sentence(clause(variants[0]))} while a second thread waited in {variants[1][0].wait.operation}"
    if len(variants) == 1 and divergence.basis == "rank-0-only":
        return f"{sentence(clause(variants[0]))}, which no other rank calls"
    if len(variants) == 1:
        other = Who(divergence.named) if divergence.named else "Another rank"
        return f"{other} ran something else while {clause(variants[0])}"
    stray = next((waiters for waiters in variants if waiters[0].process in odd), variants[1])
    usual = next(waiters for waiters in variants if waiters is not stray)
    return f"{sentence(clause(stray))} while {clause(usual)}"


def _variant(waiters: list[ProcessState], divergence: Divergence) -> Variant:
    first = waiters[0]
    return Variant(
        label=_ran(first.wait, divergence).replace("`", ""),
        processes=[waiter.process for waiter in waiters],
        odd=first.process in divergence.odd,
        frames=first.wait.frames[:12],
        evidence=cite_waits(waiters, f"{_verb(divergence)} {first.wait.what}"),
    )


_BASES = {
    "check": (
        "PyTorch's check caught it. "
        "Each rank is taken at its own word: what the message says of the other rank can be fictitious."
    ),
    "operations": "They are the same call by number, and collectives pair up by order alone, so neither could finish.",
    "numbers": "They timed out under different numbers in one group, so their sequences of calls had already parted.",
    "rank-0-only": "",
    "threads": "Stacks do not show groups, so this holds only if both threads use the same one.",
    "call-sites": "The ranks stood at different places in the code, so they were probably in different collectives.",
}
_SAME_BARRIERS = fix(
    "Have every rank call a barrier the same number of times. "
    "Work that only rank 0 does goes before a barrier that all ranks call."
)


def _advice(analysis: Analysis, divergence: Divergence | None = None) -> list[Advice]:
    """Where no sign says which branch it was."""
    waits = [waiters[0].wait for waiters in divergence.variants] if divergence else []
    odd = who(divergence.odd) if divergence and divergence.odd else "one side"
    strays = [w[0].wait for w in divergence.variants if w[0].process in divergence.odd] if divergence else []
    at_a_barrier = any(wait.is_barrier for wait in waits)
    by_size = len(waits) > 1 and len({wait.operation for wait in waits}) == 1 and all(wait.size for wait in waits)
    place = next(filter(None, map(at_line, strays or waits)), "")
    together = fix(
        f"Find the branch that took {odd} to another call than the rest{place}, "
        "and take that decision once for all ranks, by a broadcast or an all-reduce."
    )
    advice = [together, *([_SAME_BARRIERS] if at_a_barrier else [])]
    if by_size and not at_a_barrier and not uses(analysis.run, "ZeRO-3", "FSDP"):
        pad = ", by padding it or with `all_gather_object`" if "gather" in waits[0].operation else ""
        advice.insert(0, fix(f"Give the tensor{place} the same shape and type on {odd} as on the rest{pad}."))
    elif not place:
        outcomes = f"The line at which {odd} stands apart from the rest is in the branch that it alone took."
        advice.insert(0, catch_the_stacks(outcomes))
    return advice if divergence and divergence.basis == "check" else [*advice, *check_each_call(analysis.run)]


def _sizes_differ(cause: Cause, analysis: Analysis) -> Wording:
    of_modules = any(fact.tag == "modules" for fact in cause.node.facts)
    return Wording(
        summary="Ranks ran different modules" if of_modules else "Ranks exchanged messages of different sizes",
        detail="They were not in the same collective, or their tensors differ. "
        "The rank that noticed need not be the one that strayed.",
        evidence=[cite(cause.node.facts), *cite_unique(analysis.run.coverage.strays)],
        advice=_advice(analysis),
    )


def _deadlock(cause: Cause, analysis: Analysis) -> Wording:
    return Wording(
        summary=f"{everyone_or_who(analysis, cause.node.processes)} waited for each other",
        detail="Each waits for a call that another would make only after its own wait. "
        "It is a deadlock in the order of calls, and no one rank is to blame.",
        evidence=[cite_waits(operation.waiters) for operation in cause.node.operations[:4]],
        advice=[
            fix("Make every rank call its groups' collectives in the same order."),
            fix("For sends and receives, let one side of each pair send first, or use `batch_isend_irecv`."),
        ],
        wait_chain=wait_chain(analysis, cause.node.operations),
    )
