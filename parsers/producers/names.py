"""One name for each operation and group, however a producer spells it."""

from parsers.facts import WORLD

_OPERATIONS = {
    "allreduce": "all_reduce",
    "allreducebarrier": "barrier",
    "allgather": "all_gather",
    "allgatherbase": "all_gather_into_tensor",
    "reducescatter": "reduce_scatter",
    "reducescatterbase": "reduce_scatter_tensor",
    "alltoall": "all_to_all",
    "alltoallbase": "all_to_all",
}


def operation_name(printed: str) -> str:
    return _OPERATIONS.get(printed.lower().replace("_", ""), printed.lower().strip("_"))


def group_key(guid: str, description: str | None) -> str:
    return WORLD if description == "default_pg" or (guid == "0" and not description) else guid
