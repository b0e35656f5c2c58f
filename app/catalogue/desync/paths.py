"""Signs of where ranks took different paths through the code."""

import re

from app.catalogue.advice import fix, learn, workaround
from app.catalogue.clues import Clues
from app.catalogue.entry import cite_any
from app.catalogue.signs import Match, Sign, provided
from app.catalogue.stalls import cite_waits
from parsers.frames import BACKWARD

_SHARDED = ("ZeRO-3", "FSDP")
_SKIPPED = r"(?i:skip|dropp(?:ed|ing)|discard)"
_NOT_THE_SCALER = r"^(?!.*(?i:overflow|loss.?scal|grad.?scaler))"
_AGREE = "flag = torch.tensor([int({0})], device=device); dist.all_reduce(flag, op=dist.ReduceOp.MAX)"
_ON_EVERY_RANK = "on every rank, outside any `if` on the rank"

SAME_BATCHES = fix(
    "Give every rank the same number of batches: run a fixed number of steps, or wrap the loop in `Join`.",
    "with Join([model]): …",
)
_FIXED_STEPS = (
    "Give every rank the same number of batches: end on a fixed number of steps that every rank's data covers"
)
SAME_BATCHES_BY_FRAMEWORK = {
    "Lightning": fix(f"{_FIXED_STEPS}.", "Trainer(limit_train_batches=N)"),
    "Trainer": fix(f"{_FIXED_STEPS}.", "TrainingArguments(max_steps=N)"),
    "DeepSpeed": fix(f"{_FIXED_STEPS}."),
    "FSDP": fix(f"{_FIXED_STEPS}."),
    "Megatron": fix(f"{_FIXED_STEPS}.", "--train-iters N"),
    "Accelerate": fix(
        "Give every rank the same number of batches, by having one process deal them out.",
        "DataLoaderConfiguration(dispatch_batches=True)",
    ),
}


def _is_in_a_step(clues: Clues) -> bool:
    wait = clues.wait
    reduces = wait is not None and wait.operation in (BACKWARD, "all_reduce", "reduce_scatter_tensor")
    return clues.phase == "training" or (reduces and not _is_at_a_barrier(clues) and not clues.trail.frames)


def _is_at_a_barrier(clues: Clues) -> bool:
    return bool(clues.wait and clues.wait.is_barrier)


def _all_are_at_a_barrier(others: list[Clues]) -> bool:
    return bool(others) and all(map(_is_at_a_barrier, others)) and bool(others[0].run.work.rounds)


def _misses_a_step(clues: Clues) -> bool:
    return _is_at_a_barrier(clues) and bool(clues.run.work.rounds) and any(map(_is_in_a_step, clues.others))


def _had_fewer_batches(clues: Clues) -> Match | None:
    last = clues.last_line if clues.trail.is_alone else None
    says_so = last is not None and re.search(r"(?i)\d (?:batches|steps)|epoch|\bpass\b", last.body)
    is_so = _misses_a_step(clues) and (says_so or clues.uses("a stream"))
    return Match(cite_any(last)) if is_so else None


def _is_apart(clues: Clues) -> bool:
    return clues.is_alone and clues.trail.is_waiting


def _broadcasts_buffers(clues: Clues) -> bool:
    """DDP's forward pass begins with that, and it is all that a watchdog's line shows of it."""
    frames, wait = clues.trail.frames, clues.wait
    through_ddp = any("nn/parallel/distributed" in frame.file for frame in frames)
    is_sharded = clues.uses("DeepSpeed", "FSDP", "Megatron")
    return _is_apart(clues) and (
        through_ddp or bool(wait and wait.operation == "broadcast" and not (frames or is_sharded))
    )


def _gather_other_parameters(clues: Clues) -> bool:
    divergence = clues.case.cause.node.divergence
    waits = [variant[0].wait for variant in divergence.variants] if divergence else []
    is_sharding = all("all_gather" in w.operation or "reduce_scatter" in w.operation for w in waits)
    in_hooks = all(any("zero/" in f.file or "fsdp/" in f.file for f in wait.frames) for wait in waits)
    return len(waits) > 1 and (is_sharding or in_hooks)


def _all_call(operation: str, clues: Clues) -> bool:
    waits = [each.wait for each in (clues, *clues.others)]
    return all(wait and wait.operation == operation for wait in waits) and len(clues.case.analysis.waiters) > 1


def _second_thread(clues: Clues) -> Match | None:
    divergence = clues.case.cause.node.divergence
    is_so = divergence is not None and divergence.basis == "threads"
    return (
        Match([cite_waits(divergence.variants[1], "had a second thread in a collective")])
        if divergence and is_so
        else None
    )


_SAVES_ALONE = Sign(
    shows="One rank saves, and the save needs all of them",
    during=["saving"],
    when=_is_apart,
    why="{Who} alone went into a save{after}, and that save makes collective calls",
    fix=fix(f"Call the save {_ON_EVERY_RANK}, and keep only the write to disk for rank 0."),
    fixes={
        "Lightning": fix(f"Call `trainer.save_checkpoint` {_ON_EVERY_RANK}. Lightning itself writes only on rank 0."),
        "Trainer": fix(f"Call `trainer.save_model` or `push_to_hub` {_ON_EVERY_RANK}. Only rank 0 then writes."),
        "Accelerate": fix(f"Call `accelerator.save_state` or `get_state_dict` {_ON_EVERY_RANK}."),
        "DeepSpeed": fix(f"Call the engine's `save_checkpoint` or `save_16bit_model` {_ON_EVERY_RANK}."),
        "FSDP": fix(f"Call `state_dict()` {_ON_EVERY_RANK}, since it gathers the shards, and save on rank 0."),
    },
    action="fix-code",
)
_EVALUATES_ALONE = Sign(
    shows="One rank evaluates, and the evaluation needs all of them",
    during=["evaluating", "generating"],
    when=_is_apart,
    why="{Who} alone went into an evaluation{after}, and that makes collective calls",
    fix=fix(f"Run the evaluation {_ON_EVERY_RANK}. More barriers do not help."),
    fixes={
        "Trainer": fix(f"Call `trainer.evaluate()` {_ON_EVERY_RANK}: it gathers from all of them."),
        "Lightning": fix(f"Call `trainer.validate` or `trainer.test` {_ON_EVERY_RANK}."),
        "Accelerate": fix(f"Run the evaluation and its `gather_for_metrics` {_ON_EVERY_RANK}."),
        "ZeRO-3": fix(f"Run the evaluation {_ON_EVERY_RANK}: each forward pass gathers the parameters."),
        "FSDP": fix(f"Run the evaluation {_ON_EVERY_RANK}: each forward pass gathers the parameters."),
    },
    action="fix-code",
)
_EVALUATES_THROUGH_DDP = Sign(
    shows="One rank evaluates through the DDP wrapper",
    during=["evaluating", "generating"],
    when=_broadcasts_buffers,
    why="{Who} alone went into validation{after}, through the DDP wrapper, whose forward pass broadcasts buffers",
    fix=fix("Validate through `model.module` instead of the DDP wrapper{at}. More barriers do not help."),
    fixes={
        "Lightning": _EVALUATES_ALONE.fixes["Lightning"],
        "Trainer": _EVALUATES_ALONE.fixes["Trainer"],
        "Accelerate": fix("Validate on the unwrapped model{at}.", "accelerator.unwrap_model(model)(batch)"),
    },
    then=[fix("Or validate on every rank, each on its own share of the data.")],
    action="fix-code",
)
_GENERATES_ON = Sign(
    shows="Some ranks still generate under ZeRO-3 or FSDP, and others are done",
    during=["generating"],
    uses=_SHARDED,
    when=lambda clues: _is_apart(clues) and any(other.trail.frames for other in clues.others),
    why="{Who} {was} still gathering parameters for the next token when the rest had left `generate`",
    fix=fix("Keep every rank stepping until all have finished generating.", "model.generate(…, synced_gpus=True)"),
)

# Each holds for whichever side it shows on.
_CALLS_ALONE = [
    Sign(
        shows="A collective beneath `rank_zero_only`",
        frame=r"rank_zero\.py:.*wrapped_fn",
        when=lambda clues: clues.trail.is_waiting,
        why="{Who} made a collective call{at}, inside a `rank_zero_only` function that no other rank runs",
        fix=fix("Take `@rank_zero_only` off that function, or move its collective out to where every rank calls it."),
    ),
    Sign(
        shows="Lightning reduces a metric that only some ranks logged",
        frame=r":_sync_ddp(?:_if_available)?\n(?:.*\n)*.*logger_connector/result\.py",
        when=lambda clues: not any("_sync_ddp" in f.function for other in clues.others for f in other.trail.frames),
        why="{Who} alone {was} reducing a metric that it logged with `sync_dist=True` and its peers did not",
        fix=fix("Call that `self.log` on every rank, with a neutral value where a rank has none."),
        then=[
            workaround(
                "Or log it with `rank_zero_only=True` and no `sync_dist`, unless a checkpoint or early stopping "
                "monitors it: that hangs too."
            )
        ],
    ),
]

LONE_CALLS = [*_CALLS_ALONE, _SAVES_ALONE, _EVALUATES_THROUGH_DDP, _EVALUATES_ALONE]
# Where one rank alone reports a wait, and the rest have gone on.
LONE_WAITER = provided(lambda clues: len(clues.case.analysis.waiters) == 1, LONE_CALLS, of="peer")

DECISIONS = [
    Sign(
        shows="One rank skipped a batch that ran out of memory",
        earlier=rf"^(?=.*{_SKIPPED}).*?(?i:out.of.memory|\boom\b)",
        phase="training",
        why="{Who} caught an out-of-memory error and skipped that batch alone, "
        "which left it one backward pass behind its peers",
        fix=fix(
            "When a batch runs out of memory, have every rank skip it together: all-reduce that decision.",
            _AGREE.format("ran_out"),
        ),
        then=[fix("Lower the largest batch too, so that it fits.")],
    ),
    Sign(
        shows="One rank skipped a batch whose loss was NaN",
        earlier=rf"{_NOT_THE_SCALER}(?=.*{_SKIPPED}).*?(?i:\b(?:nan|inf)\b|non-?finite|not finite)",
        phase="training",
        why="{Who} skipped a batch alone when its loss was NaN, which left it one backward pass behind its peers",
        fix=fix(
            "When the loss is NaN on any rank, have every rank skip that batch together: all-reduce the decision.",
            _AGREE.format("not loss.isfinite()"),
        ),
    ),
    Sign(
        shows="One rank skipped a batch for another reason",
        earlier=rf"{_NOT_THE_SCALER}(?=.*(?i:batch|step|iter)).*?{_SKIPPED}(?!\w* (?:sav|checkpoint|eval|val|log))",
        phase="training",
        why="{Who} skipped a batch alone, which left it one backward pass behind its peers",
        fix=fix("Have every rank skip such a batch together: all-reduce the decision.", _AGREE.format("skip")),
    ),
    Sign(
        shows="One rank stopped early",
        earlier=r"(?i)early.?stop(?!\w*\W+counter)|stop\w* early"
        r"|patience.{0,8}(?:exhausted|reached|exceeded|used up|ran out)|(?:target|converged|budget).{0,60}stop",
        when=lambda clues: not _is_in_a_step(clues),
        why="{Who} decided alone to stop early{after}, and the others trained on",
        fix=fix("Make the decision to stop on every rank together, by all-reducing it.", _AGREE.format("stop")),
        fixes={
            "Accelerate": fix(
                "Make the decision to stop on every rank together.",
                "if stop: accelerator.set_trigger()\nif accelerator.check_trigger(): break",
            ),
            "Lightning": fix(
                "Make the decision to stop on every rank together.",
                "trainer.should_stop = trainer.strategy.reduce_boolean_decision(stop, all=False)",
            ),
        },
    ),
    Sign(
        shows="One rank's data ran out",
        earlier=r"(?i)exhausted|(?:ran|run) out of (?:data|batches|samples|shards)"
        r"|end of (?:the )?(?:data|stream|shard)|no more (?:data|batches|samples|shards)"
        r"|(?:stream|data|shards?|iterator) (?:has |is )?(?:ended|empty|drained)",
        when=lambda clues: not _is_in_a_step(clues),
        phase="epoch-end",
        why="{Who} ran out of data and left the loop while the others still had batches",
        fix=SAME_BATCHES,
        fixes=SAME_BATCHES_BY_FRAMEWORK,
    ),
]
_UNEVEN_STEPS = [
    Sign(
        shows="One rank's data ends first",
        when=_had_fewer_batches,
        phase="epoch-end",
        why="{Who} had left the loop for a barrier{after} while the others still had batches",
        fix=SAME_BATCHES,
        fixes=SAME_BATCHES_BY_FRAMEWORK,
    ),
    Sign(
        shows="One rank is in a step, and all the rest are at a barrier",
        when=lambda clues: len(clues.case.own) == 1 and _is_in_a_step(clues) and _all_are_at_a_barrier(clues.others),
        phase="training",
        why="{Who} ran one more step{after} when the others had gone on to a barrier, so it probably had more batches",
        fix=SAME_BATCHES,
        fixes=SAME_BATCHES_BY_FRAMEWORK,
    ),
    Sign(
        shows="One rank is at a barrier, and the rest are in a step",
        when=_misses_a_step,
        why="{Who} went to a barrier{after} while the others ran another step",
        fix=learn(
            "Look at the barrier{at}. If it follows the loop, give every rank the same number of batches, or use "
            "`Join`; "
            "if it is in a branch, have every rank take that branch together."
        ),
        then=[fix("If a rank can skip a batch, have all ranks skip it together.")],
    ),
]

MISMATCHES = [
    Sign(
        shows="Two threads of one process are in collectives",
        when=_second_thread,
        why="Two threads of each process make collective calls, so their order differs from rank to rank",
        fix=fix(
            "Give the background thread a process group of its own.",
            'group = dist.new_group(backend="gloo"); dcp.async_save(…, process_group=group)',
        ),
    ),
    *_CALLS_ALONE,
    _GENERATES_ON,
    *provided(bool, [_GENERATES_ON], of="peer"),
    *DECISIONS[:3],
    _SAVES_ALONE,
    _EVALUATES_THROUGH_DDP,
    _EVALUATES_ALONE,
    *DECISIONS[3:],
    Sign(
        shows="Different all-gathers under ZeRO-3, in a mixture of experts",
        given=r"(?i)mixtral|\bexperts?\b|(?<![a-z])moe|moe(?![a-z])",
        uses=["ZeRO-3"],
        when=_gather_other_parameters,
        phase="training",
        why="{Who} gathered other parameters than its peers{after}: under ZeRO-3, an expert that gets no token is "
        "skipped",
        fix=fix(
            "Make the sparse block a ZeRO-3 leaf module, so that every rank gathers all of its experts.",
            "deepspeed.utils.set_z3_leaf_modules(model, [SparseMoeBlock])",
        ),
    ),
    Sign(
        shows="Different all-gathers under ZeRO-3 or FSDP",
        uses=_SHARDED,
        when=_gather_other_parameters,
        phase="training",
        why="{Who} gathered other parameters than its peers{after}, so its batch took another branch through the model",
        fix=fix(
            "Run every module on every rank in every step: feed a branch that the batch does not need a dummy input, "
            "and multiply its output by zero."
        ),
    ),
    *(
        Sign(
            shows=f"Every rank is in a blocking `{call}`",
            when=lambda clues, call=call: _all_call(call, clues),  # type: ignore[misc]
            why=f"Every rank is in a blocking `{call}`, so none gets as far as the matching `{other}`",
            fix=fix(
                "Post each pair of sends and receives together, so that neither side has to go first.",
                "dist.batch_isend_irecv([dist.P2POp(dist.isend, out, peer), dist.P2POp(dist.irecv, into, peer)])",
            ),
        )
        for call, other in (("send", "recv"), ("recv", "send"))
    ),
    *_UNEVEN_STEPS,
]
