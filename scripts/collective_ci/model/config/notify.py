"""The `notify` section."""

from collective_ci.model.config.base import Section


class Notification(Section):
    url: str
