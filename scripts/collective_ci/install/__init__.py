"""Resolve, verify and install the wheels of a night."""
