"""The service's MQTT sessions, as one."""

import asyncio
from collections.abc import Callable, Iterable
from functools import partial

from softassay.adapters.mqtt import Broker, Delivery, Session
from softassay.adapters.payloads import Message
from softassay.service.intake import Feed, Intake
from softassay.service.outputs import Outputs


class Links:
    def __init__(
        self,
        broker: Broker,
        intake: Intake,
        outputs: Outputs,
        *,
        clock: Callable[[], int],
        receive: Callable[[Feed, list[Delivery]], None],
        on_lost: Callable[[], None],
    ) -> None:
        """Deliveries are acknowledged when `receive` returns. After `on_lost`, the intake may have events due."""
        self._intake, self._outputs = intake, outputs
        self._clock, self._receive, self._on_lost = clock, receive, on_lost
        self._sessions = {
            feed: Session(
                broker,
                outputs.client_id + feed.suffix,
                durable=feed.durable,
                topics=feed.topics,
                handle=partial(self._handle, feed),
                will=None if feed.suffix else lambda: outputs.status("offline", clock())[0],
                on_ready=self.announce,
                on_lost=partial(self._lose, feed),
            )
            for feed in intake.feeds
        }
        self.main = self._sessions[intake.feeds[0]]

    @property
    def connected(self) -> bool:
        return all(session.ready.is_set() for session in self._sessions.values())

    @property
    def dropped(self) -> int:
        """Messages not published, because there was no connection or the broker was too far behind."""
        return sum(session.dropped for session in self._sessions.values())

    async def keep_connected(self) -> None:
        """Runs until cancelled, or until `receive` raises."""
        tasks = [asyncio.create_task(session.keep_connected()) for session in self._sessions.values()]
        try:
            await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    def publish(self, messages: Iterable[Message], feed: Feed | None = None) -> None:
        """A receipt goes on its lab's feed, so that the broker has it before the acknowledgement."""
        session = self._sessions[feed] if feed else self.main
        for message in messages:
            session.publish(message)

    def announce(self) -> None:
        """The heartbeat."""
        if self.connected:
            self.publish(self._outputs.status("online", self._clock()))

    async def sign_off(self) -> None:
        self.publish(self._outputs.status("offline", self._clock()))
        await asyncio.gather(*(session.flush(timeout_s=2) for session in self._sessions.values()))

    def _handle(self, feed: Feed, deliveries: list[Delivery]) -> None:
        self._receive(feed, deliveries)
        self.publish(self._intake.requests(feed), feed)

    def _lose(self, feed: Feed) -> None:
        self._intake.lose(feed)
        self._on_lost()
