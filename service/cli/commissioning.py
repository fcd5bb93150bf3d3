"""Commands that check a configuration."""
