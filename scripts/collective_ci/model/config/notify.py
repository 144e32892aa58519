"""The `notify` section."""

from typing import Literal

from collective_ci.model.config.base import Section, Strings

When = Literal["always", "change", "failure"]


class Notification(Section):
    url: str
    """An apprise URL, such as `mailtos://...`, `slack://...` or `jsons://...`. Keep secrets in `${VAR}`."""
    when: When = "always"
    """`change`: when a suite's class or faults differ from the night before. `failure`: unless all pass."""
    suites: Strings = ()
    """Tell only of these suites. Default: all."""
