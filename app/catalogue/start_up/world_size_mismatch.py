from app.analysis import Analysis
from app.analysis.model import Cause
from app.catalogue.advice import fix
from app.catalogue.entry import Comparison, Variant, Wording, cite, cite_any, cite_variants, entry
from app.catalogue.phrases import sentences
from app.job.index import group_by
from app.job.process import Process
from app.wording import listed, name_ranks, sentence


@entry("world-size-mismatch", "Processes disagree on the world", "start-up", "fix-config", tags=["overfull-store"])
def world_size_mismatch(cause: Cause, analysis: Analysis) -> Wording:
    """Processes disagree on the world size, or two of them claim one rank.

    Lightning works the size out on each node as `devices` times `num_nodes`, so nodes with different numbers of GPUs
    disagree. "All distributed processes registered" can be printed all the same.
    """
    run, world = analysis.run, analysis.run.world
    believers = sorted(
        group_by(world.roll_call, lambda claim: claim.group_size), key=lambda alike: alike[0].group_size or 0
    )
    sizes = [str(alike[0].group_size) for alike in believers]
    clashes = [
        fact for fact in run.facts.tagged("world-size-mismatch") if fact.line.kind == "nccl" or not world.is_disputed
    ]
    if len(sizes) > 1:
        summary = f"Processes disagree on the world size: {listed(sizes).replace(' and ', ' or ')}"
    elif world.claimed_twice:
        summary = f"Two processes claim {name_ranks(world.claimed_twice)}"
    elif world.is_disputed:
        summary = f"More processes came than {f'a world of {sizes[0]}' if sizes else 'the world'} holds"
    else:
        summary = "NCCL found a rank claimed twice, or ranks that disagree on their number"
    variants = [
        Variant(
            f"a world of {size}",
            [Process(rank=claim.rank) for claim in alike],
            evidence=cite(alike, f"{sentence(name_ranks(claim.rank or 0 for claim in alike))}: a world of {size}"),
        )
        for alike, size in zip(believers[:8], sizes, strict=False)
    ]
    return Wording(
        summary=summary,
        detail=sentences(
            f"{sentence(name_ranks(world.claimed_twice))} was claimed twice." if world.claimed_twice else None,
            f"Nobody claimed {name_ranks(world.never_claimed)}." if world.never_claimed else None,
            "The job cannot form one group.",
        ),
        evidence=cite_variants(variants) + (cite_any(clashes)) or [cite(cause.node.facts)],
        advice=[
            fix(
                "Start the same number of processes on every node. "
                "The world size counts processes; `num_nodes` and `--nnodes` count machines."
            ),
            *(
                [fix("Ask the scheduler for equal nodes, or set Lightning's `devices` to the smallest node's count.")]
                if run.facts.tagged("lightning")
                else []
            ),
            fix("Give each node its own `--node-rank`, and end any processes left from an earlier run on that port."),
            fix("Under Slurm, tasks per node must equal `devices`; with torchrun, it must be 1."),
        ],
        comparison=Comparison("world-sizes", "Who believes what", variants) if variants else None,
    )
