"""The live sensors and their journal. It is handed messages, and returns what to publish."""

import contextlib
import logging
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from softassay.adapters.journal import Event, Journal, Kind, Packed, StoreError, unpack
from softassay.adapters.mqtt import Delivery
from softassay.adapters.payloads import Message
from softassay.adapters.record import Record
from softassay.adapters.refusals import Reason, Refusal
from softassay.adapters.rolling import clamp_arrivals
from softassay.core.clock import FOREVER, NEVER, SECOND, format_time, round_up
from softassay.core.errors import InputError
from softassay.core.events import CLOCK_SKEW
from softassay.core.lab_book import Receipt
from softassay.core.predictions import Prediction
from softassay.service.config import Config
from softassay.service.intake import Feed, Intake
from softassay.service.outputs import Outputs
from softassay.service.post import Post
from softassay.service.resuming import resume
from softassay.service.shelf import Shelf
from softassay.service.steady_clock import SteadyClock

log = logging.getLogger(__name__)

LONGEST_CATCH_UP = 10_000
"""Instants that one jump of a data clock may predict."""
MOST_WAITING = 50_000
"""Readings that wait to be handed to the sensors together."""


class Station:
    """An event is on disk before any sensor sees it."""

    def __init__(self, config: Config, journal: Journal, clock: SteadyClock, *, untrained: bool = False) -> None:
        self.config, self.journal, self.clock, self.shelf = config, journal, clock, Shelf(journal.folder)
        self.intake = Intake(config)
        self.outputs = Outputs(config, config.mqtt.client_id or f"softassay-{journal.identity}")
        self.counts: Counter[str] = Counter()
        """Readings, labs by their result, and missed instants."""
        self.refused: Counter[Reason] = Counter()
        self.busy = False
        """A roll is writing the record's files."""
        self.posts: list[Post] = []
        self.next_instant = FOREVER
        self._live, self._tags, self._untrained = config.clock == "wall", config.tag_names, untrained
        self._waiting: list[Packed] = []
        self._handed_over = 0
        if (kind := journal.fact("clock", config.clock)) != config.clock:
            raise InputError(f'{config.store.path} was filled under clock = "{kind}": give this clock its own store')
        with Record(journal.folder) as record:
            last = record.latest_time
        self.now = last
        """No event arrives before this time, so every earlier instant can be predicted."""
        clock.reset(last)
        if self.tick() != NEVER:
            self._resume()
            down = self.posts if last != NEVER else []
            self._note_gaps({post: (round_up(last, post.sensor.period), post.next_instant) for post in down})

    def tick(self) -> int:
        if self._live:
            self.now = self.clock.read()
        return self.now

    def receive(self, feed: Feed, deliveries: Iterable[Delivery]) -> list[Message]:
        """Returns the labs' receipts. Raises `StoreError`, having changed nothing, if the store cannot take them."""
        now, decode = self.tick(), self.intake.events
        if self._live:
            events = [event for delivery in deliveries for event in decode(feed, delivery, now)]
        else:
            events = self._stamped_by_data(feed, deliveries)
        receipts = self.record(events)
        if self.clock.ahead and not self.busy:
            own_times = [event.time for event in events if event.kind == Kind.READING and event.time != now]
            if own_times and self.clock.contradicted_by(max(own_times)):
                self._go_back()
        return [message for each in receipts for message in self.outputs.receipt(*each)]

    def record(self, events: list[Event]) -> list[tuple[str, int | None, Receipt]]:
        """Journal events, then act on them. Returns each lab's output, sample time and receipt."""
        readings = [event for event in events if not event[0]]
        others = [event for event in events if event[0]] if len(readings) < len(events) else []
        if not self.posts and (times := [event.arrived for event in events if event.kind != Kind.UNREADABLE]):
            self.now = times[0]
            self._resume()
        if packed := self.journal.add(readings, others):
            self._waiting.append(packed)
            self.counts["readings"] += len(readings)
        self.now = max(self.now, events[-1].arrived) if events and self.posts else self.now
        receipts: list[tuple[str, int | None, Receipt]] = []
        notes = []
        for sequence, event in enumerate(others, self.journal.sequence - len(others) + 1):
            if event.kind == Kind.LAB:
                if event.name in self.config.outputs_elsewhere:
                    continue
                receipts.append((event.name, event.time, receipt := self._enter(event)))
                notes.append((": ".join(filter(None, receipt)), sequence))
            elif event.kind == Kind.COMMAND:
                log.info("command", extra={"fields": {"command": event.note}})
                for post in self.posts:
                    post.apply(event)
            elif event.kind == Kind.UNREADABLE:
                refusal = Refusal.of(event)
                self.refused[refusal.reason] += 1
                log.warning("unreadable message", extra={"fields": {"about": event.name, "reason": event.note}})
                if refusal.lab and event.name not in self.config.outputs_elsewhere:
                    receipts.append((event.name, None, Receipt("refused", refusal.detail)))
        self.counts.update(receipt.result for _, _, receipt in receipts)
        if notes:
            with contextlib.suppress(StoreError):  # A note is only for people to read.
                self.journal.annotate(notes)
        if self.counts["readings"] - self._handed_over >= MOST_WAITING:
            self.hand_over()
        return receipts

    def predict(self) -> list[Prediction]:
        """The instants that have passed. If several have, on the wall clock, only the last is still current."""
        until = self.tick() - 1
        if self._live and (readings := self.intake.due(self.now)):
            with contextlib.suppress(StoreError):  # Without them the tags go stale, which is right.
                self.record(readings)
        if self.next_instant > until:
            return []
        self.hand_over()
        rows, missed = [], {}
        for post in self.posts:
            if post.next_instant <= until:
                too_old = until - (1 if self._live else LONGEST_CATCH_UP) * post.sensor.period
                if post.next_instant <= too_old:
                    first = post.next_instant
                    post.skip(too_old)
                    missed[post] = first, post.next_instant
                rows += post.predict(until)
        self.next_instant = min(post.next_instant for post in self.posts)
        self._note_gaps(missed)
        with contextlib.suppress(StoreError):  # Consumers need them more than the record does.
            self.journal.add_predictions(rows)
        return rows

    def hand_over(self) -> None:
        if self._waiting:
            batch, self._waiting, self._handed_over = unpack(self._waiting), [], self.counts["readings"]
            batch = replace(batch, names=self._tags, name=batch.codes_in(self._tags))
            for post in self.posts:
                post.add_readings(batch)

    def _resume(self) -> None:
        self._waiting = []
        self.posts = resume(self.config, self.journal, self.shelf, self.now, untrained=self._untrained)
        self.next_instant = min(post.next_instant for post in self.posts)

    def _go_back(self) -> None:
        log.warning(
            "the readings agree with the system clock, so the service goes back %d s", self.clock.ahead / SECOND
        )
        now = self.clock.wall()
        try:
            self.shelf.keep_only_checkpoints(set())
            clamp_arrivals(self.journal, now)
        except OSError:
            log.exception("the record could not be put back yet")
            return
        self.clock.reset(now)
        self.clock.ahead = 0
        self.tick()
        self._resume()

    def _stamped_by_data(self, feed: Feed, deliveries: Iterable[Delivery]) -> list[Event]:
        events, now, latest = [], self.now, self.clock.wall() + CLOCK_SKEW
        for delivery in deliveries:
            for event in self.intake.events(feed, delivery, latest if now == NEVER else now):
                if event.kind != Kind.UNREADABLE and event.time >= latest:
                    event = Refusal(Reason.FUTURE, "its time is in the future", event.kind == Kind.LAB).event(
                        event.name, 0
                    )
                elif event.kind != Kind.UNREADABLE:
                    now = max(now, event.time)
                events.append(event._replace(arrived=max(now, 0)))
        return events

    def _enter(self, lab: Event) -> Receipt:
        receipts = [receipt for post in self.posts if (receipt := post.apply(lab))]
        receipt = min(
            receipts, key=lambda each: each.result == "refused", default=Receipt("refused", "no sensor has this output")
        )
        fields = {"output": lab.name, "sample_time": format_time(lab.time), **receipt._asdict()}
        log.log(logging.WARNING if receipt.result == "refused" else logging.INFO, "lab", extra={"fields": fields})
        return receipt

    def _note_gaps(self, missed: dict[Post, tuple[int, int]]) -> None:
        """Each post's first missed instant, and the next that it did not miss."""
        counts = {post: (end - first) // post.sensor.period for post, (first, end) in missed.items() if end > first}
        self.counts["missed"] += sum(counts.values())
        if counts:
            with contextlib.suppress(StoreError):
                self.journal.add(
                    others=[
                        Event(Kind.GAP, post.sensor.name, missed[post][0], self.now, count)
                        for post, count in counts.items()
                    ]
                )
