"""Experiment trackers, where they wait for their server or for a key."""

from functools import partial

from parsers.facts import Mark
from parsers.pattern import Pattern

PATTERNS = [
    Pattern(
        partial(Mark, kind="phase", tag="tracker"),
        ["entering retry loop", "Network error resolved", "wandb: Enter your choice", "wandb: Paste an API key", "Waiting for W&B process", "Waiting for wandb.init"],
        r"wandb: .{0,40}?(?P<highlight>Network error.{0,80}entering retry loop|Network error resolved|Enter your choice|Paste an API key|Waiting for (?:W&B process to finish|wandb\.init))",
        {"wandb: Network error (ConnectTimeout), entering retry loop.": {}, "wandb: Network error resolved after 0:00:08.1, resuming normal operation.": {}, "wandb: Enter your choice:": {}, "wandb: Paste an API key from your profile": {}, "wandb: Waiting for W&B process to finish... (success).": {}, "wandb: - Waiting for wandb.init()...": {}},
    ),
]  # fmt: skip
