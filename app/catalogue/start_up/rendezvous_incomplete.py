from app.analysis import Analysis
from app.analysis.model import Cause
from app.catalogue.advice import fix, learn
from app.catalogue.entry import Wording, cite, cite_any, entry
from app.catalogue.phrases import Who


@entry("rendezvous-incomplete", "Not every process joined", "start-up", "fix-config")
def rendezvous_incomplete(cause: Cause, analysis: Analysis) -> Wording:
    """The store was reached, but not every rank or node joined.

    Where each rank announces itself before joining, as under Lightning, the gaps name those that never started.
    """
    world, missing = analysis.run.world, cause.node.processes
    waits = [waiter.wait for operation in cause.node.operations for waiter in operation.waiters]
    late = [wait for wait in waits if wait.ended == "timeout"]
    count = next((wait for wait in late if "joined" in wait.details), None)
    summary = (
        f"Only {count.details['joined']} of {count.group_size} members joined the rendezvous"
        if count
        else "Not every node or rank joined the rendezvous"
    )
    evidence = cite_any(late)
    if world.roll_call and world.never_claimed:
        evidence.append(
            cite(
                world.roll_call,
                f"{len({claim.rank for claim in world.roll_call})} of {world.size} announced themselves",
            )
        )
    return Wording(
        summary=f"{Who(missing)} never joined" if missing else summary,
        detail="Those that joined wait for ever, or until their timeout. "
        "Why the rest never came is in their own logs, if they started at all.",
        evidence=evidence or [cite(waits or cause.node.facts)],
        advice=[
            fix(
                "Check that as many processes start as the job expects: `--nnodes` and `--nproc-per-node`, "
                "or under Slurm `--ntasks-per-node` equal to `devices`, launched with `srun`."
            ),
            learn(
                "Read the missing node's own log: "
                "it may have failed early, started late, or been given another address or `--rdzv-id`."
            ),
        ],
        why_not_cause="A process that has failed cannot join.",
    )
