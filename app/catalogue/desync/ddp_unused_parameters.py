from app.analysis import Analysis
from app.analysis.model import Cause
from app.catalogue.advice import fix, learn, workaround
from app.catalogue.entry import Wording, entry
from app.catalogue.failures import detail_of, own_failure
from app.catalogue.phrases import code
from app.wording import shortened


@entry(
    "ddp-unused-parameters", "DDP did not get every gradient once", "desync", "fix-code", tags=["ddp-repeated-gradient"]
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
            "DDP(model, find_unused_parameters=True)",
        ),
        learn("Have the error give the parameters' names.", "export TORCH_DISTRIBUTED_DEBUG=INFO"),
    ]
    return own_failure(cause, analysis, "left some parameters without a gradient", advice)
