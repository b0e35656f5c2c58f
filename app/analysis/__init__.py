"""From a run to its causes: a state for each process, one causal graph, and its roots. It reads no line's text."""

from app.analysis.graph import Graph
from app.analysis.model import Cause, ProcessState
from app.analysis.roots import find_roots
from app.analysis.states import States
from app.job.run import Run


class Analysis:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.states = States(run)
        self.graph = Graph(run, self.states)
        self.causes = find_roots(run, self.states, self.graph)
        self.waiters: list[ProcessState] = [state for state in self.states.of.values() if state.state == "waiting"]

    @property
    def verdict(self) -> Cause:
        return self.causes[0]
