"""Nightly CI for multi-rank test suites."""

__version__ = "1.0.0"
