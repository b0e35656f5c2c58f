"""A job that `ranklane collect` found moving, or that `ranklane run` saw recover and that has not ended yet."""

from app.catalogue.advice import learn
from app.catalogue.entry import Wording, cite
from app.job.run import Run
from app.wording import code, duration, name_ranks
from parsers.frames import keeping_others_waiting


def still_running(run: Run) -> Wording | None:
    if went_on := run.facts.remarks("went-on"):
        summary = f"The job recovered from a stall of {duration(went_on[-1].seconds or 0)}, and is running again"
        return Wording(summary, [cite(went_on[-1])], action="none")
    if not (moving := run.facts.remarks("moving")):
        return None
    looks = {int(mark.details["who"]): mark for mark in moving if "who" in mark.details}
    shares = {rank: int(mark.details["waits"]) / int(mark.details["looks"]) for rank, mark in looks.items()}
    if not (slow := keeping_others_waiting(shares)):
        return Wording(
            "The job is moving", [cite(moving[0])], "Its collectives complete, so it is not hung.", action="none"
        )
    first, pid = looks[slow[0]], (run.by_rank[slow[0]].pid if slow[0] in run.by_rank else None) or "PID"
    return Wording(
        summary=f"The job is moving, and {name_ranks(slow)} {'is' if len(slow) == 1 else 'are'} slow",
        why=f"The others mostly wait in a collective, while rank {slow[0]} is mostly in {code(first.details['place'])}",
        evidence=[cite(first), *(cite(mark) for rank, mark in looks.items() if rank not in slow)][:3],
        advice=[learn(f"See where rank {slow[0]} spends its time.", f"py-spy top --pid {pid}")],
    )
