"""One outside thing per module: MQTT, payloads, history files, the journal, Prometheus."""
