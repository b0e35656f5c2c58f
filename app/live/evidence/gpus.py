"""Whether each GPU is busy. One in a collective spins at 100%, so an idle one marks a rank that is elsewhere."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from app.live import programs
from app.live.messages import PREFIX
from app.live.programs import Unavailable
from app.live.ranks import Worker


def save_gpu_load(ranks: Sequence[Worker], folder: Path) -> None:
    if not programs.find("nvidia-smi"):
        return
    gpus, users = _rows("--query-gpu=index,pci.bus_id,utilization.gpu"), []
    with suppress(Unavailable):
        users = _rows("--query-compute-apps=pid,gpu_bus_id")
    # In a container these are the host's pids, and match none. A rank may also have a context on GPU 0.
    owners = {
        max(buses): rank.rank
        for rank in ranks
        if rank.rank is not None and (buses := [row[-1] for row in users if row[0] == str(rank.process.pid)])
    }
    lines = (
        f"{PREFIX}GPU {index}{f', of rank {owners[bus]},' if bus in owners else ''} is {load}% busy\n"
        for index, bus, load in (row for row in gpus if len(row) == 3 and row[2].isdecimal())
    )
    (folder / "gpus.txt").write_text("".join(lines))


def _rows(query: str) -> list[list[str]]:
    table = programs.output_of("nvidia-smi", query, "--format=csv,noheader,nounits", seconds=10)
    return [row.split(", ") for row in table.decode(errors="replace").splitlines()]
