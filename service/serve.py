"""`softassay serve`: the live loop."""

import asyncio
import contextlib
import logging
import signal
import time
from pathlib import Path

from softassay.adapters.journal import Journal
from softassay.adapters.metrics import serving_metrics
from softassay.adapters.mqtt import Delivery
from softassay.core.clock import SECOND
from softassay.core.warm_up import compile_engine
from softassay.service.config import Config, load_config
from softassay.service.gauges import measure
from softassay.service.intake import Feed
from softassay.service.links import Links
from softassay.service.station import Station

log = logging.getLogger(__name__)

HEARTBEAT_S = 10


def wall_clock() -> int:
    return time.time_ns() // 1000


class Service:
    def __init__(self, config: Config, journal: Journal) -> None:
        self.config = config
        self.station = Station(config, journal, wall_clock())
        self.links = Links(
            config.mqtt,
            self.station.intake,
            self.station.outputs,
            clock=wall_clock,
            receive=self._handle,
            on_lost=self._predict,
        )

    async def run(self, stop: asyncio.Event) -> None:
        async with serving_metrics(self.config.metrics, lambda: measure(self.station, self.links.connected)):
            jobs = [self.links.keep_connected(), self._beat()]
            if self.config.clock == "wall":
                jobs.append(self._keep_time())
            tasks = [asyncio.create_task(job) for job in (*jobs, stop.wait())]
            try:
                done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                await self.links.sign_off()
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)
            for task in done:
                task.result()

    def _handle(self, feed: Feed, deliveries: list[Delivery]) -> None:
        self.links.publish(self.station.receive(feed, deliveries, wall_clock()), feed)
        self._predict()

    def _predict(self) -> None:
        self.links.publish(self.station.predict(wall_clock()))

    async def _keep_time(self) -> None:
        while True:
            # Waking often notices a step of the system clock.
            await asyncio.sleep(min((self.station.next_instant + 1 - wall_clock()) / SECOND, 1.0))
            self._predict()

    async def _beat(self) -> None:
        while True:
            await asyncio.sleep(HEARTBEAT_S)
            self.links.announce()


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
