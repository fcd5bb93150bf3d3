"""An MQTT session on the asyncio loop. It reconnects by itself, and acknowledges a message only once it is handled."""

import asyncio
import contextlib
import logging
import socket
import ssl
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Annotated, Any, NamedTuple, Self

import paho.mqtt.client as paho
from paho.mqtt.enums import CallbackAPIVersion
from pydantic import Field, Strict

from softassay.adapters.payloads import Message
from softassay.core.errors import InputError
from softassay.core.settings import Frozen
from softassay.core.spec import Name

log = logging.getLogger(__name__)

KEEPALIVE_S = 30
FIRST_RETRY_S, LONGEST_RETRY_S = 0.2, 5.0
LARGEST_BATCH = 500


class Broker(Frozen):
    """Where the MQTT broker is."""

    host: Name = Field(default="127.0.0.1", description="Its name or address.")
    port: Annotated[int, Strict()] = Field(default=1883, ge=1, le=65535, description="Its port.")
    client_id: Name | None = Field(default=None, description="By default one is made up, and kept in the store.")

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


class Delivery(NamedTuple):
    topic: str
    payload: bytes
    retained: bool = False


class Session:
    """Calls `handle` with whatever messages are waiting, and acknowledges them when it returns.

    Nothing is read meanwhile, so a fast publisher fills the broker's queue and not our memory.
    """

    def __init__(
        self,
        broker: Broker,
        client_id: str = "",
        *,
        durable: bool = False,
        topics: Sequence[str] = (),
        handle: Callable[[list[Delivery]], None] = lambda _: None,
        will: Callable[[], Message] | None = None,
        on_ready: Callable[[], None] = lambda: None,
        on_lost: Callable[[], None] = lambda: None,
    ) -> None:
        """If it is `durable`, the broker keeps messages for `client_id` while we are away."""
        self.dropped = 0
        self._durable, self._on_lost = durable, on_lost
        self.ready = asyncio.Event()
        self._broker, self._client_id, self._topics = broker, client_id, topics
        self._handle, self._will, self._on_ready = handle, will, on_ready
        self._client: paho.Client | None = None
        self._inbox: list[paho.MQTTMessage] = []
        self._unconfirmed = 0
        self._problem = ""

    def publish(self, message: Message) -> bool:
        """Returns false, and drops the message, if there is no connection: by the next one it would be old."""
        if not self._client:
            self.dropped += 1
            return False
        sent = self._client.publish(message.topic, message.payload, qos=1, retain=message.retain).rc == 0
        self._unconfirmed += sent
        return sent

    async def flush(self, timeout_s: float, leaving: int = 0) -> bool:
        """Wait until the broker has taken all that was published, but for the last few."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                while self._client and self._unconfirmed > leaving:
                    await asyncio.sleep(0.001)
        return self._unconfirmed <= leaving

    async def keep_connected(self) -> None:
        """Runs until cancelled."""
        delay, reported = FIRST_RETRY_S, ""
        while True:
            was_ready = await self._connect_once()
            self._on_lost()
            if was_ready or self._problem != reported:
                log.warning("no connection to %s: %s", self._broker, self._problem)
            delay, reported = FIRST_RETRY_S if was_ready else min(2 * delay, LONGEST_RETRY_S), self._problem
            await asyncio.sleep(delay)

    @contextlib.asynccontextmanager
    async def connected(self) -> AsyncIterator[Self]:
        """One connection, for a command that should fail rather than wait."""
        tasks = asyncio.create_task(self._connect_once()), asyncio.create_task(self.ready.wait())
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            if not tasks[0].done():
                yield self
            if tasks[0].done():
                tasks[0].result()
                raise InputError(f"no connection to {self._broker}: {self._problem}")
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _connect_once(self) -> bool:
        """Hold a connection until it ends, and return whether it had been ready."""
        self._problem, self._unconfirmed, self._inbox = "", 0, []
        # A new client each time: a late acknowledgement on a reused one would acknowledge some other message.
        client = self._new_client()
        try:
            await asyncio.to_thread(client.connect, self._broker.host, self._broker.port, KEEPALIVE_S)
        except (OSError, ValueError) as error:
            self._problem = str(error)
            return False
        try:
            await self._pump(client)
            return self.ready.is_set()
        finally:
            self._client = None
            self.ready.clear()
            client.disconnect()
            client.loop_write()

    async def _pump(self, client: paho.Client) -> None:
        loop, wake, connection = asyncio.get_running_loop(), asyncio.Event(), client.socket()
        if connection is None:
            return
        descriptor = connection.fileno()

        def stop_writing(*_: Any) -> None:
            loop.remove_writer(descriptor)

        def stop_reading(*_: Any) -> None:
            loop.remove_reader(descriptor)

        client.on_socket_register_write = lambda *_: loop.add_writer(descriptor, wake.set)
        client.on_socket_unregister_write, client.on_socket_close = stop_writing, stop_reading
        loop.add_reader(descriptor, wake.set)
        while client.socket() and not self._problem:
            keepalive = loop.call_later(1.0, wake.set)
            await wake.wait()
            wake.clear()
            keepalive.cancel()
            self._receive(client)
            client.loop_write()
            client.loop_misc()
            if client.socket() and isinstance(connection, ssl.SSLSocket) and connection.pending():
                loop.call_soon(wake.set)

    def _receive(self, client: paho.Client) -> None:
        count = -1
        while count < len(self._inbox) < LARGEST_BATCH:
            count = len(self._inbox)
            client.loop_read()
        messages, self._inbox = self._inbox, []
        if messages:
            self._handle([Delivery(message.topic, bytes(message.payload), message.retain) for message in messages])
            for message in messages:
                client.ack(message.mid, message.qos)

    def _new_client(self) -> paho.Client:
        client = paho.Client(
            CallbackAPIVersion.VERSION2, self._client_id, clean_session=not self._durable, manual_ack=True
        )
        client.max_inflight_messages = 0
        if self._will:
            will = self._will()
            client.will_set(will.topic, will.payload, qos=1, retain=will.retain)
        client.on_socket_open = _send_at_once
        client.on_connect, client.on_subscribe = self._on_connect, self._on_subscribe
        client.on_publish, client.on_disconnect = self._on_publish, self._on_disconnect
        client.on_message = lambda _client, _userdata, message: self._inbox.append(message)
        return client

    def _on_connect(self, client: paho.Client, _userdata: Any, _flags: Any, code: Any, _properties: Any) -> None:
        if code.is_failure:
            self._problem = str(code)
            return
        self._client = client  # Queued messages come before the subscription is confirmed, and may need answers.
        if self._topics:  # At QoS 2 paho would release a message before we acknowledge it.
            client.subscribe([(topic, 1) for topic in self._topics])
        else:
            self._become_ready()

    def _on_subscribe(self, _client: Any, _userdata: Any, _mid: int, codes: Any, _properties: Any) -> None:
        if refused := [topic for topic, code in zip(self._topics, codes, strict=False) if code.is_failure]:
            self._problem = f"the broker refused the subscription to {', '.join(refused)}"
        else:
            self._become_ready()

    def _on_publish(self, *_: Any) -> None:
        self._unconfirmed -= 1

    def _on_disconnect(self, _client: Any, _userdata: Any, _flags: Any, _code: Any, _properties: Any) -> None:
        self._problem = self._problem or "the connection was lost"

    def _become_ready(self) -> None:
        log.info("connected to %s as %s", self._broker, self._client_id or "a guest")
        self.ready.set()
        self._on_ready()


def _send_at_once(_client: Any, _userdata: Any, connection: Any) -> None:
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
