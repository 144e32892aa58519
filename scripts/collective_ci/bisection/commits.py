"""`git bisect`, which knows how to halve a history with merges."""

import contextlib
from pathlib import Path

from collective_ci.bisection.repository import GitError, clone, git, remove
from collective_ci.bisection.search import Judge, Span, Status, Stopped


def bisect_commits(source: Path, folder: Path, good: str, bad: str, judge: Judge[str]) -> Span[str]:
    """`good` is known to be good and is an ancestor of `bad`, which is known to be bad."""
    remove(folder)
    clone(source, folder, good, bad)
    goods, skipped = [good], set()

    def suspects() -> list[str]:
        """Oldest first, without the bad commit itself."""
        return git(folder, "rev-list", "--topo-order", "--reverse", bad, "--not", *goods).split()[:-1]

    def span(status: Status, odd: str | None = None) -> Span[str]:
        ancestors = git(folder, "rev-list", "--topo-order", bad, f"^{good}").split()
        # On a branch that forked before the last good commit, that commit is no ancestor.
        nearest = next((commit for commit in ancestors if commit in goods), good)
        return Span(status, nearest, bad, tuple(commit for commit in suspects() if commit in skipped), odd)

    git(folder, "bisect", "start", "--no-checkout", bad, good, "--")
    try:
        while untried := [commit for commit in suspects() if commit not in skipped]:
            offered = git(folder, "rev-parse", "BISECT_HEAD")
            commit = offered if offered in untried else untried[len(untried) // 2]
            outcome = judge(commit, 0)
            if outcome == "flaky":
                return span("not_reproducible", commit)
            if outcome == "skip":
                skipped.add(commit)
            elif outcome == "good":
                goods.append(commit)
            else:
                bad = commit
            # It fails when only skipped commits are left, which the loop sees for itself.
            with contextlib.suppress(GitError):
                git(folder, "bisect", outcome, commit)
    except Stopped:
        return span("out_of_time")
    return span("range" if suspects() else "found")
