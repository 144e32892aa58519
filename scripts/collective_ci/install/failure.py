"""The one way in which an install fails."""

from typing import Literal

from collective_ci.errors import InfraError

Cause = Literal["install", "stale_nightly"]


class InstallError(InfraError):
    """`subject` is fingerprinted, so it holds no version, date, port or path of this run."""

    def __init__(self, subject: str, message: str, cause: Cause = "install") -> None:
        super().__init__(message)
        self.subject = subject
        self.cause = cause
