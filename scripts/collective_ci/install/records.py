"""The install.json that stands until a real result replaces it."""

from pathlib import Path

from collective_ci.model.install import INSTALL_FILE, InstallFailure, InstallRecord


def record_failure(out: Path, message: str, subject: str = "bad configuration") -> InstallRecord:
    record = InstallRecord(
        ok=False, failure=InstallFailure(cause="install", message=message, subject=subject)
    )
    record.write(out / INSTALL_FILE)
    return record


def begin_record(out: Path) -> None:
    message = "The install did not finish: it was stopped or killed. See install.log, then run it again."
    record_failure(out, message, "unfinished")
