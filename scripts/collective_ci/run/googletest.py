"""What a job knows about its GoogleTest binary, if it has one, and how it steers it."""

from dataclasses import dataclass

from collective_ci.diagnose.launch import Launch
from collective_ci.model.journal import Purpose
from collective_ci.run import commands


@dataclass
class GoogleTest:
    listed: list[str] | None = None
    mute: tuple[int, ...] = ()
    """The ranks that have removed GoogleTest's printer, and so tell only their exit code."""
    several: bool = False
    """A script runs several binaries, or one several times, and one filter must do for all."""

    @property
    def repeats_passes(self) -> bool:
        """Whether a restart must run the tests that passed again, since a failure may have gone unseen."""
        return self.several or bool(self.mute)

    def command(self, command: str, purpose: Purpose) -> str:
        """A flag outranks the variable, and the last flag wins."""
        if purpose == "list":
            return f'{commands.without_comment(command)} --gtest_list_tests --gtest_output="$GTEST_OUTPUT"'
        if self.listed is None:
            return command
        return f'{commands.without_comment(command)} --gtest_filter="$GTEST_FILTER"'

    def read_listing(self, launch: Launch) -> None:
        """If it cannot even list its tests, running it will show why."""
        stream = launch.ranks[0]
        if stream.done and stream.done["code"] == 0:
            self.listed = next((fact["tests"] for fact in stream.facts if fact["e"] == "listing"), None)

    def read_roll_call(self, launch: Launch) -> None:
        """From a launch that ran no test."""
        if launch.sessions and all(stream.done and not stream.done["code"] for stream in launch.ranks):
            self.mute = tuple(stream.rank or 0 for stream in launch.ranks if not stream.sessions)

    def learn_of_several(self, launch: Launch) -> bool:
        """True when this launch is the first to show it."""
        count = sum(session.framework == "googletest" for session in launch.ranks[0].all_sessions)
        news = self.listed is None and count > 1 and not self.several
        self.several = self.several or news
        return news
