"""The `triage` section."""

from collective_ci.model.config.base import Section


class TriageConfig(Section):
    label: str = "nightly-triage"
