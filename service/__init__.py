"""Configuration, the commands and the live loop."""
