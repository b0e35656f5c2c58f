"""Tells the channels of RANKLANE_NOTIFY of each failed job."""

import logging
import queue
import re
import threading
from typing import TYPE_CHECKING

from app.render.notice import Notice, notice_of
from app.service.library import Library
from app.service.logbook import log
from app.storage import notices, repeats
from app.storage.store import Store
from parsers.sources import InputError

if TYPE_CHECKING:
    from apprise import Apprise

_SECONDS_BETWEEN_LOOKS = 0.5
_MOST_WAITING = 1000


def channels_of(urls: str) -> list["Apprise"]:
    """An address holds its channel's token, so no message repeats it."""
    try:
        from apprise import Apprise
    except ModuleNotFoundError as error:
        raise InputError("RANKLANE_NOTIFY needs ranklane[notify] installed") from error
    logging.getLogger("apprise").setLevel(logging.CRITICAL)
    channels = []
    for number, url in enumerate(re.split(r"[\s,]+(?=[\w+-]+://)", urls.strip(" ,\n")), 1):
        channels.append(Apprise())
        if not channels[-1].add(url):
            raise InputError(f"RANKLANE_NOTIFY: address {number} is not one that Apprise knows")
    return channels


class Notifier:
    def __init__(self, store: Store, library: Library, channels: list["Apprise"], is_public: bool) -> None:
        self._store, self._library, self._is_public = store, library, is_public
        # Each has its own thread, so one that is down holds up no other.
        self._outboxes = [queue.Queue[Notice](_MOST_WAITING) for _ in channels]
        for number, (channel, outbox) in enumerate(zip(channels, self._outboxes, strict=True), 1):
            threading.Thread(target=_deliver, args=(channel, outbox, number), daemon=True).start()

    def run(self, closing: threading.Event) -> None:
        while not closing.wait(_SECONDS_BETWEEN_LOOKS):
            try:
                self._announce_what_is_due()
            except Exception as error:
                log("notices could not be made", error=error)

    def _announce_what_is_due(self) -> None:
        while due := notices.take_next(self._store):
            diagnosis, link = due
            if report := self._library.report(diagnosis):
                seen = None if self._is_public else repeats.seen_before(self._store, diagnosis.number, False)
                notice = notice_of(report, diagnosis.name, seen, link)
                for outbox in (outbox for outbox in self._outboxes if not outbox.full()):
                    outbox.put(notice)


def _deliver(channel: "Apprise", outbox: queue.Queue[Notice], number: int) -> None:
    """A send that timed out may have arrived, so none is repeated."""
    while notice := outbox.get():
        if not channel.notify(notice.body, notice.title, notify_type="failure", body_format="text"):
            log("a notice was not delivered", channel=number)
