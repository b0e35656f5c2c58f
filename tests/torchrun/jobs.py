"""Launches `train.py` with the real torchrun, over Gloo on the loopback interface."""

import socket
from pathlib import Path

from tests.live.shell import Shell

SCRIPT = Path(__file__).with_name("train.py")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Cluster(Shell):
    def __init__(self, home, python):
        super().__init__(home)
        self.python = python
        self.port = free_port()
        self.logs = home / "logs"
        self.logs.mkdir()
        self.environment |= {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1", "TMPDIR": str(home)}

    def torchrun(self, launch, script, file=SCRIPT):
        rendezvous = ["--master-addr=127.0.0.1", f"--master-port={self.port}"]
        return [self.python, "-m", "torch.distributed.run", *rendezvous, *launch.split(), file, *script.split()]

    def train(self, launch, script="", nodes=1, env=None):
        """Leaves a log per node in `logs`, and returns the highest exit code."""
        agents = []
        for node in range(nodes):
            with (self.logs / f"node{node}.log").open("wb") as log:
                command = self.torchrun(f"--nnodes={nodes} --node-rank={node} {launch}", script)
                agents.append(self.start(*command, env=env, stdout=log, stderr=log))
        return max(self.finish(agent).returncode for agent in agents)
