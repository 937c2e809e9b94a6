"""What a wheel's user is told to install."""

import pytest

from opdoctor.diagnosis.actions import Inquire, Install
from opdoctor.diagnosis.findings import Fix
from opdoctor.fixes.changes import Changes
from opdoctor.target.target import choose_target
from opdoctor.text import say
from opdoctor_checks.knowledge.cures import Setup, Wheel, cure, gpu_framework

INDEX = "https://download.pytorch.org/whl"
OLD_VISION, TEXT = Wheel("torchvision", "0.21.0"), Wheel("torchtext", "0.18.0")


def arguments(fix, *others):
    """As for a log, where nothing is known of what else is installed."""
    target = choose_target(static=True, target="none", python=None, host=None, sysroot=None)
    (command,) = Changes(target, None, [fix, *others]).settle(fix).commands
    return command.replace("python -m pip install ", "")


@pytest.mark.parametrize(
    ("wheel", "setup", "expected"),
    [
        (OLD_VISION, Setup(version="2.7.1+cu126"), "torchvision==0.22.1"),
        (OLD_VISION, Setup(version="2.7.1+cpu"), f"--index-url {INDEX}/cpu torchvision==0.22.1"),
        (
            OLD_VISION,
            Setup(version="2.6.0+rocm6.2.4"),
            f"--force-reinstall --no-deps --index-url {INDEX}/rocm6.2.4 torchvision==0.21.0",
        ),
        (OLD_VISION, Setup(version="2.99.0"), "--upgrade torchvision torch==2.99.0"),
        (
            Wheel("tensorflow_text", "2.14.0"),
            Setup("tensorflow-cpu", "2.15.1", "3.11"),
            "--no-deps tensorflow-text==2.15.0",
        ),
        (
            TEXT,
            Setup(version="2.7.1+cpu", others={"torchvision": "0.22.1", "numpy": "2.0"}),
            f"--extra-index-url {INDEX}/cpu torch==2.3.1 torchtext==0.18.0 torchvision==0.18.1",
        ),
        # The build of 2.6 for the installed toolkit has another string ABI.
        (Wheel("acme", binds=["2.6.0"]), Setup("torch", "2.7.1+cu128"), "torch==2.6.0"),
        (
            Wheel("acme", binds=["2.6.0"]),
            Setup("torch", "2.7.1+cu118"),
            f"--extra-index-url {INDEX}/cu118 torch==2.6.0",
        ),
    ],
)
def test_the_command(wheel, setup, expected):
    assert arguments(cure(wheel, setup)) == expected


def test_one_build_for_each_framework():
    compiled = arguments(cure(Wheel("flash_attn", "2.5.8"), Setup(version="2.4.0")))
    assert compiled.startswith("FLASH_ATTENTION_FORCE_BUILD=TRUE ")
    assert compiled.endswith("--no-binary flash-attn flash-attn==2.5.8")
    ready = arguments(cure(Wheel("torch-scatter", "2.1.1"), Setup(version="2.4.1+cu118")))
    assert ready.endswith("https://data.pyg.org/whl/torch-2.4.0+cu118.html torch-scatter")


def test_without_the_frameworks_version_it_is_asked_for():
    fix = cure(OLD_VISION)
    assert fix.actions == (Inquire("python -c 'import torch; print(torch.__version__)'"),)
    assert "torchvision==0.22.1 for torch 2.7.1" in fix.text


@pytest.mark.parametrize(
    ("wheel", "setup"),
    [
        (OLD_VISION, Setup(version="2.8.0a0+5228986c39.nv25.05")),
        (TEXT, Setup(version="2.7.1", python="3.13")),
        (Wheel("acme", "1.0"), Setup("torch", "2.7.1")),
        (Wheel("torch", "2.7.1"), Setup("torch", "2.7.1")),
    ],
)
def test_no_command_is_made_up(wheel, setup):
    fix = cure(wheel, setup)
    assert fix is None or not (fix.actions or fix.commands)


def test_the_gpu_build_of_the_same_release():
    fix = gpu_framework("xformers", Setup("torch", "2.7.1+cpu"))
    assert arguments(fix) == f"--extra-index-url {INDEX}/cu126 torch==2.7.1+cu126"


def test_a_package_is_moved_by_one_fix_only():
    alone = Install("torchvision", "==0.22.1")
    all_of_them = Install("torch", "==2.3.1", together=("torchvision==0.18.1",))
    alone, all_of_them = (Fix(say("none"), actions=(each,)) for each in (alone, all_of_them))
    assert arguments(alone, all_of_them) == "torch==2.3.1 torchvision==0.18.1"
