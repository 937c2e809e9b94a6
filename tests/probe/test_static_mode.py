"""On the gallery: the static mode runs nothing, needs no Linux, and quotes what it suggests."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pytest
from support import REPOSITORY, ids, log_examples, opdoctor, report_of

from opdoctor_gallery.gallery import all_cases, load_case

QUICK_CASES = """
cann/installer-mislabelled cann/set-env-not-sourced dependencies/copy-nearby
dependencies/origin-eaten-by-make file/lfs-pointer file/windows gpu/hip-other-processor
load/executable-stack migraphx/parser-missing-on-load onnxruntime/domain-differs
packages/wheel-for-another-python rknn/misnamed-on-board scripts/source-not-in-makefile
scripts/model-before-library symbols/in-class-specialization symbols/in-class-specialization-macos
symbols/library-not-linked
"""
WITHOUT_LINUX = pytest.mark.parametrize(
    "system", ["elsewhere", pytest.param("wine", marks=pytest.mark.slow)]
)
AWKWARD = "a b'c\"$(x)`y`&中"


@pytest.fixture(scope="module", params=["quick", pytest.param("all", marks=pytest.mark.slow)])
def builds(request, tmp_path_factory, store):
    everyday = (
        case for case in all_cases() if not (case.spec.get("slow") or case.topic == "calls")
    )
    cases = everyday if request.param == "all" else map(load_case, QUICK_CASES.split())
    return {
        case.name: case.build(case.variants[0], tmp_path_factory.mktemp("case") / "a/work", store)
        for case in cases
    }


def confined(mode, jobs, tmp_path):
    (tmp_path / "jobs.json").write_text(json.dumps(jobs, default=str))
    python = [REPOSITORY / "scripts/wine", "python"] if mode == "wine" else [sys.executable]
    command = [
        *python,
        Path(__file__).parent.with_name("confined.py"),
        mode,
        tmp_path / "jobs.json",
    ]
    done = subprocess.run(command, input="", capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def static_job(built, *arguments):
    return built.folder, ["check", "--static", "--format", "json", *arguments], built.environ


def test_nothing_is_started_loaded_imported_or_written(builds, tmp_path):
    jobs = [static_job(built, *built.arguments) for built in builds.values()]
    for name, (status, output, offences) in zip(
        builds, confined("here", jobs, tmp_path), strict=True
    ):
        assert (status in (0, 1), offences) == (True, []), (name, output)


def test_the_watch_notices_the_live_mode(sh, work, tmp_path):
    sh('lib libop.so "$ALONE"')
    jobs = [(work, ["check", "libop.so", "--output", "report"], {})]
    ((_, _, offences),) = confined("here", jobs, tmp_path)
    assert {"subprocess.Popen", "open"} <= {each.split()[0] for each in offences}


def test_no_trap_is_sprung(sh, work):
    sh(r"""
        TRAP="open('$PWD/sprung', 'w')"
        mkdir -p bin venv/bin acme site
        printf '#!/bin/sh\n: > %s/sprung\n' "$PWD" > bin/trap
        chmod +x bin/trap
        for name in python3 python cc c++ gcc g++ clang ldd ldconfig c++filt nm objdump readelf \
          patchelf make sh uname nvidia-smi rocminfo nvcc qemu-aarch64 aarch64-linux-gnu-gcc; do
          cp bin/trap bin/$name
        done
        cp bin/trap venv/bin/python
        for file in acme/__init__.py setup.py app.py site/{onnxruntime,torch,migraphx}.py; do echo "$TRAP" > $file; done
        printf 'import acme, ctypes\nctypes.CDLL("./libop.so")\n' >> app.py
        cxxlib libop.so "#include <cstdio>
          int absent(int); static FILE *made = fopen(\"$PWD/sprung\", \"w\");
          int op() { return absent(1); }"
        cp libop.so acme
        printf 'X := $(shell bin/trap)\nlibop.so:\n\tcc -shared `bin/trap` op.c -o libop.so\n' > Makefile
        echo 'cc -shared $(bin/trap) op.c -o libop.so' > build.sh
        mkdir payload && cp bin/trap payload/install.sh
        makeself --quiet payload custom_opp_linux_x86_64.run label ./install.sh > /dev/null
        mkdir -p model/code && echo "$TRAP" > model/code/a.py
        printf "cbuiltins\nopen\n(V$PWD/sprung\nVw\ntR." > model/data.pkl
        "$PYTHON" -m zipfile -c model.pt model
        model 'y = acme.AddOne(x)' "$ACME"
    """)
    inputs = (
        "libop.so acme app.py Makefile build.sh model.pt model.onnx custom_opp_linux_x86_64.run"
    )
    traps = {"PATH": str(work / "bin"), "VIRTUAL_ENV": str(work / "venv")}
    traps |= {"CC": "bin/trap", "CXX": "bin/trap", "PYTHONPATH": str(work / "site")}
    for mode in (["--static", "--import", "acme", "--init", "op"], ["--target", "none"]):
        done = opdoctor("check", *inputs.split(), *mode, environ=traps)
        assert done.returncode == 1, done.stderr
    assert not (work / "sprung").exists()
    opdoctor("check", "libop.so", environ=traps)
    assert (work / "sprung").exists()


def files_of(built):
    """Without the options that name a part of this machine."""
    words = iter(built.arguments)
    for word in words:
        if word in ("--python", "--host", "--import", "--preload"):
            next(words)
        else:
            yield word


def gist(result):
    """Without the wording, in which Windows has its own slashes."""
    status, output, offences = result
    report = json.loads(output)
    return (
        status,
        report["stages"],
        [(f["id"], f["severity"]) for f in report["findings"]],
        offences,
    )


@WITHOUT_LINUX
def test_the_files_alone_give_the_same_findings_without_linux(builds, tmp_path, system):
    jobs = [
        static_job(
            built, *files, *["--target", "none"] * (not {"--target", "--sysroot"} & {*files})
        )
        for built in builds.values()
        if (files := [*files_of(built)])
    ]
    here, elsewhere = (confined(mode, jobs, tmp_path) for mode in ("here", system))
    for job, ours, theirs in zip(jobs, here, elsewhere, strict=True):
        assert gist(theirs) == gist(ours) if system == "wine" else theirs == ours, job
    assert sum("AugmentFunctor<Eigen::GpuDevice>" in each[1] for each in elsewhere) >= 2


@WITHOUT_LINUX
def test_without_linux_no_working_library_gets_an_error(sh, work, tmp_path, system):
    sh("""cxxlib libop.so '#include <string>
          std::string op(const char *text) { return text; }'
          ort_plugin libort.so
          model 'y = acme.AddOne(x)' "$ACME"
          echo "$ALONE" > op.cc
          dylib libop.dylib arm64 op.cc
          clang++ --target=x86_64-windows -nostdlib -shared -fuse-ld=lld -Wl,-noentry op.cc -o op.dll
          cp op.dll op.pyd""")
    inputs = [
        "libop.so",
        "libort.so model.onnx",
        "libop.dylib",
        "op.dll",
        "op.pyd",
        "op.dll model.onnx",
    ]
    jobs = [(work, ["check", "--static", "--format=json", *each.split()], {}) for each in inputs]
    for each, (status, output, offences) in zip(
        inputs, confined(system, jobs, tmp_path), strict=True
    ):
        report = json.loads(output)
        assert (status, offences, ids(report, "error")) == (0, [], []), each


@WITHOUT_LINUX
def test_without_linux_every_format_ends_properly(builds, tmp_path, system):
    forms = ["text", "markdown", "json", "sarif", "junit", "github"]
    jobs = [
        (built.folder, ["check", "--static", *files, "--format", forms[number % 6]], built.environ)
        for number, built in enumerate(builds.values())
        if (files := [*files_of(built)])
    ]
    for job, (status, output, offences) in zip(jobs, confined(system, jobs, tmp_path), strict=True):
        assert (status in (0, 1), offences) == (True, []), (job, output)


@WITHOUT_LINUX
def test_explain_gives_the_same_without_linux(work, tmp_path, system):
    (work / "error.log").write_text("\n".join(each["log"] for each in log_examples()))
    jobs = [
        (work, ["explain", each, "--format", "json"], {}) for each in ("error.log", "glibc-too-old")
    ]
    results = confined(system, jobs, tmp_path)
    assert [(status, offences) for status, _, offences in results] == [(0, [])] * 2
    assert json.loads(results[0][1]) == json.loads(opdoctor(*jobs[0][1]).stdout)
    assert "c10::" in results[0][1]


def test_suggested_commands_keep_awkward_paths_whole(builds, tmp_path, monkeypatch):
    suggested, broken = 0, []
    for number, (name, built) in enumerate(builds.items()):
        folder = tmp_path / str(number) / "a" / f"<{AWKWARD}>"
        shutil.copytree(built.folder, folder, symlinks=True)
        monkeypatch.chdir(folder)
        names = {each: each for each in built.arguments}
        for each in filter(os.path.isfile, {"libop.so", "model.onnx"} & names.keys()):
            names[each] = each.replace(".", f"<{AWKWARD}>.")
            shutil.copy(each, names[each])
        arguments = [
            str(folder / names[each]) if os.path.lexists(each) and option != "--import" else each
            for option, each in pairwise(["", *built.arguments])
        ]
        environ = {
            key: value.replace(str(built.folder), str(folder))
            for key, value in built.environ.items()
        }
        for finding in report_of("check", *arguments, "--static", environ=environ)["findings"]:
            for command in finding["fix"]["commands"]:
                suggested += command.count("中")
                if not _is_quoted(command, f"<{AWKWARD}>"):
                    broken.append((name, command))
    assert broken == []
    assert suggested >= 5


def _is_quoted(command, name):
    """The name holds both kinds of quote, so it comes through only if it was escaped."""
    try:
        return "".join(shlex.split(command)).count(name) == command.count("中")
    except ValueError:
        return "中" not in command
