from app.analysis import Analysis
from app.analysis.model import Cause
from app.catalogue.advice import fix, learn, workaround
from app.catalogue.entry import Wording, entry
from app.catalogue.failures import detail_of, own_failure
from app.catalogue.signs import Sign
from app.job.loops import distinct
from app.wording import code, shortened

_FIND_THEM = "DDP(model, find_unused_parameters=True)"
SIGNS = [
    Sign(
        shows="Parameters that earlier steps had used",
        anywhere=r"did not receive grad for rank \d+: (?P<names>.{1,100})",
        when=lambda clues: len(distinct(clues.run.work.own_rounds)) > 2,
        phase="training",
        why="{Who} took a branch{after} that left parameters `{names}` out of the loss, although earlier steps had "
        "used them",
        fix=fix(
            "Keep those parameters in the loss on every step, times zero where the batch does not need them.",
            "loss = loss + 0 * sum(p.sum() for p in head.parameters())",
        ),
        then=[workaround("This tolerates unused parameters, at some cost, though not in every model.", _FIND_THEM)],
    ),
    Sign(
        shows="Lightning's own check",
        line=r"LightningModule has parameters that were not used",
        why="Some of the module's parameters took no part in the loss that `training_step` returned",
        phase="training",
        fix=fix("Freeze the parameters that the loss does not use, with `requires_grad_(False)`."),
        then=[workaround("Or tolerate them, at some cost.", 'Trainer(strategy="ddp_find_unused_parameters_true")')],
    ),
]


@entry(
    "ddp-unused-parameters",
    "DDP did not get every gradient once",
    "desync",
    "fix-code",
    tags=["ddp-repeated-gradient"],
    signs=SIGNS,
)
def ddp_unused_parameters(cause: Cause, analysis: Analysis) -> Wording:
    """DDP's reducer missed a parameter's gradient, or got one twice.

    The rank at fault raises it, one iteration late. If only some ranks do, the others hang in their all-reduce.
    """
    if cause.node.tag == "ddp-repeated-gradient":
        advice = [
            fix(
                "With activation checkpointing, use the non-reentrant kind.",
                "checkpoint(block, x, use_reentrant=False)",
            ),
            fix("Use each parameter only inside `forward`, and run one backward pass for each forward pass."),
            workaround("If the graph is the same on every step, tell DDP so.", "DDP(model, static_graph=True)"),
        ]
        return own_failure(cause, analysis, "gave DDP one parameter's gradient twice", advice)
    names = detail_of(cause, "parameters")
    advice = [
        fix(
            f"Use {f'parameters {code(shortened(names))}' if names else 'every parameter'} in the loss on "
            "every step, or freeze what is unused with `requires_grad_(False)`."
        ),
        workaround(
            "This tolerates unused parameters, at some cost, though not in every model.",
            _FIND_THEM,
        ),
        learn("Have the error give the parameters' names.", "export TORCH_DISTRIBUTED_DEBUG=INFO"),
    ]
    return own_failure(cause, analysis, "left some parameters without a gradient", advice)
