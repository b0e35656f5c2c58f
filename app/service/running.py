"""What runs in the background of `serve` and `worker`: the queue, its workers, the sweep and notices."""

import secrets
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import Protocol

from sqlalchemy.orm import Session

from app.catalogue.site import load_signatures
from app.service.embedded import EmbeddedQueue
from app.service.library import Library
from app.service.logbook import log
from app.service.notifying import Notifier, channels_of
from app.service.opening import prepare, set_room_aside
from app.service.processes import WorkerProcess
from app.service.settings import ServerSettings
from app.storage import diagnoses, uploads
from app.storage.jobs import Job
from app.storage.store import Store
from app.storage.tables import now

_SWEPT_EVERY_SECONDS = 10
_END_OF_TIME = datetime.max.replace(tzinfo=UTC)


class Queue(Protocol):
    def enqueue(self, session: Session, job: Job, delay: timedelta) -> None: ...

    def start(self, workers: Sequence[WorkerProcess]) -> None: ...

    def stop(self) -> None:
        """Takes no more jobs."""

    def join(self) -> None: ...


class Service:
    def __init__(self, settings: ServerSettings) -> None:
        """Raises InputError or StorageError, with a line for the operator, if it cannot work."""
        if settings.signatures:
            load_signatures(settings.signatures)
        self._channels = channels_of(settings.notify.get_secret_value()) if settings.notify else []
        self.settings = settings
        self.store = prepare(settings)
        self.library = Library(self.store)
        self.queue = _queue(self.store)
        self.closing = threading.Event()
        self.printed_token = secrets.token_hex(24) if settings.is_local else None

    @contextmanager
    def running(self) -> Iterator[None]:
        if self.store.database.is_sqlite:
            # No other server can be at work, so whatever is half done was left by a dead one.
            self.sweep(_END_OF_TIME)
            set_room_aside(self.settings)
        workers = [WorkerProcess(self.settings, self.store) for _ in range(self.settings.workers)]
        self.queue.start(workers)
        sweeper = threading.Thread(target=self._keep_sweeping, daemon=True)
        sweeper.start()
        if self._channels:
            notifier = Notifier(self.store, self.library, self._channels, self.settings.public)
            threading.Thread(target=notifier.run, args=(self.closing,), daemon=True).start()
        try:
            yield
        finally:
            self.closing.set()
            self.queue.stop()
            for worker in workers:
                worker.close()
            self.queue.join()
            sweeper.join(_SWEPT_EVERY_SECONDS)
            self.store.database.engine.dispose()

    def sweep(self, until: datetime) -> None:
        try:
            uploads.withdraw_unanswered(self.store, self.queue.enqueue, until)
            uploads.remove_unmasked(self.store)
            self.store.clear_litter(until)
            if expired := diagnoses.remove_expired(self.store):
                log("expired diagnoses removed", count=expired)
        except Exception as error:
            log("the sweep failed", error=error)

    def _keep_sweeping(self) -> None:
        while not self.closing.wait(_SWEPT_EVERY_SECONDS):
            self.sweep(now())


def _queue(store: Store) -> Queue:
    if store.database.is_sqlite:
        return EmbeddedQueue(store)
    from app.service.cluster import ClusterQueue

    return ClusterQueue(store)
