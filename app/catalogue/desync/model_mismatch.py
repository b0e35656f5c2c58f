from app.analysis import Analysis
from app.analysis.model import Cause
from app.catalogue.advice import fix, learn
from app.catalogue.entry import Comparison, Variant, Wording, cite, entry
from app.catalogue.phrases import Who, who
from parsers.facts import Wait


@entry("model-mismatch", "Ranks built different models", "desync", "fix-code")
def model_mismatch(cause: Cause, analysis: Analysis) -> Wording:
    """DDP found different parameters on different ranks.

    A peer with "inconsistent 0 params" is not such a case: that number is the unfilled output of a gather that failed.
    """
    divergence = cause.node.divergence
    reports, odd = divergence.variants if divergence else [], cause.culprits
    first = next(fact for fact in cause.node.facts if isinstance(fact, Wait) and fact.tag == "model-mismatch")
    variants = [
        Variant(alike[0].wait.size, [w.process for w in alike], alike[0].process in odd) for alike in reports[:8]
    ]
    stray = next((variant for variant in variants if variant.odd), None)
    if first.others_agree:
        summary = (
            f"Parameter {first.details['index']} has {first.size} on {who(cause.node.processes)}, and not on rank 0"
        )
    elif stray:
        summary = f"{Who(odd)} had {stray.label} where the others had {variants[0].label.partition(' ')[0]}"
    else:
        summary = (
            f"{Who(odd)} had another number of parameters than the others"
            if odd
            else "Ranks had different numbers of parameters"
        )
    return Wording(
        summary=summary,
        detail="DDP compares the ranks' models when it wraps them, and they must be identical.",
        evidence=[cite(cause.node.facts)],
        advice=[
            fix(
                "Build the same model on every rank. Look for sizes taken from a rank's own data (classes, "
                "vocabulary), and layers added or frozen under `if rank`."
            ),
            learn(
                "Print the shapes on each rank just before wrapping.",
                "print(rank, [(n, p.shape) for n, p in model.named_parameters()])",
            ),
        ],
        comparison=Comparison("models", "Who built what", variants) if len(variants) > 1 else None,
    )
