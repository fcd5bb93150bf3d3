"""The HTTP endpoint that Prometheus scrapes."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from typing import Annotated

from prometheus_client import CollectorRegistry, ProcessCollector, start_http_server
from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector
from pydantic import Field, Strict

from softassay.core.errors import InputError
from softassay.core.settings import Frozen
from softassay.core.spec import Name


class Listener(Frozen):
    """Where Prometheus can scrape the service."""

    host: Name = Field(default="127.0.0.1", description="The address to listen on.")
    port: Annotated[int, Strict()] = Field(default=9464, ge=1, le=65535, description="The port to listen on.")


class _OnLoop(Collector):
    """Collects on the service's loop, so that a scrape never sees half an update."""

    def __init__(self, collect: Callable[[], Iterable[Metric]]) -> None:
        self._collect, self._loop = collect, asyncio.get_running_loop()

    def collect(self) -> list[Metric]:
        async def gather() -> list[Metric]:
            return list(self._collect())

        return asyncio.run_coroutine_threadsafe(gather(), self._loop).result(timeout=10)


@asynccontextmanager
async def serving_metrics(listener: Listener, collect: Callable[[], Iterable[Metric]]) -> AsyncIterator[None]:
    registry = CollectorRegistry()
    registry.register(_OnLoop(collect))
    ProcessCollector(registry=registry)
    try:
        server, _ = start_http_server(listener.port, listener.host, registry)
    except OSError as error:
        raise InputError(f"cannot serve metrics on {listener.host}:{listener.port}: {error.strerror}") from None
    try:
        yield
    finally:
        await asyncio.to_thread(server.shutdown)
        server.server_close()
