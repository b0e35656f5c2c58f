from app.analysis import Analysis
from app.analysis.model import Cause
from app.catalogue.advice import fix, workaround
from app.catalogue.entry import Wording, cite, entry


@entry("stale-store", "A restart met the last attempt's leftovers", "start-up", "fix-config")
def stale_store(cause: Cause, analysis: Analysis) -> Wording:
    """A restarted job failed while connecting, to addresses that the attempt before it had left in the store.

    The verdict stays with what ended that earlier attempt; this is why the restart did not rescue it.
    """
    return Wording(
        summary="The restart failed on what the earlier attempt left in the store",
        detail="A worker probably read a peer's old address before that peer had written its new one.",
        evidence=[cite(cause.node.facts)],
        advice=[
            fix(
                "Give each attempt its own keys.",
                'store = dist.PrefixStore(os.environ["TORCHELASTIC_RESTART_COUNT"], store)',
            ),
            workaround("Or restart the whole job from the scheduler, with `--max-restarts=0`."),
        ],
    )
