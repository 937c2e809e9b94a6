"""`opdoctor` with no command, and `opdoctor check NAME`."""

import json
import re

import pytest
from support import ids, opdoctor, wording

RUNTIME = ("onnxruntime", "1.20.1")
MARK = "open('imported', 'w')"


def lines(report):
    return {each["name"]: each["status"] for each in report["packages"]}


def test_a_healthy_environment_is_listed_and_not_imported(env, work):
    env.install(*RUNTIME, native=1, code=MARK)
    env.install("acme-ops", "1.0", "onnxruntime", native=1, code=MARK)
    env.install("acme-pure", "1.0", "onnxruntime")
    env.install("unrelated", "1.0", native=1)
    report = env.report("--strict")
    assert lines(report) == {"onnxruntime": "pass", "acme-ops": "pass"}
    assert (report["verdict"], report["plan"], (work / "imported").exists()) == (
        "pass",
        None,
        False,
    )


def test_a_dependent_is_known_by_its_binary_and_in_an_editable_install(env, sh, work):
    env.install(*RUNTIME, native=1)
    sh("""mkdir -p project/mine; touch project/setup.py project/mine/__init__.py
    lib project/mine/libops.so 'void* RegisterCustomOps(void* a, void* b) { return 0; }'""")
    env.install("mine", "0.1", module="finder")
    origin = {"url": (work / "project").as_uri(), "dir_info": {"editable": True}}
    (env.site / "mine-0.1.dist-info/direct_url.json").write_text(json.dumps(origin))
    assert "mine" in lines(env.report("--static"))


@pytest.mark.parametrize("flags", [(), ("--static",)])
def test_an_egg_is_judged_and_never_sought_on_an_index(env, sh, flags):
    env.install(*RUNTIME, native=1)
    egg = env.site / "my_ops-0.0.0-py3.11-linux-x86_64.egg"
    (egg / "EGG-INFO").mkdir(parents=True)
    (env.site / "easy-install.pth").write_text(f"./{egg.name}\n")
    sh(f"lib {egg}/libops.so 'int gone(void); int RegisterCustomOps() {{ return gone(); }}'")
    report = env.report(*flags)
    assert lines(report)["my-ops"] == "fail"
    assert not any("my-ops" in each for each in report["plan"]["commands"])


def test_with_no_runtime_there_is_no_pass(env):
    assert env.report()["verdict"] == env.report("--static")["verdict"] == "incomplete"
    assert opdoctor("--python", env.python, "--strict").returncode == 1


def test_a_missing_requirement_is_an_error_only_if_the_import_fails(env):
    env.install(*RUNTIME, native=1)
    env.install("acme", "1.0", "onnxruntime", "pillow>=5", native=1)
    assert env.report()["verdict"] == "pass"
    env.install("acme", "1.0", "onnxruntime", "pillow>=5", native=1, code="import PIL")
    assert lines(env.report()) == {"onnxruntime": "pass", "acme": "fail"}
    assert env.plan() == env.plan("check", "acme") == ["install 'pillow>=5'"]
    assert env.report("env")["verdict"] == env.report("--static")["verdict"] == "incomplete"


def test_the_unmet_requirement_that_the_failure_names_is_the_one_to_meet(env):
    env.install("base", "1.0")
    env.install("other", "1.0")
    env.install(*RUNTIME, "base>=2", "other>=2", native=1, code="from base import new")
    assert env.plan() == ["install 'base>=2'"]


def test_a_missing_requirement_is_not_blamed_for_another_failure(env):
    env.install(*RUNTIME, "readline3", native=1, code="raise OSError('DllMain failed')")
    assert env.plan() == []


def test_a_source_tree_on_pythonpath_is_what_is_judged(env, work):
    env.install(*RUNTIME, native=1)
    (work / "source/onnxruntime").mkdir(parents=True)
    (work / "source/setup.py").touch()
    (work / "source/onnxruntime/__init__.py").write_text("from . import libnative")
    report = env.report(PYTHONPATH=f"{work}/source")
    assert ids(report, "error") == ["source-tree-shadows-install"]


def test_nothing_is_imported_from_the_working_directory(env, work):
    env.install(*RUNTIME, "absent", native=1, code="import json, base")
    env.install("base", "1.0")
    for name in ("onnxruntime", "base", "json"):
        (work / f"{name}.py").write_text(MARK)
    assert (env.report()["verdict"], (work / "imported").exists()) == ("pass", False)


def test_a_companion_without_its_runtime(env):
    env.install("acme", "1.0", "onnxruntime==1.20.1", native=1, code="import onnxruntime")
    assert env.plan() == ["install onnxruntime==1.20.1"]


def test_what_depends_on_a_broken_runtime_gets_no_tick(env):
    env.install(*RUNTIME, native=1)
    env.install("acme", "1.0", "onnxruntime", native=1, code="import onnxruntime")
    (env.site / "onnxruntime/libnative.so").unlink()
    report = env.report()
    assert ids(report, "error") == ["installed-files-missing"]
    assert lines(report)["onnxruntime"] == "fail"
    assert lines(report)["acme"] == "undecided"


@pytest.mark.parametrize("name", ["acme-ops", "Acme_Ops", "acme", "acme.version"])
def test_check_takes_a_distributions_or_a_modules_name(name, env):
    env.install("acme-ops", "1.0", module="acme", native=1, code="raise ImportError('no')")
    assert env.report("check", name)["verdict"] == "fail"


def test_a_path_wins_over_a_name(env, work):
    env.install("acme", "1.0", native=1, code="raise ImportError('no')")
    (work / "acme").write_bytes(env.library)
    assert env.report("check", "acme")["libraries"] == ["acme"]


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["check", "nowhere"], "has no package of that name"),
        (["check", "acme.onnx"], "acme.onnx does not exist"),
        (["check", "--no-config"], ""),
        (["--static", "--try"], "--try runs code"),
        (["--python", "/bin/true"], "does not answer as a Python"),
        (["--static", "check", "acme"], "Put --static after the command"),
    ],
)
def test_what_is_refused(arguments, says, env):
    env.install("acme", "1.0")
    done = opdoctor(*arguments, environ={"VIRTUAL_ENV": str(env.folder)})
    assert (done.returncode, says in done.stderr, "Traceback" in done.stderr) == (2, True, False)


@pytest.mark.parametrize("damage", [b"", b"\xff\xfe\0a,b\n" * 9, b'"unclosed,,\n' + b"x" * 200_000])
def test_damaged_metadata_is_no_crash(damage, env):
    env.install(*RUNTIME, native=1)
    for name in ("RECORD", "METADATA", "direct_url.json"):
        (env.site / "onnxruntime-1.20.1.dist-info" / name).write_bytes(damage)
    assert not ids(env.report(), "error")


def test_the_same_faults_in_env(env):
    env.install("onnxruntime-gpu", "1.22.0", module="onnxruntime", native=900)
    env.install(*RUNTIME, native=1)
    described = json.loads(opdoctor("env", "--python", env.python, "--format", "json").stdout)
    assert described["verdict"] == "fail"
    # `env` is for posting, so it hides the user's name in the interpreter's path.
    posted, own = (
        [re.sub(r"\S+/bin/python", "python", wording(each)) for each in report["findings"]]
        for report in (described, env.report())
    )
    assert posted == own
