"""A nightly is recent, or the install says why it is not."""

import datetime as dt
import json

from collective_ci.install.api import available_nights
from tests.install.rig import day, dev, failure, package, stamp, versions

STALE = "stale_nightly"


def test_a_frozen_index_is_named_as_such_with_the_same_subject_each_night(rig):
    rig.nightly.publish("lib", dev(58))
    first = rig.configure("lib").install()
    assert failure(first, STALE).splitlines() == [
        f"lib is 58 days old: {dev(58)}, limit 3 days.",
        f"{rig.nightly.url} has published nothing newer, so it is frozen or has moved.",
        "Point install.nightly[0].index at the current index, or raise max-age.",
    ]
    assert package(first, "lib").age_days == 58
    assert not list(rig.venv.glob("lib/*/site-packages/lib"))
    rig.nightly.publish("lib", dev(57))
    assert rig.resolve().failure.subject == first.failure.subject


def test_the_limit_is_inclusive_and_can_be_set_for_each_entry(rig):
    rig.nightly.publish("daily", dev(3))
    rig.nightly.publish("weekly", dev(8))
    entries = [{"index": rig.nightly.url, "packages": name} for name in ("daily", "weekly")]
    entries[1]["max-age"] = "7d"
    message = failure(rig.configure(nightly=entries).resolve(), STALE)
    assert message.startswith(f"weekly is 8 days old: {dev(8)}, limit 7 days.")
    assert "daily" not in message


def test_an_old_sdk_under_a_fresh_plugin_is_stale_even_when_pinned(rig):
    sdk = f"10.1.0a{stamp(120)}"
    rig.nightly.publish("plugin", dev(), requires=[f"sdk-core=={sdk}"])
    rig.nightly.publish("sdk-core", sdk)
    assert "sdk-core is 120 days old" in failure(rig.configure("plugin").resolve(), STALE)


def test_the_newest_build_wins_over_higher_and_more_stable_versions(rig):
    newest = f"2.12.0a0+rocm10.0.0a{stamp()}"
    for version in (newest, f"2.12.0a0+rocm7.0.0a{stamp(1)}", f"2.11.0+rocm10.0.0a{stamp(2)}"):
        rig.nightly.publish("torch", version)
    rig.nightly.publish("torch", "3.0", uploaded=day())
    rig.nightly.publish("torch", dev(0, "4.0"), yanked=True)
    assert versions(rig.configure("torch").resolve()) == {"torch": newest}


def test_a_companion_may_need_a_build_that_the_newest_outranks(rig):
    rig.nightly.publish("base", dev(0, "1.0"))
    rig.nightly.publish("base", dev(1, "2.0"))
    rig.nightly.publish("base", dev(40, "3.0"))
    rig.nightly.publish("addon", dev(), requires=["base>=1.5"])
    assert versions(rig.configure("base", "addon").resolve()) == {"base": dev(1, "2.0"), "addon": dev()}


def test_companions_a_day_apart_pass(rig):
    for days in (0, 1, 2):
        rig.nightly.publish("torch", f"{dev(days)}+cpu")
    for days in (0, 1):
        rig.nightly.publish("torchvision", f"{dev(days)}+cpu", requires=[f"torch=={dev(days + 1)}"])
    record = rig.configure("torch", "torchvision").resolve()
    assert versions(record) == {"torch": f"{dev(1)}+cpu", "torchvision": f"{dev()}+cpu"}
    assert record.notes == (f"torch {dev()}+cpu is newer, but does not fit the other packages.",)


def test_a_resolver_that_was_held_back_names_the_requirement(rig):
    rig.nightly.publish("lib", dev(), requires=["numpy>=2"])
    rig.nightly.publish("lib", dev(20), requires=["numpy"])
    rig.releases.publish("legacy", "1.0", requires=["numpy<2"])
    for version in ("1.26", "2.1"):
        rig.releases.publish("numpy", version)
    message = failure(rig.configure("lib", packages="legacy").resolve(), STALE)
    assert f"has {dev()}, but the resolver was held back" in message
    assert "legacy depend on numpy<2" in message
    assert "frozen" not in message


def test_a_constraint_that_holds_a_package_back_is_named(rig):
    rig.nightly.publish("jax", dev(0, "0.12.0"))
    rig.nightly.publish("jax", dev(30, "0.11.1"))
    assert "held back by your `jax==0.11.*`" in failure(rig.configure("jax==0.11.*").resolve(), STALE)


def test_a_renamed_package_points_to_its_successor(rig):
    rig.nightly.publish("jax-rocm7-plugin", dev(60))
    rig.nightly.publish("jax-rocm6-plugin", dev(300))
    rig.nightly.publish("jax-rocm10-pjrt", dev())
    rig.nightly.publish("jax-rocm10-plugin", dev())
    message = failure(rig.configure("jax-rocm7-plugin").resolve(), STALE)
    assert "Ask for jax-rocm10-plugin in install.nightly[0]" in message


def test_an_index_that_dropped_this_python_is_told_from_a_frozen_one(rig):
    rig.nightly.publish("lib", dev(30))
    rig.nightly.publish("lib", dev(), tag="cp399-cp399-linux_x86_64")
    assert "but no wheel for Python 3." in failure(rig.configure("lib").resolve(), STALE)


def test_upload_times_date_a_version_that_has_no_date(rig):
    rig.nightly.publish("vllm", "0.11.1rc8.dev14+g20261019a.cu130", uploaded=day(1))
    rig.nightly.publish("vllm", "0.12.0", uploaded=day(9))
    rig.nightly.publish("old", "2.2.0.dev0", uploaded=day(9))
    record = rig.configure("vllm", "old").resolve()
    assert failure(record, STALE).startswith("old is 9.5 days old")
    assert package(record, "vllm").built == day(1)


def test_a_new_upload_does_not_refresh_an_old_build(rig):
    rig.nightly.publish("lib", dev(30), uploaded=day())
    assert "30 days old" in failure(rig.configure("lib").resolve(), STALE)


def test_the_hosting_service_can_give_the_upload_time(rig):
    wheel = rig.nightly.publish("numpy", "2.2.0.dev0")
    files = [{"basename": wheel.filename, "upload_time": f"{day(1)} 03:04:05.678000+00:00"}]
    rig.nightly.pages["/api/numpy"] = "application/json", json.dumps({"files": files}).encode()
    entry = {
        "index": rig.nightly.url,
        "packages": "numpy",
        "upload-times": rig.nightly.address + "/api/{package}",
    }
    record = rig.configure(nightly=[entry]).resolve()
    assert record.ok
    assert package(record, "numpy").built == day(1)


def test_an_undated_package_fails_until_it_is_allowed_by_name(rig):
    rig.nightly.publish("torch", dev(), requires=["triton>=3", "helper==1.0"])
    rig.nightly.publish("triton", "3.9.0+gitfc8d31a5")
    rig.nightly.publish("helper", "1.0", requires=["inner==2.0"])
    rig.nightly.publish("inner", "2.0")
    message = failure(rig.configure("torch", allow_undated="other").resolve(), STALE)
    assert "add triton to install.allow-undated" in message
    assert "helper" not in message
    assert "inner" not in message
    assert "triton" in versions(rig.configure("torch", allow_undated="triton").resolve())


def test_allow_undated_does_not_excuse_a_known_age(rig):
    rig.nightly.publish("lib", dev(9))
    assert "9 days old" in failure(rig.configure("lib", allow_undated="lib").resolve(), STALE)


def test_a_date_chooses_that_days_builds_and_ages_them_from_it(rig):
    for days in (0, 19, 21, 40):
        rig.nightly.publish("lib", dev(days), requires=["sdk"])
        rig.nightly.publish("sdk", f"1.0a{stamp(days)}")
    record = rig.configure("lib").resolve(date=day(20))
    assert versions(record) == {"lib": dev(21), "sdk": f"1.0a{stamp(21)}"}
    assert (record.date, package(record, "lib").age_days) == (day(20), 1)
    assert rig.resolve(lock=rig.lock).date == day(20)
    assert "lib is 10 days old" in failure(rig.resolve(date=day(30)), STALE)
    assert "no build from 2020-01-01 or before" in failure(rig.resolve(date=dt.date(2020, 1, 1)))


def test_bisection_can_list_the_nights_and_hold_a_package(rig):
    for name, ages in {"a": (0, 10, 30), "b": (5, 20)}.items():
        for days in ages:
            rig.nightly.publish(name, dev(days))
    rig.nightly.publish("a", dev(7), tag="cp27-cp27m-win32")
    nights = available_nights(rig.configure("a", "b").config, rig.root)
    assert [night.date for night in nights] == [day(20), day(10), day(5), day(0)]
    assert nights[1].versions == {"a": dev(10), "b": dev(20)}
    assert versions(rig.resolve(hold={"a": dev(30)}, check_age=False)) == {"a": dev(30), "b": dev(5)}
