"""A second install is quick, and nothing that is written to one environment reaches another."""

import os
import shutil
from pathlib import Path

import pytest

from collective_ci.install.unpacked import Unpacked
from tests.install.rig import day, dev, versions

LIBRARY = "lib/librccl.so"
SITE = '"$(python -c "import site; print(site.getsitepackages()[0])")"'


@pytest.fixture
def cache(rig):
    rig.nightly.publish("lib", dev(), {"lib/__init__.py": "", LIBRARY: "upstream"}, ["six"])
    rig.releases.publish("six", "1.0")
    rig.configure("lib")
    return Path(os.environ["COLLECTIVE_CI_CACHE"])


def installed(rig, folder, **options):
    """The library in the environment of that name, after an install."""
    rig.venv = rig.root / folder
    assert "lib" in versions(rig.install(**options))
    return rig.file(LIBRARY)


def damage_downloads(cache):
    for path in cache.glob("downloads-*/*"):
        if path.suffix != ".json":
            path.write_bytes(b"damaged")


def test_unpacked_files_are_linked_into_one_environment_at_a_time(rig, cache):
    first = installed(rig, "first")
    second = installed(rig, "second", lock=rig.lock)
    assert (first.stat().st_nlink, second.stat().st_nlink, second.read_text()) == (2, 1, "upstream")

    # Without a wheel to unpack, only the unpacked files can serve.
    shutil.rmtree(cache / "downloads-1")
    rig.nightly.files.clear()
    assert installed(rig, "first", lock=rig.lock).stat().st_nlink == 2
    assert installed(rig, "first", lock=rig.lock, keep_venv=True).stat().st_nlink == 2


def test_what_a_test_writes_reaches_no_later_environment_nor_does_a_damaged_download(rig, cache):
    installed(rig, "first").write_text("our own!")
    damage_downloads(cache)
    assert installed(rig, "second").read_text() == "upstream"


def test_a_file_that_a_hook_swaps_is_noted_and_reaches_no_later_environment(rig, cache):
    keeping_its_time = "touch -r $f time; printf 'our own!' > $f; touch -r time $f"
    rig.configure("lib", after=f"cd {SITE}; f={LIBRARY}; {keeping_its_time}; echo >> six/__init__.py")
    assert installed(rig, "first").read_text() == "our own!"
    assert rig.record().notes == (f"lib was changed after its install: {LIBRARY}.",)
    rig.configure("lib")
    assert installed(rig, "second").read_text() == "upstream"
    assert rig.file("six/__init__.py").read_text() == "__version__ = '1.0'\n"


def test_a_write_while_the_files_are_copied_is_noticed(rig, cache, monkeypatch):
    first, note = installed(rig, "first"), Unpacked.note
    monkeypatch.setattr(Unpacked, "note", lambda *arguments: (first.write_text("late"), note(*arguments)))
    assert installed(rig, "second").read_text() == "upstream"


def test_a_wheel_that_is_overwritten_in_place_replaces_the_unpacked_one(rig, cache):
    rig.nightly = rig.index(hashes=False)
    rig.configure("lib")
    for text in ("monday", "friday"):
        rig.nightly.publish("lib", "2.2.0.dev0", {LIBRARY: text}, uploaded=day())
        assert installed(rig, "env").read_text() == text
    assert [path.read_text() for path in cache.rglob("librccl.so")] == ["friday"]


def test_an_install_does_not_wait_for_a_cache_that_another_holds(rig, cache):
    cache.mkdir()
    with Unpacked(cache, str).reserved(rig.root) as usable:
        assert usable
        assert installed(rig, "env").read_text() == "upstream"
    assert not list(cache.rglob("librccl.so"))


def test_a_wheel_that_has_not_been_used_for_days_is_removed(rig, cache):
    installed(rig, "env")
    for receipt in cache.glob("unpacked-*/receipts/*"):
        os.utime(receipt, (0, 0))
    assert rig.configure(packages="six").install().ok
    assert [path.name for path in cache.rglob("*.dist-info")] == ["six-1.0.dist-info"]
