from app.analysis import Analysis
from app.analysis.model import Cause, Divergence, ProcessState, Proof
from app.catalogue.advice import fix, learn
from app.catalogue.entry import Comparison, Variant, Wording, cite, cite_any, cite_unique, cite_variants, entry
from app.catalogue.phrases import Who, at_line, everyone_or_who, one_or_many, sentences, who
from app.catalogue.stalls import cite_waits, stacks_side_by_side, wait_chain
from app.report import Advice
from app.wording import sentence
from parsers.facts import Wait


@entry("collective-mismatch", "Ranks ran different collectives", "desync", "fix-code")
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
    if divergence.basis == "call-sites":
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
    unheard = odd and len(divergence.variants) == 1
    return Wording(
        summary=_who_ran_what(divergence),
        detail=sentences(
            f"Its peers agree in naming {who(divergence.odd)}, whose own report is missing." if unheard else None,
            _BASES[divergence.basis],
            None if odd else undecided,
        ),
        evidence=evidence,
        advice=_advice(divergence),
        comparison=stacks_side_by_side(analysis, divergence.odd) or Comparison("operations", "Who ran what", variants),
        signature=" ".join(sorted({waiters[0].wait.operation for waiters in divergence.variants})),
    )


def _verb(divergence: Divergence) -> str:
    return "waited in" if divergence.basis == "call-sites" else "ran"


def _who_ran_what(divergence: Divergence) -> str:
    def clause(waiters: list[ProcessState]) -> str:
        return f"{who([waiter.process for waiter in waiters])} {_verb(divergence)} {_ran(waiters[0].wait, divergence)}"

    variants, odd = divergence.variants, set(divergence.odd)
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
    "call-sites": "The ranks gave up at different places in the code, so they were probably in different collectives.",
}
_SAME_BATCHES = fix(
    "Give every rank the same number of batches, with one dataset and a `DistributedSampler`, or use `Join`."
)
_SAME_BARRIERS = fix(
    "Every rank must call a barrier the same number of times. "
    "Put work that only rank 0 does before a barrier that all ranks call."
)
_CHECK_EACH_CALL = learn(
    "Have PyTorch stop at the first call that differs. It is slow.", "export TORCH_DISTRIBUTED_DEBUG=DETAIL"
)


def _advice(divergence: Divergence | None = None) -> list[Advice]:
    variants, basis = (divergence.variants, divergence.basis) if divergence else ([], None)
    operations = {waiters[0].wait.operation for waiters in variants}
    odd = who(divergence.odd) if divergence and divergence.odd else "one side"
    at_a_barrier = bool(operations & {"barrier", "monitored_barrier"})
    advice = []
    if at_a_barrier:
        alone = f"If {odd} validates or saves alone, call `model.module` there: DDP's forward pass broadcasts buffers."
        advice.append(fix(f"{alone} More barriers do not help."))
    if len(operations) == 1 and len(variants) > 1 and basis != "call-sites":
        shape = f"Find why the tensor has another shape or type on {odd}."
        advice.append(fix(f"{shape} Pad it to a fixed size, or use `all_gather_object`."))
    branch = f"Look for a branch that only {odd} took: a skipped batch, a timed checkpoint, early stopping."
    advice += [fix(f"{branch} Take such a decision once, and broadcast it."), _SAME_BATCHES]
    advice += [_SAME_BARRIERS] if at_a_barrier else []
    return advice if basis == "check" else [*advice, _CHECK_EACH_CALL]


def _sizes_differ(cause: Cause, analysis: Analysis) -> Wording:
    of_modules = any(fact.tag == "modules" for fact in cause.node.facts)
    return Wording(
        summary="Ranks ran different modules" if of_modules else "Ranks exchanged messages of different sizes",
        detail="They were not in the same collective, or their tensors differ. "
        "The rank that noticed need not be the one that strayed.",
        evidence=[cite(cause.node.facts), *cite_unique(analysis.run.coverage.strays)],
        advice=_advice(),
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
        signature="deadlock",
    )
