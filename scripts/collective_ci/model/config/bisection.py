"""The `bisect` section."""

from collective_ci.model.config.base import Duration, Section


class BisectConfig(Section):
    auto: bool = False
    """Bisect each new regression without being asked."""
    timeout: Duration = 2 * 3600
    """The time budget of one search."""
