"""Each package comes from where the config says."""

import io
import tarfile

import pytest

from collective_ci.errors import UsageError
from tests.install.rig import day, dev, failure, package, stamp, versions, write_project
from tests.support.wheels import build_wheel


def test_a_higher_release_does_not_outrank_the_nightly(rig):
    rig.nightly.publish("lib", dev(1))
    rig.releases.publish("lib", "9.0")
    record = rig.configure("lib").install()
    assert rig.python("import lib; print(lib.__version__)") == dev(1)
    lib = package(record, "lib")
    assert (lib.kind, lib.origin, lib.built, lib.age_days) == ("nightly", rig.nightly.url, day(1), 1)
    assert rig.releases.count("/lib/") == 0


def test_a_pattern_binds_dependencies_and_asks_for_nothing(rig):
    core = rig.index()
    rig.nightly.publish("torch", dev(), requires=["rocm-sdk-core"])
    core.publish("rocm_sdk_core", "10.1.0")
    core.publish("rocm_sdk_core", f"10.2.0a{stamp()}")
    core.publish("rocm-sdk-devel", f"10.2.0a{stamp()}")
    rig.releases.publish("rocm-sdk-core", "99.0")
    nightly = [{"index": rig.nightly.url, "packages": "torch"}, {"index": core.url, "packages": "rocm-sdk-*"}]
    assert versions(rig.configure(nightly=nightly).resolve()) == {
        "torch": dev(),
        "rocm-sdk-core": f"10.2.0a{stamp()}",
    }


@pytest.mark.parametrize("status", [404, 403])
def test_an_index_that_lacks_a_bound_dependency_never_falls_back_to_a_release(rig, status):
    rig.nightly.missing = status
    rig.releases.publish("app", "1.0", requires=["sdk-core"])
    rig.releases.publish("sdk-core", "1.0")
    message = failure(rig.configure("sdk-*", packages="app").install())
    assert f"sdk-core must come from {rig.nightly.url}, which answers {status}" in message
    assert not rig.lock.exists()


def test_ordinary_packages_stay_releases_of_the_default_index(rig):
    rig.nightly.publish("lib", dev(), requires=["numpy", "six"])
    rig.nightly.publish("six", "1.0")
    rig.nightly.publish("numpy", dev(0, "3.0"))
    rig.nightly.publish("numpy", "2.5")
    for name, version in [("six", "1.17"), ("numpy", "2.1"), ("numpy", "2.2rc1")]:
        rig.releases.publish(name, version)
    rig.releases.publish("six", "1.18", yanked=True)
    rig.releases.publish("six", "1.19", tag="cp27-cp27m-win32")
    record = rig.configure("lib").resolve()
    assert versions(record) == {"lib": dev(), "numpy": "2.1", "six": "1.17"}
    assert package(record, "six").origin == rig.releases.url


def test_a_default_index_that_is_down_is_not_replaced_by_the_nightly_one(rig):
    rig.nightly.publish("lib", dev(), requires=["six"])
    rig.nightly.publish("six", dev())
    rig.releases.fail("/six/", *[503] * 5)
    assert "HTTP 503" in failure(rig.configure("lib").resolve())


def test_a_package_asked_for_as_a_release_is_never_taken_from_the_nightly_index(rig):
    rig.nightly.publish("lib", dev())
    rig.nightly.publish("six", dev())
    assert f"{rig.releases.url} has no six" in failure(rig.configure("lib", packages="six").resolve())


def test_an_index_that_forwards_to_the_default_one_does_not_have_the_package(rig):
    rig.releases.publish("lib", "9.0", uploaded=day())
    rig.nightly.redirects["/simple/lib/"] = f"{rig.releases.url}lib/"
    assert "only redirects to the default index" in failure(rig.configure("lib").resolve())


@pytest.mark.parametrize("also_asked_for", [[], ["triton"]])
def test_a_version_that_only_the_nightly_index_has_is_found_unbound(rig, also_asked_for):
    rig.nightly.publish("torch", dev(), requires=["triton==3.9.0+gitfc8d31a5"])
    rig.nightly.publish("triton", "3.9.0+gitfc8d31a5", uploaded=day(30))
    rig.nightly.publish("triton", "3.9.0+git0123abcd", uploaded=day(2))
    rig.releases.publish("triton", "3.9.0")
    record = rig.configure("torch", packages=also_asked_for).resolve()
    assert versions(record)["triton"] == "3.9.0+gitfc8d31a5"
    assert (package(record, "triton").kind, package(record, "triton").commit) == ("nightly", "fc8d31a5")


def test_extras_and_constraints_are_honoured(rig):
    rig.nightly.publish("plugin", dev(), requires=["device-a; extra == 'a'", "device-b; extra == 'b'"])
    rig.nightly.publish("device-a", dev())
    for version in ("0.11.2", "0.12.0"):
        rig.releases.publish("jax", version)
    rig.configure("plugin[a]", packages="jax", constraints=["jax == 0.11.*", "unused<1"])
    assert versions(rig.resolve()) == {"plugin": dev(), "device-a": dev(), "jax": "0.11.2"}


def test_a_pinned_package_has_its_origin_checked_and_not_its_age(rig):
    rig.nightly.publish("lib", dev(400))
    rig.releases.publish("lib", "9.0")
    record = rig.configure(pinned=[{"index": rig.nightly.url, "packages": "lib"}]).resolve()
    assert versions(record) == {"lib": dev(400)}
    assert package(record, "lib").kind == "pinned"


def test_a_nightly_may_live_on_the_default_index(rig):
    rig.releases.publish("lib-nightly", dev(), requires=["six"])
    rig.releases.publish("six", "1.0")
    record = rig.configure(nightly=[{"index": "default", "packages": "lib-nightly"}]).resolve()
    assert {p.name: p.kind for p in record.packages} == {"lib-nightly": "nightly", "six": "release"}


def test_a_release_under_another_name_cannot_overwrite_the_nightly(rig):
    def files(code):
        return {"flow/__init__.py": code, "flow/ops.py": code, "tests/__init__.py": code}

    rig.nightly.publish("flow-nightly", dev(), files("nightly = True"))
    rig.releases.publish("flow", "9.0", files("nightly = False"))
    rig.releases.publish("addon", "1.0", requires=["flow"])
    rig.releases.publish("untidy", "1.0", {"untidy.py": "", "tests/__init__.py": ""})
    assert rig.configure("flow-nightly", packages="untidy").install().ok
    message = failure(rig.configure("flow-nightly", packages="addon").install())
    assert "flow-nightly was verified, but flow 9.0 installs the same files" in message


def test_patterns_that_match_nothing_prove_nothing(rig):
    rig.releases.publish("six", "1.0")
    assert "No nightly package" in failure(rig.configure("typo-*", packages="six").resolve())


def test_the_jobs_own_resolver_settings_steer_nothing(rig, monkeypatch):
    other = rig.index()
    other.publish("lib", "9.0")
    rig.nightly.publish("lib", dev(), requires=["six"])
    for version in ("1.0", "2.0", "3.0rc1"):
        rig.releases.publish("six", version)
    (rig.root / "uv.toml").write_text('resolution = "lowest"\n')
    for name in ("UV_INDEX", "UV_EXTRA_INDEX_URL", "PIP_INDEX_URL"):
        monkeypatch.setenv(name, other.url)
    monkeypatch.setenv("UV_PRERELEASE", "allow")
    monkeypatch.setenv("UV_CONFIG_FILE", str(rig.root / "uv.toml"))
    assert versions(rig.configure("lib").install()) == {"lib": dev(), "six": "2.0"}
    assert other.requests == []


def test_requirements_files_are_read_as_people_save_them(rig):
    rig.nightly.publish("lib", dev())
    for name, version in [("lib", "9.0"), ("six", "1.0"), ("six", "2.0"), ("attrs", "1.0")]:
        rig.releases.publish(name, version)
    hosted = rig.index()
    direct = hosted.publish("direct", "4.0")
    (rig.root / "ci").mkdir()
    text = "# é\r\nlib\r\nsix  # why\r\n-r more.txt\r\n-c limits.txt\r\nwin; sys_platform == 'win32'\r\n"
    (rig.root / "ci/all.txt").write_bytes(text.encode("utf-16"))
    (rig.root / "ci/more.txt").write_text(
        f"attrs \\\n >=1\ndirect @ {hosted.address}/files/{direct.filename}"
    )
    (rig.root / "ci/limits.txt").write_text("\ufeffsix<2\n")
    expected = {"lib": dev(), "six": "1.0", "attrs": "1.0", "direct": "4.0"}
    assert versions(rig.configure("lib", requirements="ci/all.txt").install()) == expected
    assert versions(rig.install(lock=rig.lock)) == expected


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("--extra-index-url http://127.0.0.1:1/", "line 1: --extra-index-url cannot be used"),
        ("lib @ http://127.0.0.1:1/lib-9-py3-none-any.whl", "lib is bound to an index"),
        ("-r requirements.txt", "includes itself"),
        ("six = 1", "is not a requirement"),
    ],
)
def test_a_requirements_file_cannot_go_around_the_binding(rig, line, problem):
    (rig.root / "requirements.txt").write_text(line)
    with pytest.raises(UsageError, match=problem):
        rig.configure("lib", requirements="requirements.txt").install()
    assert not rig.record().ok


def test_a_nightly_that_is_only_a_source_archive_is_built(rig, tmp_path):
    version = f"10.2.0a{stamp()}"
    write_project(tmp_path / "tree", build_wheel("rocm", version), build_requires=["tool"])
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        tar.add(tmp_path / "tree", f"rocm-{version}")
    rig.nightly.pages[f"/rocm-{version}.tar.gz"] = "application/gzip", archive.getvalue()
    rig.nightly.pages["/simple/rocm/"] = "text/html", f'<a href="/rocm-{version}.tar.gz">x</a>'.encode()
    rig.releases.publish("tool", "1.0")
    assert versions(rig.configure("rocm").install()) == {"rocm": version}
    assert versions(rig.install(lock=rig.lock)) == {"rocm": version}
    assert rig.python("import rocm; print(rocm.__version__)") == version
