"""System components that tests need."""

import os
import shutil

import pytest


def missing(what, install):
    """Skip with the command that installs it. In CI nothing may be missing."""
    message = f"{what} is missing. Install it with: {install}"
    if os.environ.get("CI"):
        pytest.fail(message)
    pytest.skip(message)


def require(program, install):
    return shutil.which(program) or missing(program, install)
