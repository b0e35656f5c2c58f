"""Gives each twin a process, which shares its model's lines and facts."""

from collections.abc import Sequence

from app.job.identity.resolver import Resolver
from app.job.places import place_of_task
from app.job.process import Process, short_host
from parsers.lines import Twin


def add_twins(resolver: Resolver, twins: Sequence[Twin]) -> dict[Process, Twin]:
    """Before any exit is linked, since a scheduler or a kernel may name them. Their labels have to be ranks."""
    table, added = resolver.table, {}
    for twin in twins if resolver.streams.tasks_are_ranks else ():
        place = place_of_task(twin.task)
        process = table.with_rank(twin.task, place)
        if twin.host and twin.pid is not None:
            table.add_pid(process, twin.pid, place, short_host(twin.host))
        if twin.host and twin.address:
            resolver.hosts_by_address[twin.address] = twin.host
        added[process] = twin
    return added


def share_with_twins(resolver: Resolver, twins: dict[Process, Twin]) -> None:
    """One that turns out to have lines of its own, elsewhere, is left without a model."""
    models = {task: resolver.table.with_rank(task) for task in {twin.model for twin in twins.values()}}
    for process, twin in twins.items():
        model = models[twin.model]
        if model.lines and not process.lines:
            process.twin, process.model = twin, model
            process.lines, process.rounds, process.facts = model.lines, model.rounds, model.facts
            process.gpu, process.bus_id = model.gpu, model.bus_id
            if model.exit and model.exit.by == "worker" and not (process.exit and process.exit.signal):
                process.exit = model.exit
            model.twins.append(process)
