"""Words in which scripts often say who they are, and that they are done. What they say in other words is learnt."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from parsers.facts import Error, Fact, Identity, Mark, Membership, Setting
from parsers.pattern import Pattern, RegexAnchor

_IS = r"['\"]?(?: ?[:=] ?| is | )"
_WORLD = rf"(?<![\w.])(?:dist_|global_)?(?i:world[ _]?size){_IS}(?:\.{{3,}} )?"
# Such as a best_loss that has no value yet, beside a loss that is finite.
_OTHER_METRIC = re.compile(r"(?i)\bloss\W+\d.*_loss\W+nan")


def _anywhere(pattern: str) -> str:
    return rf"(?=(?:.{{0,300}}?{pattern})?)"


def _introduction(
    rank: int | None = None,
    world_size: int | None = None,
    gpu: int | None = None,
    address: str | None = None,
    **fields: Any,
) -> Iterator[Fact]:
    line = fields["line"]
    if rank is not None:
        yield Identity(tag="introduction", rank=rank, gpu=gpu, address=address, **fields)
    wording = re.sub(r"\S*\d\S*", "", line.body)
    yield Membership(
        line=line, highlight=fields["highlight"], tag=f"introduction: {wording}", rank=rank, group_size=world_size
    )


def _not_finite(fatal: bool = False, **fields: Any) -> Iterator[Error]:
    if fatal or not _OTHER_METRIC.search(fields["line"].text):
        yield Error(tag="loss-nan", handling="mentioned", threatens="results", **fields)


PATTERNS = [
    Pattern(
        _introduction,
        [RegexAnchor(r"(?i)world[ _]?size"), "world_rank=", "Num processes: ", "ranklane: rank="],
        r"^(?!.*(?:store based barrier|Namespace\(|\bsize \d+ is assigned))(?!.{0,300}(?i:(?:parallel|tp|dp|pp|ep|sp|group|local|expert|node)[ _]world))(?=.{0,300}?(?:(?i:world[ _]?size)|world_rank|Num processes: |ranklane: rank=))"
        + _anywhere(rf"(?P<highlight>(?:{_WORLD}|Num processes: )(?P<world_size>\d+)\b)")
        + _anywhere(rf"(?<![\w.-])(?<!ocal )(?<!OCAL )(?<!ode )(?i:(?:global[ _]|world_)?rank){_IS}?(?P<rank>\d+)\b")
        + _anywhere(rf"(?i:local[ _]?rank){_IS}(?P<local_rank>\d+)")
        + _anywhere(rf"\b(?i:pid){_IS}(?P<pid>\d+)")
        + _anywhere(r"\b(?i:host(?:name)?) ?[:=] ?(?P<host>[a-zA-Z][\w.-]*)")
        + _anywhere(r"\bip=(?P<address>[\d.]+)")
        + _anywhere(r"\bcuda:(?P<gpu>\d+)"),
        {
            "process group ready: rank=8 local_rank=0 world_size=16 host=gpu-b16 device=cuda:0": {"rank": 8, "local_rank": 0, "host": "gpu-b16", "gpu": 0},
            "local rank: 1, global rank: 5, world size: 8": {"rank": 5, "local_rank": 1},
            "- (ip=10.7.1.8, pid=1866) world_rank=9, local_rank=1, node_rank=1": {"rank": 9, "pid": 1866, "address": "10.7.1.8"},
            "using world size: 24, data-parallel size: 6": {"group_size": 24, "rank": None},
            "ranklane: rank=1 local_rank=1 pid=24085 host=n1": {"rank": 1, "host": "n1"},
            "Num processes: 3": {"group_size": 3},
        },
        near_misses=["tensor_parallel_world_size=2"],
        is_hint=True,
        numbered=True,
    ),
    Pattern(
        _introduction,
        [RegexAnchor(r"(?:on|with|across|using|over) \d+ (?:processes|ranks)")],
        r"(?i:train(?:ing)?|tuning|DDP|distributed)\b.{0,30}\b(?:on|with|across|using|over) (?P<world_size>\d+) (?:processes|ranks)\b(?! (?:per|each|on each))",
        {"Training on 8 ranks": {"group_size": 8}},
        near_misses=["Tokenizing with 16 processes"],
        numbered=True,
    ),
    Pattern(
        _introduction,
        [RegexAnchor(r"(?:DDP|FSDP|training|example|worker|process|Hello) (?:on|from) rank \d")],
        r"^(?!.*(?i:world[ _]?size))(?:(?:Running|Start(?:ing)?)[a-zA-Z ]{0,30} (?:DDP|FSDP|training|example|worker|process)|Hello) (?:on|from) rank (?P<rank>\d+)",
        {"Running basic DDP example on rank 1.": {"rank": 1}},
        near_misses=["Running evaluation on rank 0"],
        numbered=True,
    ),
    Pattern(
        partial(Mark, kind="finish", is_vague=True),
        [RegexAnchor(r'": ?"(?:finished|done|completed?)"'), RegexAnchor(r"(?i)rank[ :=]*[\d/]+[\]: ]+(?:is |has )?finished[.!]* *\n"), RegexAnchor(r"(?i)done[.!]* *\n"), RegexAnchor(r"(?:run|train|training|job)_(?:complete|finished|done)")],
        r'(?:="?|": ?")(?:run|train|training|job)_(?:completed?|finished|done)\b|"(?:event|msg|message)": ?"(?:finished|done|completed?)"|(?i:\brank[ :=]*[\d/]+[\]: ]+(?:is |has )?(?:finished|done)[.!]*$)',
        {'{"rank": 0, "event": "finished"}': {"is_vague": True}, "INFO [rank 1/4] done.": {}, "Rank 2 finished": {}, "rank=0 event=run_complete steps=90": {}},
        near_misses=['{"event": "save", "status": "done"}', "Rank 2 finished loading"],
        is_hint=True,
    ),
    Pattern(
        partial(Mark, kind="finish"),
        [RegexAnchor(r"(?i)(?:train|training|loop|tuning|run|job|script|program) (?:is |has |was )?(?:finished|complete|done|ended|succe)"), RegexAnchor(r"(?i)(?:finished|completed|done|end of) (?:with )?(?:pre)?training"), RegexAnchor(r"(?i)done[.!]* *\n"), "`Trainer.fit` stopped", "train_runtime", "Collective test concluded", "Avg bus bandwidth", "Training time", "Total training time", "Successfully completed", RegexAnchor(r"(?i)(?:bye|exiting (?:normally|cleanly))[.!]* *\n")],
        r"(?i:(?<![\w-])(?<!if )(?<!until )(?<!when )(?<!once )(?:(?:pre-?)?train(?:ing)?(?: loop)?|fine-?tuning|(?P<is_vague__2>run|job|script|program)) (?:is |has |was )?(?:finished|completed?|done|ended|succeeded|successful)\b(?!.{0,20}(?:error|fail|for (?:epoch|fold|stage|phase|round|trial)|epoch \d|step \d+/|exit code [1-9]))"
        r"|\b(?:finished|completed|done|end of) (?:with )?(?:pre)?training\b(?!.{0,20}(?:epoch|step|batch|data)))|(?P<is_vague>^(?i:(?:all )?done[.!]*)$|^Training time:? \d)"
        r"|`Trainer\.fit` stopped: `max_\w+=\d+` reached|['\"]train_runtime['\"]:|# Collective test concluded|# Avg bus bandwidth|Total training time:? \d|^Successfully completed\.|(?P<is_vague__3>\b(?i:(?:good)?bye|exiting (?:normally|cleanly))[.!]*$)",
        {"[rank 2] training finished": {}, "Training finished in 29.75 seconds.": {}, "`Trainer.fit` stopped: `max_epochs=2` reached.": {}, "Done!": {}, "Reached the last step. Goodbye.": {"is_vague": True}},
        near_misses=["Finished training epoch 3", "Saving tokenizer... Done.", "Job finished with errors"],
        is_hint=True,
    ),
    Pattern(
        partial(Mark, kind="phase"),
        ["Saving ", "saving ", "Writing ", "Uploading ", "Evaluating"],
        r"\b(?:[Ss]aving|Writing|Uploading|Evaluating)\b(?!.*(?i:done|took|finished|complete))",
        {"Saving the final model": {}, "[rank 0] saving checkpoint": {}, "Writing /ckpt/final.pt": {}, "Uploading to the hub": {}, "Evaluating": {}},
        near_misses=["Saving tokenizer... Done."],
        is_hint=True,
    ),
    Pattern(
        _not_finite,
        [RegexAnchor(r"(?i)[=: (]nan\b"), "minimum - cannot decrease", "non-finite", "loss is inf"],
        r"(?P<fatal>(?:Error|Exception): .{0,200}?(?:(?i:\bloss\b.{0,40}\b(?:nan|inf)\b|\bnan\b.{0,40}\b(?:loss|grad))|found NaN|returned nan values|norm .{0,80}non-finite|loss scale already at minimum)|(?i:loss is (?:nan|inf),? stopping))"
        r"|(?i:loss['\"]?(?: is| ?[:=])? ?(?:tensor\()?-?nan\b)",
        {"step 40 loss=nan lr=1e-4": {}, "RuntimeError: Rank 3, node n1: Unexpected result nan (message='found NaN in local forward loss calculation')": {}},
        near_misses=["lm loss: 9.44E+00 | number of nan iterations:   0 |"],
        is_hint=True,
    ),
    Pattern(
        partial(Setting, tag="version", name="PyTorch"),
        [RegexAnchor(r"(?i)torch(?:[ _]version)?(?:==|: |=| )[12]\.\d")],
        r"\b(?i:(?:py)?torch(?:[ _]version)?)(?:==|: |=)(?P<value>[12]\.\d+(?:\.\d+)?)",
        {"PyTorch version: 2.7.0+cu126": {"value": "2.7.0"}, "load_entry_point('torch==2.0.1', 'console_scripts', 'torchrun')": {"value": "2.0.1"}},
    ),
]  # fmt: skip
