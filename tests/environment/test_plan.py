"""One plan satisfies every installed package, with the smallest change."""

import sys

import pytest

INDEX = "https://download.pytorch.org/whl"
pytestmark = pytest.mark.skipif(
    sys.version_info >= (3, 12), reason="these releases have no wheels for a later Python"
)


@pytest.fixture
def torch(env):
    def install(version, *companions):
        env.install("torch", version, native=1)
        for each in companions:
            name, release, wanted = each.split()
            env.install(name, release, f"torch{wanted}", native=1)

    return install


def test_the_companion_moves_and_not_the_framework(env, torch):
    torch("2.7.1", "torchaudio 2.7.1 ==2.7.1", "torchvision 0.21.0 ==2.6.0")
    assert env.plan("--static") == ["install torchvision==0.22.1"]


def test_two_companions_move_in_one_command_and_keep_the_flavour(env, torch):
    torch("2.7.1+cpu", "torchaudio 2.6.0 ==2.6.0", "torchvision 0.23.0 ==2.8.0")
    wanted = "torchaudio==2.7.1 torchvision==0.22.1"
    assert env.plan("--static") == [f"install --index-url {INDEX}/cpu {wanted}"]


def test_a_companion_that_another_package_pins_stays(env, torch):
    torch("2.7.1+cpu", "torchaudio 2.7.1 ==2.7.1", "torchvision 0.21.0 ==2.6.0")
    env.install("app", "1.0", "torchvision<0.22")
    wanted = "torch==2.6.0 torchaudio==2.6.0"
    assert env.plan("--static") == [f"install --extra-index-url {INDEX}/cpu {wanted}"]
    assert "0.22.1" not in env.report("--static")["plan"]["text"]


def test_a_pin_that_agrees_with_the_old_companion_is_met_too(env, torch):
    torch("2.7.1", "torchvision 0.21.0 ==2.6.0")
    env.install("app", "1.0", "torch==2.6.0")
    assert env.plan("--static") == ["install torch==2.6.0"]


def test_a_stale_pin_alone_moves_no_framework(env, torch):
    torch("2.7.1", "torchvision 0.21.0 ==2.6.0")
    env.install("app", "1.0", "torch<2.2")
    assert env.plan("--static") == ["install torchvision==0.22.1"]


def test_a_stranger_takes_the_framework_and_its_companions_along(env, torch):
    torch("2.7.1", "torchvision 0.22.1 ==2.7.1", "acme 1.0 ==2.5.1")
    assert env.plan("--static") == ["install torch==2.5.1 torchvision==0.20.1"]


@pytest.mark.parametrize("rival", ["rival 1.0 >=2.7", "rival 1.0 >=2"])
def test_no_consistent_set(rival, env, torch):
    """The second declares nothing against it, but is compiled for the installed series."""
    torch("2.7.1", "torchvision 0.22.1 ==2.7.1", "acme 1.0 ==2.5.1", rival)
    plan = env.report("--static")["plan"]
    assert plan["commands"] == []
    assert all(
        each in plan["text"] for each in ("acme 1.0 needs torch==2.5.1", "rival 1.0", "choices")
    )
    assert "torchvision" not in plan["text"]


def test_a_dependent_may_name_its_releases_under_an_extra(env, torch):
    torch("2.7.1", "acme 1.0 ==2.5.1")
    env.install("acme-part", "1.0", "torch", "torch<2.6; extra == 'torch'", native=1)
    assert env.plan("--static") == ["install torch==2.5.1"]


def test_only_the_tightest_bounds_are_written(env):
    env.install("base", "3.0")
    env.install("other", "1.0", "base>=1.2", "base!=1.7", "base<2.0.0")
    env.install("onnxruntime", "1.20.1", "base>1,<2", native=1, code="from base import old")
    assert env.plan() in (["install 'base!=1.7,<2,>=1.2'"], ["install 'base!=1.7,<2.0.0,>=1.2'"])


def test_another_name_of_the_framework_is_kept(env):
    env.install("tensorflow-cpu", "2.15.1", module="tensorflow", native=1)
    (env.site / "tensorflow/libtensorflow_framework.so.2").write_bytes(env.library)
    env.install("tensorflow-text", "2.14.0", "tensorflow<2.15,>=2.14.0", native=1)
    assert env.plan("--static") == ["install --no-deps tensorflow-text==2.15.0"]


def test_uv_needs_no_pip(env, torch):
    torch("2.7.1", "torchvision 0.21.0 ==2.6.0")
    env.made_by("uv")
    assert env.plan("--static") == [f"uv pip install --python {env.python} torchvision==0.22.1"]
