import re

from app.analysis import Analysis
from app.analysis.model import Cause
from app.catalogue.advice import fix
from app.catalogue.entry import Wording, cite, entry
from app.wording import name_ranks, sentence


@entry("duplicate-gpu", "Two ranks used one GPU", "start-up", "fix-config")
def duplicate_gpu(cause: Cause, analysis: Analysis) -> Wording:
    """Two ranks of one communicator use the same GPU, which NCCL refuses. PyTorch may call it an internal error."""
    ranks = {int(rank) for fact in cause.node.facts for rank in re.findall(r"\d{1,7}", fact.details.get("ranks", ""))}
    return Wording(
        summary=f"{sentence(name_ranks(ranks)) if ranks else 'Two ranks'} of a communicator used the same GPU",
        detail="Either the script never chose a GPU for each rank, or the node has fewer GPUs than ranks.",
        evidence=[cite(cause.node.facts)],
        advice=[
            fix(
                "Choose the GPU by local rank, before the first collective.",
                'torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))',
            ),
            fix("Start no more ranks on a node than it has GPUs, and check `CUDA_VISIBLE_DEVICES` inside the job."),
        ],
    )
