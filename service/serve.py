"""`softassay serve`: the live loop."""

import asyncio
import contextlib
import logging
import signal
import time
from pathlib import Path

from softassay.adapters import payloads
from softassay.adapters.journal import Journal
from softassay.adapters.metrics import serving_metrics
from softassay.adapters.mqtt import Delivery, Session
from softassay.adapters.payloads import Message
from softassay.core.clock import SECOND
from softassay.core.warm_up import compile_engine
from softassay.service.config import Config, load_config
from softassay.service.gauges import measure
from softassay.service.station import Station

log = logging.getLogger(__name__)

HEARTBEAT_S = 10


def wall_clock() -> int:
    return time.time_ns() // 1000


class Service:
    def __init__(self, config: Config, journal: Journal) -> None:
        self.config = config
        self.station = Station(config, journal, wall_clock())
        self.client_id = config.mqtt.client_id or f"softassay-{journal.identity}"
        tags, labs = payloads.TAGS + "#", payloads.LABS + "#"
        self.main = Session(
            config.mqtt,
            self.client_id,
            topics=[tags] if config.clock == "wall" else [tags, labs, payloads.CLOCK],
            handle=self._handle,
            will=lambda: self._status("offline"),
            on_ready=self._announce,
        )
        self.sessions = [self.main]
        # A broker drops messages from a long queue, so labs do not queue behind tags. A data clock needs their order.
        if config.clock == "wall":
            labs_id = f"{self.client_id}-labs"
            self.sessions.append(
                Session(config.mqtt, labs_id, topics=[labs], handle=self._handle, on_ready=self._announce)
            )

    @property
    def connected(self) -> bool:
        return all(session.ready.is_set() for session in self.sessions)

    async def run(self, stop: asyncio.Event) -> None:
        async with serving_metrics(self.config.metrics, lambda: measure(self.station, self.connected)):
            jobs = [session.keep_connected() for session in self.sessions] + [self._beat()]
            if self.config.clock == "wall":
                jobs.append(self._keep_time())
            tasks = [asyncio.create_task(job) for job in (*jobs, stop.wait())]
            try:
                done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                self.main.publish(self._status("offline"))
                await self.main.flush(timeout_s=2)
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)
            for task in done:
                task.result()

    def _handle(self, deliveries: list[Delivery]) -> None:
        now = wall_clock()
        for receipt in self.station.receive(deliveries, now):
            self.sessions[-1].publish(receipt)
        self._predict(now)

    def _predict(self, now: int) -> None:
        for message in self.station.predict(now):
            self.main.publish(message)

    async def _keep_time(self) -> None:
        while True:
            # Waking often notices a step of the system clock.
            await asyncio.sleep(min((self.station.next_instant + 1 - wall_clock()) / SECOND, 1.0))
            self._predict(wall_clock())

    async def _beat(self) -> None:
        while True:
            await asyncio.sleep(HEARTBEAT_S)
            self._announce()

    def _announce(self) -> None:
        if self.connected:
            self.main.publish(self._status("online"))

    def _status(self, state: str) -> Message:
        return payloads.status_message(self.client_id, state, wall_clock())


def serve(config_path: Path) -> None:
    config = load_config(config_path)
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")

    async def until_signalled(service: Service) -> None:
        stop = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        await service.run(stop)

    signal.signal(signal.SIGTERM, _exit_cleanly)
    with contextlib.closing(Journal(config.store.path)) as journal:
        compile_engine()
        asyncio.run(until_signalled(Service(config, journal)))
    log.info("stopped")


def _exit_cleanly(*_: object) -> None:
    raise SystemExit(0)
