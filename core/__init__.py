"""Arithmetic and rules, with no I/O and no clock."""
