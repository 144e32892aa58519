"""Render a verdict and send it."""
