"""Commands that read a plant's files."""
