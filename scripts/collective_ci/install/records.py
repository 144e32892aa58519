"""The install.json that stands until a real result replaces it."""

from pathlib import Path

from collective_ci.model.install import INSTALL_FILE, InstallFailure, InstallRecord


def record_failure(out: Path, message: str) -> InstallRecord:
    record = InstallRecord(
        ok=False, failure=InstallFailure(cause="install", message=message, subject="bad configuration")
    )
    record.write(out / INSTALL_FILE)
    return record


def record_unfinished(out: Path, *, cancelled: bool = False) -> None:
    message = "The install did not finish: it was stopped or killed. See install.log, then run it again."
    failure = InstallFailure(cause="install", message=message, subject="unfinished")
    InstallRecord(ok=False, failure=failure, cancelled=cancelled).write(out / INSTALL_FILE)
