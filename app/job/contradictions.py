"""Claims that cannot all be true, as errors of their own."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from parsers.facts import Error, Fact, Identity

if TYPE_CHECKING:
    from app.job.run import Run


def contradictions(run: "Run", previous: "Run | None") -> Iterator[tuple[Error, Fact]]:
    """Each with the fact that it follows from."""
    if len(run.work.rounds) > 1:
        return
    if run.world.is_disputed:
        for claim in (run.world.roll_call or run.facts.tagged("overfull-store"))[-1:]:
            yield (
                Error(
                    line=claim.line,
                    highlight=claim.highlight,
                    tag="world-size-mismatch",
                    scope="set-up",
                    is_external=True,
                ),
                claim,
            )
    if len(run.hosts) > 1 and not run.facts.tagged("connected"):
        for choice in run.facts.tagged("private-interface"):
            yield (
                Error(
                    line=choice.line,
                    highlight=choice.highlight,
                    tag="network-unreachable",
                    scope="set-up",
                    handling="mentioned",
                    threatens="connecting",
                    precision=1,
                ),
                choice,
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
