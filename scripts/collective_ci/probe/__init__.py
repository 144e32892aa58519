"""Runs inside the tested processes, so it keeps to the standard library of Python 3.9."""
