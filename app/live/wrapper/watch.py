"""Watches a job for stalls and failure, and acts together with the other nodes."""

import os
import re
import signal
import threading
import time
from contextlib import suppress
from dataclasses import dataclass

from app.live import processes
from app.live.evidence import look_twice, take_remains
from app.live.evidence.effort import Traffic
from app.live.evidence.stacks import stack_file
from app.live.folder import NodeFolder
from app.live.log_files import copy_logs
from app.live.messages import reason, say
from app.live.spy import is_denied
from app.live.wrapper.ending import abort_for_stack, end
from app.live.wrapper.heartbeat import Nodes
from app.live.wrapper.job import Job
from app.live.wrapper.learning import keep_learning
from app.live.wrapper.relay import Relay
from app.live.wrapper.reporting import Labels, report
from app.live.wrapper.roll import Roll
from app.live.wrapper.sentry import Sentry
from app.live.wrapper.signals import shell_code
from app.live.wrapper.tails import Tails
from app.live.wrapper.transcript import Transcript

STALLED = 124
_COLLECTING_SECONDS = 120
_FREEZING_SECONDS = 10
_FLUSH_SECONDS = 4
_LOOKING_SECONDS = (2, 20)
# A stall often ends in a minute of timeouts and tracebacks. A job that goes on working for longer has recovered.
_RECOVERED_SECONDS = 120
# A rank may be busy for ever while its peers wait. It is not killed, but after this many looks it is reported.
_BUSY_LOOKS = 3


@dataclass(frozen=True)
class Policy:
    stall_after: float
    kill: bool
    progress: re.Pattern[bytes] | None
    labels: Labels


class Watch:
    def __init__(self, job: Job, relay: Relay, transcript: Transcript, folder: NodeFolder, policy: Policy) -> None:
        self._job, self._relay, self._transcript, self._folder, self._policy = job, relay, transcript, folder, policy
        identity = "/".join(os.environ.get(name, "") for name in ("SLURM_JOB_ID", "SLURM_RESTART_COUNT"))
        self._tails = Tails(relay.hear_from_a_file)
        self._roll = Roll(job, transcript, self._tails)
        self._nodes = Nodes(folder, identity, relay)
        self._tick = min(max(policy.stall_after / 10, 0.05), 2)
        self._awake_since = self._last_look = time.monotonic()
        self._stalled_at: float | None = None  # When the snapshot in the folder was taken, if nothing has moved since.
        self._resumed_at: float | None = None
        self._standstill = (0.0, 0.0)  # The last work before a stall, and the first after it.
        self._busy_looks = 0
        self._is_spared = False
        self._status = 0
        self._ended = threading.Event()
        self._deciding = threading.Lock()
        self.is_ending_job = False
        self._sentry = Sentry(job, self._roll, self._tails, relay.alarm, folder, self._on_timeout)
        self.thread = threading.Thread(target=self._run, daemon=True)
        self.thread.start()
        threading.Thread(target=keep_learning, args=[relay.pulse, policy.stall_after], daemon=True).start()

    @property
    def has_a_link(self) -> bool:
        return bool(self._nodes.mine.upload)

    def job_ended(self, status: int) -> None:
        with self._deciding:
            self._status = status
            if not (status or self.is_ending_job) and self._standstill[0]:
                self._note_recovery()
            if not self.is_ending_job:
                self._transcript.note(f"the job exited with code {shell_code(status)}")
            self._ended.set()

    def close(self) -> None:
        self.thread.join(1)  # A very short job may be over before we have joined the others.
        self._transcript.flush(_FLUSH_SECONDS)
        if not (self._status or self.is_ending_job):
            self._set_snapshot_aside()
        self._nodes.leave()

    def _run(self) -> None:
        try:
            self._nodes.join(self._tick)
            if is_denied():
                fallback = (
                    "only --kill can get them"
                    if not self._policy.kill
                    else "only true silence or --progress is a reason to kill"
                )
                say(f"py-spy may not read stacks here (it needs CAP_SYS_PTRACE or ptrace_scope=0), so {fallback}")
            while not self.is_ending_job and not self._ended.wait(self._tick):
                self._look()
            with self._sentry.collecting:
                self._report_the_end()
        except Exception as error:
            say(f"no longer watching the job: {reason(error)}")

    def _report_the_end(self) -> None:
        if self.is_ending_job:
            self._ended.wait(_FLUSH_SECONDS)
            self._report(STALLED)
        elif self._status:
            take_remains(list(self._roll.known.values()), self._folder.path)
            self._report(shell_code(self._status))
        elif self.has_a_link:
            self._set_snapshot_aside()
            self._report(0)

    def _look(self) -> None:
        self._roll.call_if_due()
        self._nodes.mine.has_rank_zero = self._roll.has_rank_zero
        may_be_stalled = time.monotonic() - self._relay.pulse.last_but_for_ticks >= self._policy.stall_after / 2
        if self._stalled_at or self._resumed_at or may_be_stalled:
            self._nodes.survey()
        # If we were suspended, or the shared disk hung, the other nodes have had no chance to speak either.
        if time.monotonic() - self._last_look > 5 + 3 * self._tick:
            self._awake_since = time.monotonic()
        last_work = self._nodes.last_work
        if self._stalled_at and last_work > self._stalled_at:
            self._standstill = self._standstill[0], last_work
            self._stalled_at, self._resumed_at, self._nodes.mine.collected = None, time.monotonic(), False
        elif self._resumed_at and last_work > self._resumed_at + _RECOVERED_SECONDS and not self._busy_looks:
            self._on_recovery()
        elif not self._stalled_at and self._seconds_since(last_work) >= self._policy.stall_after:
            self._on_stall()
        elif self._stalled_at and self._is_spared and self._is_silent:
            self._stalled_at = None  # Its monitors have stopped too, so it is judged again.
        if self._nodes.last_printed_work > self._last_look:
            self._busy_looks = 0
        self._last_look = time.monotonic()

    def _seconds_since(self, moment: float) -> float:
        return time.monotonic() - max(moment, self._awake_since)

    @property
    def _is_silent(self) -> bool:
        return self._seconds_since(self._nodes.last_output) >= self._policy.stall_after

    def _on_timeout(self) -> bool:
        """Whether a snapshot is due. The tracebacks that follow are output, so it is kept as after a stall."""
        if self._stalled_at or self._resumed_at or self._ended.is_set() or self.is_ending_job:
            return False
        self._resumed_at = time.monotonic()
        return True

    def _on_recovery(self) -> None:
        self._resumed_at = None
        self._set_snapshot_aside()
        if self._standstill[0]:
            self._note_recovery()
            if self.has_a_link:
                self._report(None, is_quiet=True)

    def _note_recovery(self) -> None:
        (halted, resumed), self._standstill = self._standstill, (0, 0)
        self._transcript.note(
            f"the job went on after standing still for {max((resumed or time.monotonic()) - halted, 1):.0f} s"
        )

    def _set_snapshot_aside(self) -> None:
        with suppress(OSError):
            self._folder.set_aside(self._folder.snapshot())

    def _on_stall(self) -> None:
        ranks = self._roll.call()  # It may find a log file that has been growing all along.
        self._tails.read()
        halted, began = self._nodes.last_work, time.monotonic()
        if self._seconds_since(halted) < self._policy.stall_after:
            return None

        def is_called_off() -> bool:
            return self._ended.is_set() or self._nodes.last_work > began

        with self._sentry.collecting:
            self._stalled_at, self._resumed_at = began, None
            least, most = _LOOKING_SECONDS
            seconds = min(max(self._policy.stall_after / 4, least), most)
            job = self._job.processes()
            traffic = Traffic([rank.process for rank in ranks] or job, job, self._relay.pulse.bytes_heard)
            motion, gaps = look_twice(ranks, self._folder.path, seconds, is_called_off)
            self._tails.read()
        if traffic.has_moved(self._relay.pulse.bytes_heard):
            motion.busy = motion.busy or "it is reading or writing"
        if motion.sign and not is_called_off():
            return self._on_motion(
                motion.sign, is_alone=not motion.advancing and any(any(motion.waits_of(r)) for r in ranks)
            )
        self._nodes.mine.collected, self._nodes.mine.is_blind = True, bool(ranks) and not motion.has_seen(ranks)
        self._nodes.mine.has_looked = motion.has_seen(ranks)
        self._nodes.wait_until(
            lambda peers: is_called_off() or all(peer.collected or peer.reporting for peer in peers.values()),
            _COLLECTING_SECONDS,
        )
        # A node that is already ending its part makes the job print again.
        is_begun = self._policy.kill and any(peer.ending for peer in self._nodes.live_peers)
        if is_called_off() and not is_begun:
            self._stalled_at, self._nodes.mine.collected = None, False
            return self._keep_only_a_reported_snapshot()
        self._announce_stall(halted, gaps)
        if motion.has_seen(ranks):
            self._transcript.note(f"no stack moved in {seconds:.0f} s of looking")
        return self._end_job() if is_begun else self._decide()

    def _on_motion(self, sign: str, is_alone: bool) -> None:
        """The other nodes hear of it as of any work, and the next look comes after as long again."""
        halted = self._nodes.last_printed_work
        self._relay.pulse.note_motion()
        self._nodes.publish()
        self._stalled_at, self._busy_looks = None, self._busy_looks + 1
        if self._busy_looks == 1:
            say(f"the job has shown no progress for {time.monotonic() - halted:.0f} s, but {sign}, so it is left alone")
        if is_alone and self._busy_looks == _BUSY_LOOKS:
            self._announce_stall(halted, [])
            self._report(None)
        self._keep_only_a_reported_snapshot()

    def _keep_only_a_reported_snapshot(self) -> None:
        """That one is what the final diagnosis needs, unless the job recovers."""
        if self._standstill[0]:
            self._resumed_at = time.monotonic()
        else:
            self._set_snapshot_aside()

    def _announce_stall(self, halted: float, gaps: list[str]) -> None:
        self._standstill = halted, 0
        what = "printed nothing" if self._is_silent else "made no progress"
        self._announce(f"the job has {what} for {max(round(self._seconds_since(halted)), 1)} s")
        for gap in gaps:
            say(gap)

    def _decide(self) -> None:
        beats = [self._nodes.mine, *self._nodes.live_peers]
        has_looked = any(beat.has_looked for beat in beats) and not any(beat.is_blind for beat in beats)
        self._is_spared = self._policy.kill and not (has_looked or self._is_silent or self._policy.progress)
        if self._roll.known and not self._nodes.hears_rank_zero:
            self._is_spared = False
            say(f"rank 0 may still be at work: its node does not share {self._folder.root}, so the job is left alone")
        elif self._policy.kill and not self._is_spared:
            self._end_job()
        else:
            if self._is_spared:
                say("the job still prints and has no stacks to read, so it is not ended; --progress says what is work")
            self._report(None)

    def _end_job(self) -> None:
        with self._deciding:
            if self._ended.is_set():
                return
            self.is_ending_job = True
        try:
            self._announce("ending the stalled job")
            unseen = [each for each in self._roll.call() if not stack_file(each, self._folder.path).exists()]
            if unseen := [each for each in unseen if each.settings.get("PYTHONFAULTHANDLER")]:
                processes.send(self._job.processes(), signal.SIGSTOP)
            # No rank may die before those on other nodes stand still.
            self._nodes.mine.ending = True
            self._nodes.wait_until(lambda peers: all(peer.ending for peer in peers.values()), _FREEZING_SECONDS)
            for rank in unseen:
                abort_for_stack(rank, self._relay, self._folder.path)
        except OSError as error:
            say(f"no stacks from faulthandler: {reason(error)}")
        finally:
            end(self._job)

    def _announce(self, message: str) -> None:
        self._transcript.note(message)
        say(message)

    def _report(self, exit_code: int | None, is_quiet: bool = False) -> None:
        self._transcript.flush(_FLUSH_SECONDS)
        copy_logs(self._tails.paths, self._folder)
        report(
            self._nodes,
            self._folder,
            self._transcript.overflow,
            self._policy.labels,
            exit_code,
            is_quiet or exit_code == 0,
        )
