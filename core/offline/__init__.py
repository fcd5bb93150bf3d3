"""Batch estimators and their tuners."""
