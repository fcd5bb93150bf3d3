"""What the service tells Prometheus."""

from collections.abc import Iterator

from prometheus_client.metrics_core import CounterMetricFamily, GaugeMetricFamily, Metric

from softassay.adapters.journal import Kind
from softassay.core.status import STATUSES
from softassay.service.station import Station


def measure(station: Station, connected: bool) -> Iterator[Metric]:
    yield GaugeMetricFamily("softassay_connected", "1 while connected to the broker.", connected)
    messages = CounterMetricFamily("softassay_messages", "Messages received.", labels=["kind"])
    for kind in (Kind.READING, Kind.LAB, Kind.UNREADABLE):
        messages.add_metric([kind.name.lower()], station.received[kind])
    estimate = GaugeMetricFamily("softassay_estimate", "The current estimate.", labels=["sensor", "output"])
    status = GaugeMetricFamily("softassay_status", "1 for the current status.", labels=["sensor", "output", "status"])
    for labels, row in station.latest.items():
        if row.value is not None:
            estimate.add_metric(labels, row.value)
        for word in STATUSES:
            status.add_metric([*labels, word], word == row.status)
    yield from (messages, estimate, status)
