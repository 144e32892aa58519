import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from collective_ci.errors import InfraError, UsageError
from collective_ci.triage.history_branch import DEFAULT_BRANCH, HistoryBranch
from tests.actions.repository import git, new_repository
from tests.support.command import collective_ci


@pytest.fixture
def remote(tmp_path):
    checkout = new_repository(tmp_path / "checkout", {"code.py": ""})
    git(tmp_path, "clone", "--bare", checkout, "the remote.git")
    return tmp_path / "the remote.git"


def job(remote, name, branch=DEFAULT_BRANCH):
    folder = remote.parent / name
    history = HistoryBranch(folder, str(remote), branch, {})
    history.pull()
    return folder, history


def stored(remote):
    names = git(remote, "ls-tree", "-rz", "--name-only", DEFAULT_BRANCH).split("\0")
    return {name for name in names if name.endswith(".json")}


def test_the_first_push_starts_a_branch_that_shares_nothing_with_the_code(remote):
    folder, history = job(remote, "first")
    (folder / "nuit d'été.json").write_bytes(b"1\r\n")
    assert history.push("night")
    assert git(remote, "rev-list", "--count", DEFAULT_BRANCH) == "1"
    later, _ = job(remote, "later")
    assert (later / "nuit d'été.json").read_bytes() == b"1\r\n"
    assert not (later / "code.py").exists()


def test_a_night_that_changed_nothing_pushes_nothing(remote):
    job(remote, "first")[1].push("night")
    assert not job(remote, "second")[1].push("night")


def test_two_jobs_that_pulled_the_same_history_both_keep_their_changes(remote):
    folder, history = job(remote, "first")
    (folder / "old.json").write_text("")
    history.push("night")
    (one, first), (two, second) = job(remote, "one"), job(remote, "two")
    (one / "old.json").rename(one / "one.json")
    (two / "two.json").write_text("")
    first.push("night")
    second.push("night")
    assert stored(remote) == {"one.json", "two.json"} == {path.name for path in two.glob("*.json")}


def test_a_push_that_loses_a_race_is_made_again_on_the_new_tip(remote, monkeypatch):
    (one, first), (two, second) = job(remote, "one"), job(remote, "two")
    (one / "one.json").write_text("")
    (two / "two.json").write_text("")
    fetch = second._fetch

    def fetch_and_be_overtaken():
        tip = fetch()
        first.push("night")
        return tip

    monkeypatch.setattr(second, "_fetch", fetch_and_be_overtaken)
    assert second.push("night")
    assert stored(remote) == {"one.json", "two.json"}


def test_a_pull_keeps_what_has_not_been_pushed(remote):
    (one, first), (two, second) = job(remote, "one"), job(remote, "two")
    (one / "one.json").write_text("")
    (two / "two.json").write_text("")
    first.push("night")
    second.pull()
    second.push("night")
    assert stored(remote) == {"one.json", "two.json"}


def test_a_branch_of_code_is_never_written_to(remote):
    with pytest.raises(UsageError, match="something other than history"):
        HistoryBranch(remote.parent / "history", str(remote), "main", {}).push("night")
    assert git(remote, "rev-list", "--count", "main") == "1"


def test_a_checkout_is_not_taken_for_a_history_folder(remote):
    with pytest.raises(UsageError, match="checkout of its own"):
        job(remote, "checkout")


def test_a_name_that_no_branch_can_have_is_refused(remote):
    with pytest.raises(UsageError, match="cannot name a branch"):
        job(remote, "history", branch="two words")


def test_a_remote_that_cannot_be_reached_is_not_an_empty_history(tmp_path):
    with pytest.raises(InfraError, match="contents: read"):
        job(tmp_path / "absent.git", "history")


def test_outside_actions_the_remote_is_the_origin_of_the_checkout(remote):
    checkout = remote.parent / "checkout"
    git(checkout, "remote", "add", "origin", "../the remote.git")
    assert "no branch" in collective_ci("history", "pull", "kept", cwd=checkout).stdout
    (checkout / "kept" / "night.json").write_text("")
    assert collective_ci("history", "push", "kept", cwd=checkout).returncode == 0
    assert stored(remote) == {"night.json"}


@pytest.mark.parametrize("own_server", [True, False])
def test_the_token_goes_to_the_workflows_server_alone_and_is_not_stored(tmp_path, own_server):
    seen = []

    class Refusing(BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append(self.headers["Authorization"])
            self.send_error(404)

    with HTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        variables = {
            "GITHUB_SERVER_URL": url if own_server else f"{url}/other",
            "GITHUB_TOKEN": "sesame-1234",
        }
        done = collective_ci("history", "pull", "kept", "--remote", f"{url}/a/b", cwd=tmp_path, env=variables)
        server.shutdown()
    assert done.returncode == 75
    assert set(seen) == {"basic eC1hY2Nlc3MtdG9rZW46c2VzYW1lLTEyMzQ=" if own_server else None}
    assert subprocess.call(["grep", "-rqE", "sesame|eC1hY2", tmp_path]) == 1
