"""One node diagnoses the whole folder, and the others repeat its verdict."""

import json
from typing import TypedDict

from app.live import programs
from app.live.folder import NodeFolder
from app.live.messages import say
from app.live.wrapper.heartbeat import Beat, Nodes

# A node whose part of the job has failed must not keep its scheduler waiting for the parts that hang.
_PEER_SECONDS = 10
_ENDING_SECONDS = 90
DIAGNOSIS_SECONDS = 20 * 60
_LONGEST_VERDICT = 400


class Labels(TypedDict):
    name: str | None
    tags: list[str]
    ci_url: str | None


def report(
    nodes: Nodes, folder: NodeFolder, overflow: NodeFolder | None, labels: Labels, exit_code: int | None, is_quiet: bool
) -> None:
    """A quiet report only brings the link up to date."""
    nodes.survey()
    before = {name: peer.beat.reports for name, peer in nodes.peers.items()}

    def new_verdict() -> str | None:
        fresh = (peer.beat.verdict for name, peer in nodes.peers.items() if peer.beat.reports > before.get(name, 0))
        return next(filter(None, fresh), None)

    def is_settled(peers: dict[str, Beat]) -> bool:
        return bool(new_verdict()) or all(peer.reporting for peer in peers.values())

    def is_our_turn(peers: dict[str, Beat]) -> bool:
        return not any(peer.reporting and name < folder.name for name, peer in peers.items())

    nodes.mine.reporting = True
    nodes.wait_until(is_settled, _ENDING_SECONDS if nodes.mine.ending else _PEER_SECONDS)
    # The others stay until the verdict is out, since srun may end every task as soon as one exits with an error.
    nodes.wait_until(lambda peers: bool(new_verdict()) or is_our_turn(peers), DIAGNOSIS_SECONDS)
    mine = nodes.mine
    mine.upload = mine.upload or next((peer.beat.upload for peer in nodes.peers.values() if peer.beat.upload), "")
    if verdict := new_verdict():
        say(verdict)
    else:
        folders = [*nodes.folders(), *filter(None, [overflow])]
        files = [str(file).removeprefix(f"{folder.root}/") for each in folders for file in each.evidence()]
        request = {"root": str(folder.root), "files": files, "exit_code": exit_code, "labels": labels}
        mine.verdict, upload = _diagnose(request | {"upload": mine.upload, "is_quiet": is_quiet})
        mine.upload = upload or mine.upload
        nodes.mine.reports += 1
    nodes.mine.reporting = False
    nodes.publish()
    if not is_quiet:
        say(f"the evidence is in {folder.root}")


def _diagnose(request: dict[str, object]) -> tuple[str, str]:
    """The verdict in one line, and what is needed to bring its upload up to date."""
    program = programs.start_module("app.live.verdict")
    answer, _ = program.communicate(json.dumps(request).encode())
    if program.returncode < 0:
        say(f"no diagnosis: the analysis was ended by signal {-program.returncode}")
    verdict, _, upload = answer.decode(errors="replace").partition("\n")
    return verdict[:_LONGEST_VERDICT], upload.strip()
