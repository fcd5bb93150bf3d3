"""Predictions, receipts and the service's state become MQTT messages."""

from softassay.adapters import payloads
from softassay.adapters.payloads import Message
from softassay.core.lab_book import Receipt
from softassay.core.predictions import Prediction
from softassay.service.config import Config


class Outputs:
    def __init__(self, config: Config, client_id: str) -> None:
        self.client_id = client_id

    def prediction(self, row: Prediction) -> list[Message]:
        return [payloads.prediction_message(row)]

    def receipt(self, output: str, time: int | None, receipt: Receipt) -> list[Message]:
        return [payloads.receipt_message(output, time, receipt)]

    def status(self, state: str, time: int) -> list[Message]:
        """The first is the contract's message."""
        return [payloads.status_message(self.client_id, state, time)]
