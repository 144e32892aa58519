"""A suite's `preflight` section."""

from collective_ci.model.config.base import Duration, Section


class Preflight(Section):
    timeout: Duration = 120
    """The limit on all checks together."""
