"""Small git repositories, and the parts of this one that tests need."""

import os
import shutil
import subprocess
from pathlib import Path

from collective_ci.model.exports import parse_exports
from tests.support.system import missing

ROOT = Path(__file__).resolve().parents[2]


def wheelhouse(*projects):
    folder = ROOT / ".tools" / "wheelhouse"
    for project in ("uv", *projects):
        if not any(folder.glob(f"{project}-*.whl")):
            missing(f"The wheel of {project}", "make setup")
    return folder


def conda_tool(name):
    path = f"{ROOT / '.tools/conda/bin'}{os.pathsep}{os.environ['PATH']}"
    install = "micromamba create -p .tools/conda -c conda-forge act=0.2.87 actionlint=1.7.12"
    return shutil.which(name, path=path) or missing(name, install)


def git(folder, *arguments):
    settings = ["user.name=test", "user.email=test@invalid", "commit.gpgsign=false"]
    command = ["git", *(word for setting in settings for word in ("-c", setting)), *map(str, arguments)]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout.strip()


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder


def commit(folder, files=()):
    git(write_files(folder, dict(files)), "add", "--all")
    git(folder, "commit", "--allow-empty", "--message", "work")
    return git(folder, "rev-parse", "HEAD")


def new_repository(folder, files=()):
    folder.mkdir(parents=True, exist_ok=True)
    git(folder, "init", "--initial-branch", "main")
    commit(folder, files)
    return folder


def read_outputs(path):
    """What a step wrote to $GITHUB_OUTPUT."""
    return parse_exports(path.read_text(), "outputs")
