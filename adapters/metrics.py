"""The HTTP endpoint: `/metrics` for Prometheus, `/healthz` and `/readyz`."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from typing import Annotated, Any, TypeVar

from pydantic import Field, Strict

from softassay.core.errors import InputError
from softassay.core.settings import Frozen
from softassay.core.spec import Name

PATIENCE_S = 5
Result = TypeVar("Result")


class Listener(Frozen):
    """Where Prometheus can scrape the service."""

    host: Name = Field(default="127.0.0.1", description="The address to listen on.")
    port: Annotated[int, Strict()] = Field(default=9464, ge=1, le=65535, description="The port to listen on.")


@asynccontextmanager
async def serving_metrics(
    listener: Listener, collect: Callable[[], Iterable[Any]], problems: Callable[[], list[str]]
) -> AsyncIterator[None]:
    """`problems` says why the service is not ready. Both run on the loop, so neither sees half an update."""
    from prometheus_client import CollectorRegistry, ProcessCollector, start_http_server
    from prometheus_client.registry import Collector

    loop = asyncio.get_running_loop()

    def on_loop(work: Callable[[], Result]) -> Result:
        async def run() -> Result:
            return work()

        return asyncio.run_coroutine_threadsafe(run(), loop).result(PATIENCE_S)

    class Service(Collector):
        def collect(self) -> list[Any]:
            return on_loop(lambda: list(collect()))

    registry = CollectorRegistry()
    registry.register(Service())
    ProcessCollector(registry=registry)
    try:
        server, _ = start_http_server(listener.port, listener.host, registry)
    except OSError as error:
        raise InputError(f"cannot serve metrics on {listener.host}:{listener.port}: {error.strerror}") from None
    metrics: Any = server.get_app()

    def route(request: dict[str, Any], respond: Callable[..., Any]) -> Any:
        status, lines = "404 Not Found", ["try /metrics, /healthz or /readyz"]
        try:
            if request["PATH_INFO"] == "/metrics":
                return metrics(request, respond)
            if request["PATH_INFO"] in ("/healthz", "/readyz"):
                found = on_loop(problems if request["PATH_INFO"] == "/readyz" else list)
                status, lines = ("503 Service Unavailable", found) if found else ("200 OK", ["ok"])
        except TimeoutError:
            status, lines = "503 Service Unavailable", ["the service's loop does not answer"]
        respond(status, [("Content-Type", "text/plain; charset=utf-8")])
        return [f"{line}\n".encode() for line in lines]

    server.set_app(route)
    try:
        yield
    finally:
        await asyncio.to_thread(server.shutdown)
        server.server_close()
