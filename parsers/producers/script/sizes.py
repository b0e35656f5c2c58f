"""Lines that give the job's size and nothing about who printed them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

from parsers.facts import Fact, Membership
from parsers.pattern import Pattern, RegexAnchor

_VALUE = r"(?:=| +|', ')"  # In a shell, or in the list that subprocess prints.


def _job_size(factors: Sequence[int], **fields: Any) -> Membership:
    """The size itself, or the sides of a device mesh."""
    return Membership(tag="stated", group_size=prod(factors[:16]), **fields)


def _asked_for(workers: int, nodes: int = 1, **fields: Any) -> Membership:
    return Membership(group_size=nodes * workers, is_asked_for=True, **fields)


@dataclass(kw_only=True, slots=True, eq=False)
class BatchFigure(Fact):
    per_device: str = ""
    accumulated: str = ""
    total: str = ""


def assemble(figures: Sequence[BatchFigure], others: Sequence[Fact], _: object) -> Iterator[Membership]:
    """Hugging Face's trainers list three figures, and the total is the others' product with the number of ranks.

    That holds only under a launcher, since one process with DataParallel multiplies its batch too.
    """
    stated = [{getattr(figure, name) for figure in figures} - {""} for name in ("total", "per_device", "accumulated")]
    if all(len(values) == 1 for values in stated) and any(fact.by == "launcher" for fact in others):
        total, per_device, accumulated = (int(min(values).replace(",", "")) for values in stated)
        ranks, remainder = divmod(total, per_device * accumulated or total + 1)
        if not remainder:
            yield Membership(line=figures[-1].line, group_size=ranks, is_asked_for=True)


PATTERNS = [
    Pattern(
        _job_size,
        ["global_world_sizes=[", "Completed store-based barrier", " devices (GPUs/TPUs)", "GPU number: ", "training worker group of size", "-D device mesh with", "in distributed mode with multiple processes"],
        r"global_world_sizes=\[(?P<factors>\d+)|Completed store-based barrier for (?:key:\S+ with )?(?P<factors__2>\d+) nodes"  # PyTorch
        r"|training on (?P<factors__3>\d+) devices \(GPUs/TPUs\)"  # fairseq
        r"|^ *GPU number: (?P<factors__4>\d+)$"  # MMEngine
        r"|training worker group of size (?P<factors__5>\d+)"  # Ray Train
        r"|Building \d-D device mesh with \[[^\]]*\], \[(?P<factors__6>[\d, ]+)\]"  # torchtitan
        r"|in distributed mode with multiple processes.{0,80}, total (?P<factors__7>\d+)",  # timm and OpenCLIP
        {
            "  global_world_sizes=[4, 4]": {"group_size": 4},
            "Rank 2: Completed store-based barrier for key:store_based_barrier_key:1 with 8 nodes.": {"group_size": 8},
            "INFO | fairseq_cli.train | training on 16 devices (GPUs/TPUs)": {"group_size": 16},
            "    GPU number: 8": {"group_size": 8},
            "Started training worker group of size 4:": {"group_size": 4},
            "INFO - Building 2-D device mesh with ['dp_shard', 'tp'], [4, 2]": {"group_size": 8},
            "Training in distributed mode with multiple processes, 1 device per process.Process 0, total 8, device cuda:0.": {"group_size": 8},
        },
        near_misses=["Using GPU number: 3"],
        numbered=True,
    ),
    Pattern(
        _asked_for,
        [RegexAnchor("--nproc[_-]per[_-]node")],
        rf"^(?=.{{0,600}}?(?:--standalone|--nnodes{_VALUE}(?P<nodes>\d+)(?![\d:]))).{{0,600}}?(?P<highlight>--nproc[_-]per[_-]node{_VALUE}(?P<workers>\d+))",
        {
            "+ torchrun --nproc-per-node=8 --nnodes=2 train.py": {"group_size": 16},
            "Command '['torchrun', '--nnodes', '1', '--nproc_per_node', '2', 'a.py']' returned": {"group_size": 2},
            "torchrun --standalone --nproc_per_node 4 train.py": {"group_size": 4},
        },
        near_misses=["torchrun --nnodes=1:4 --nproc_per_node=8 train.py", "  --nproc_per_node=8 \\"],
        numbered=True,
    ),
    Pattern(
        _asked_for,
        ["Namespace("],
        # A script that spawns its own workers counts nodes, and 1 is the usual default.
        r"^(?!.*multiprocessing_distributed=True).*?\bNamespace\(.*?\b(?P<highlight>world_size=(?!1\b)(?P<workers>\d+))",
        {"Namespace(lr=0.05, world_size=3, seed=1)": {"group_size": 3}},
        near_misses=["Namespace(world_size=1)", "Namespace(multiprocessing_distributed=True, world_size=2)"],
        numbered=True,
    ),
    Pattern(
        _job_size,
        [RegexAnchor(r"[a-z] [Rr]ank \d+(?:/| of | out of )\d")],
        r"\b(?:on|from|am|is|[Ss]tart(?:ing|ed)|[Ii]nitiali[sz](?:ing|ed)) [Rr]ank \d+(?:/| of | out of )(?P<factors>\d+)(?! (?:in|on) (?:the |this )?(?:node|group))",
        {"Hello from rank 3 of 8 on n1": {"group_size": 8}, "Starting rank 0/4": {"group_size": 4}},
        near_misses=["This is local rank 1 of 4"],
        numbered=True,
        is_hint=True,
    ),
    Pattern(
        BatchFigure,
        ["Instantaneous batch size per device", "Total train batch size (w.", "Gradient Accumulation steps ="],
        r"batch size per device = (?P<per_device>\d[\d,]{0,9})|& accumulation\) = (?P<total>\d[\d,]{0,12})|Accumulation steps = (?P<accumulated>\d[\d,]{0,9})",
        {"  Total train batch size (w. parallel, distributed & accumulation) = 1,024": {"total": "1,024"}},
        numbered=True,
    ),
]  # fmt: skip
