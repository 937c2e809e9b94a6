"""`--try`, with the real pip and uv, and a folder of wheels as their index."""

import pytest

NEEDS_NEW = "from base import new"


@pytest.fixture(params=["pip", "uv"])
def broken(request, env):
    env.made_by(request.param)
    env.install("kept", "1.0")
    env.install("base", "1.0", "kept")
    env.install("onnxruntime", "1.20.1", "base>=2", native=1, code=NEEDS_NEW)
    env.publish("unrelated", "1.0")
    return env


def test_a_plan_that_cures_is_verified_and_nothing_is_changed(broken):
    broken.publish("base", "2.0", "kept", code="import kept; new = 1")
    before = broken.contents()
    plan = broken.report("--try")["plan"]
    assert (plan["verified"], broken.contents()) == (True, before)
    broken.paste(plan["commands"])
    assert broken.report()["verdict"] == "pass"


def test_a_plan_that_does_not_cure(broken):
    broken.publish("base", "2.0")
    plan = broken.report("check", "onnxruntime", "--try")["plan"]
    assert (plan["verified"], "cannot import name 'new'" in plan["text"]) == (False, True)


def test_a_plan_whose_new_release_breaks_another_package(broken):
    broken.install("bystander", "1.0", "kept<2")
    broken.publish("kept", "2.0")
    broken.publish("base", "2.0", "kept>=2", code="new = 1")
    plan = broken.report("--try")["plan"]
    assert (plan["verified"], "bystander 1.0 needs kept<2" in plan["text"]) == (False, True)


def test_a_plan_that_does_not_install(broken):
    plan = broken.report("--try")["plan"]
    assert (plan["verified"], "installing failed" in plan["text"]) == (False, True)
    assert "installing failed" not in broken.report()["plan"]["text"]


def test_an_uninstall_is_tried_without_uninstalling(env):
    env.made_by("uv")
    gpu = {"module": "onnxruntime", "native": 900}
    env.install("onnxruntime-gpu", "1.22.0", **gpu)
    env.install("onnxruntime", "1.20.1", native=1)
    env.publish("onnxruntime-gpu", "1.22.0", **gpu)
    before = env.contents()
    assert (env.report("--try")["plan"]["verified"], env.contents()) == (True, before)


def test_a_target_in_pips_settings_is_left_alone(env, work):
    env.made_by("pip")
    with (env.folder / "pip.conf").open("a") as settings:
        settings.write(f"target = {work}/theirs\n")
    env.install("onnxruntime", "1.20.1", "base", native=1, code="import base")
    env.publish("base", "1.0")
    assert (env.report("--try")["plan"]["verified"], (work / "theirs").exists()) == (True, False)
