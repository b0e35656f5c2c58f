"""Claims that cannot all be true, as errors of their own."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from parsers.facts import Error, Fact, Identity, Wait

if TYPE_CHECKING:
    from app.job.run import Run


def contradictions(run: "Run", previous: "Run | None") -> Iterator[tuple[Error, Fact]]:
    """Each with the fact that it follows from."""
    if len(run.work.rounds) > 1:
        return
    if run.world.is_disputed:
        claims = run.world.roll_call or run.facts.tagged("overfull-store")
        yield from _implied(claims[-1:], tag="world-size-mismatch", is_external=True)
    if len(run.hosts) > 1 and not run.facts.tagged("connected"):
        choices = run.facts.tagged("private-interface") or _on_other_subnets(run)
        yield from _implied(
            choices, tag="network-unreachable", handling="mentioned", threatens="connecting", precision=1
        )
    for guess in run.facts.tagged("barrier-device-unknown"):
        own = {identity.gpu for identity in run.process_of(guess).all(Identity) if identity.tag} - {None}
        if isinstance(guess, Error) and guess.gpu is not None and own and guess.gpu not in own:
            yield replace(guess, handling="logged", is_external=True, threatens=None), guess
    if previous and not run.work.rounds and not previous.facts.tagged("network-unreachable"):
        # The run before it left its addresses and its count in the store.
        for error in run.facts.tagged("network-unreachable", "overfull-store"):
            if isinstance(error, Error) and (error.group_size or "refused" in error.message):
                yield (
                    replace(error, tag="stale-store", scope="set-up", is_external=True, is_echo=False, precision=3),
                    error,
                )


def _on_other_subnets(run: "Run") -> list[Fact]:
    """Each host's choice, where set-up hangs and their addresses do not even begin alike."""
    choices = {run.host_of(choice): choice for choice in run.facts.tagged("interface")}
    networks = {tuple(choice.details["address"].split(".")[:2]) for choice in choices.values()}
    is_stuck = any(wait.tag == "init" for wait in run.facts(Wait)) or not run.facts.tagged("init")
    return list(choices.values()) if is_stuck and len(networks) > 1 and all(len(n) == 2 for n in networks) else []


def _implied(facts: Sequence[Fact], **fields: Any) -> list[tuple[Error, Fact]]:
    return [(Error(line=fact.line, highlight=fact.highlight, scope="set-up", **fields), fact) for fact in facts]
