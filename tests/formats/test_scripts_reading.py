"""What is read out of Python text: from a script that parses, and from a pasted post."""

import os
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest
from support import REPOSITORY

import opdoctor
from opdoctor.formats.python_script import read_events
from opdoctor.formats.python_values import HOLE, text_of
from opdoctor_checks.inputs.scripts.interfaces import interfaces, is_one_of
from opdoctor_checks.inputs.scripts.pasted import findings_in_pasted_code
from opdoctor_gallery.gallery import RUNTIME_ENVIRONMENTS

POSTS = REPOSITORY.parent / "shared" / "cases"


def prints(code):
    Path("app.py").write_text(dedent(code))
    return [event for event in read_events("app.py", os.getcwd()) if event.name == "print"]


def test_paths_come_out_as_python_computes_them(work):
    Path("lib.1.so").touch()
    Path("settings.py").write_text("import os\nROOT = os.path.dirname(__file__)")
    events = prints("""
        import argparse, glob, os.path, settings
        from os.path import join as j, dirname, realpath
        from pathlib import Path
        HERE = Path(__file__).resolve().parent
        name, version = "op", 2
        print(HERE / "build" / f"lib{name}.so.{version}")
        print(HERE.parents[0].joinpath("a", "b").with_suffix(".so").as_posix())
        print(j(dirname(realpath(__file__)), os.pardir, "lib%s_%d.so" % (name, version)))
        print(os.path.abspath("./x.so"), os.getcwd() + os.sep + "x.so", Path("./x.so"))
        print("{}/{n}.so".format(settings.ROOT, n=name), "/".join(["a", name]).replace("a", "b"))
        print(glob.glob("lib.*.so")[0], os.environ.get("NOT_SET_ANYWHERE", "d.so"))
        print(next(HERE.glob("lib.*.so")).resolve(), next(glob.iglob("lib.*.so")))
        print({"cpu": "c.so"}["cpu"], [f"{each}.so" for each in ("a", "b")][-1])
        parser = argparse.ArgumentParser()
        parser.add_argument("-l", "--op-lib", default="o.so")
        print(parser.parse_args().op_lib)
        def choose(stem, suffix=".so"):
            global name
            name = stem
            return stem + suffix
        print(choose("g"), name, (lambda stem: choose(stem, suffix=".dylib"))("h"))
        class Base:
            FOLDER = "f"
            def path(self): return f"{self.FOLDER}/{self.file}"
        class Plugin(Base):
            def __init__(self, file): self.file = file
        print(Plugin("p.so").path())
        os.chdir("..")
        print(Path.cwd(), Path("y.so").absolute())
        """)
    real = subprocess.run([sys.executable, "app.py"], capture_output=True, text=True, check=True)
    assert [" ".join(map(text_of, event.arguments)) for event in events] == real.stdout.splitlines()


@pytest.mark.parametrize(
    ("code", "known"),
    [
        ("print(input() + '/libop.so')", f"{HOLE}/libop.so"),
        ("x = 'a'\nif input(): x = 'b'\nprint(x)", HOLE),
        ("x = 'a'\nif input(): x = 'b'; raise OSError\nprint(x)", "a"),
        ("x = 'a'\nwhile input():\n  print(x)\n  x = 'b'", HOLE),
        ("x = 'a'\ndef change():\n  global x; x = 'b'\nif input(): change()\nprint(x)", HOLE),
        ("def f(x='a'): print(x)\nf(**given)", HOLE),
        ("x = 'ab'\n" + "x += x\n" * 60 + "print(x)", HOLE * 4096),
    ],
)
def test_what_is_not_certain_is_not_known(work, code, known):
    assert set(text_of(prints(code)[0].arguments[0])) == set(known)


@pytest.mark.parametrize(
    ("code", "doubts"),
    [
        ("if __name__ == '__main__':\n  with open('a'): print()", ""),
        ("if input(): raise OSError\nprint()", ""),
        ("import sys\nif input(): sys.exit('usage')\nprint()", ""),
        ("try: print()\nexcept OSError: raise\nfinally: pass", ""),
        ("if input(): print()", "branch"),
        ("input() or print()", "branch"),
        ("try: input()\nexcept OSError: print()", "branch"),
        ("if False: print()", "dead"),
        ("try: print()\nexcept OSError: input()", "caught"),
        ("from contextlib import suppress\nwith suppress(OSError): print()", "silenced"),
        ("def f(): print()", "uncalled"),
        ("def f():\n  if input(): return\n  print()\nf()", "later"),
        ("@retry\ndef f(): print()\nf()", "later"),
        ("import os\nif input(): os.execv('a', [])\nprint()", "later"),
        ("for line in open('a'): print()", "later"),
    ],
)
def test_each_event_says_why_it_may_not_happen(work, code, doubts):
    assert prints(code)[0].doubts == set(doubts.split())


def test_calls_that_multiply_are_not_all_followed(work):
    layers = "\n".join(f"def f{n}():\n" + f"  f{n + 1}()\n" * 9 for n in range(11))
    assert 0 < len(prints(f"{layers}\ndef f11(): print()\nf0()")) < 40_000


def subjects(text):
    return [finding.subject for finding in findings_in_pasted_code(text)]


@pytest.mark.parametrize(
    ("post", "expected"),
    [
        ("我这样加载：migraphx.load_plugin(path)，报错", ["migraphx.load_plugin"]),
        ("> import migraphx as mx\r\n> mx.list_ops()\r\n", ["migraphx.list_ops"]),
        ("import tensorflow as tf\ntf.load_custom_op('a.so')", ["tensorflow.load_custom_op"]),
        ("o = onnxruntime.SessionOptions()\no.register_custom_op(x)", ["onnxruntime.SessionOptions.register_custom_op"]),
        ("rknn = RKNN()\nrknn.load_custom_op('a.so')", ["rknn.api.RKNN.load_custom_op"]),
        ("$ export MIGRAPHX_PLUGIN_PATH=/x", ["MIGRAPHX_PLUGIN_PATH"]),
        ("MIGRAPHX_DEBUG=1 python run.py", ["MIGRAPHX_DEBUG"]),
        ("os.environ['LD_LIBRARY_PATH'] += ':/x'", ["LD_LIBRARY_PATH"]),
        ("import tensorflow\nos.environ['TF_PLUGGABLE_DEVICE_LIBRARY_PATH'] = p", ["TF_PLUGGABLE_DEVICE_LIBRARY_PATH"]),
        ("# migraphx.load_custom_ops(path)\nmigraphx.get_onnx_operators()", []),
        ("libmigraphx.so(+0x1) MIGRAPHX_THROW(x); cmake -DMIGRAPHX_ENABLE_GPU=On", []),
        ("export MIGRAPHX_HOME=/opt\ncd $MIGRAPHX_HOME; export MIGRAPHX_TRACE_EVAL=1", []),
        ("export LD_LIBRARY_PATH=/x; print(os.environ['LD_LIBRARY_PATH'] == a)", []),
        ("os.environ['LD_LIBRARY_PATH'] = a\nos.execv(sys.executable, sys.argv)", []),
        ("os.environ['TF_PLUGGABLE_DEVICE_LIBRARY_PATH'] = p\nimport tensorflow", []),
    ],
)  # fmt: skip
def test_fragments_of_a_post(post, expected):
    assert subjects(post) == expected


def test_a_made_up_entry_point_is_answered_with_the_real_one():
    (finding,) = findings_in_pasted_code("文\nint RKNNCustomOpPluginInit(void **list) {")
    assert (finding.severity, finding.evidence[0][:7]) == ("error", "line 2:")
    assert "get_rknn_custom_op" in finding.fix.text
    assert findings_in_pasted_code("Is RKNNCustomOpPluginInit real?")[0].severity == "warning"


@pytest.mark.skipif(not POSTS.is_dir(), reason="needs ../shared")
def test_the_public_posts():
    found = {path.stem: subjects(path.read_text()) for path in POSTS.glob("*.txt")}
    assert {name: names for name, names in found.items() if names} == {
        "rknn-blog": ["RKNNCustomOpPluginInit"],
        "migraphx-unknown-operator": [
            "migraphx.load_custom_ops",
            "migraphx.list_ops",
            "MIGRAPHX_LOAD_CUSTOM_OPS",
            "MIGRAPHX_TRACE",
            "MIGRAPHX_ENABLE_DEBUG",
        ],
    }


def python_in(environment):
    return RUNTIME_ENVIRONMENTS / environment / "bin" / "python" if environment else sys.executable


INSTALLED = {
    "onnxruntime": "",
    "mindspore": "mindspore",
    "openvino": "openvino",
    "pytorch": "torch",
    "rknn": "rknn",
    "tensorflow": "tensorflow",
}


@pytest.mark.slow
@pytest.mark.parametrize("runtime", INSTALLED)
def test_the_table_has_every_real_call_about_loading(runtime):
    interface = interfaces()[runtime]
    owners = [owner.removesuffix("()") for owner in interface.has]
    code = "import pydoc, sys\nfor name in sys.argv[1:]: print('names', *dir(pydoc.locate(name)))"
    command = [python_in(INSTALLED[runtime]), "-c", code, *owners]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    listings = [line.split() for line in output.splitlines() if line.startswith("names ")]
    for listed, real in zip(interface.has.values(), listings, strict=True):
        assert len(real) > 30
        assert {name for name in real if is_one_of("about_loading", name)} <= set(listed)


@pytest.mark.slow
@pytest.mark.parametrize("environment", INSTALLED.values())
def test_the_runtimes_own_scripts_raise_no_false_error(environment, work):
    python = python_in(environment)
    marks = r"CDLL\(|LoadLibrary\(|load_(op_)?library\(|ops_library\(|add_extension\(|ops\.Custom\("
    marks += r"|InferenceSession\(|LD_LIBRARY_PATH"
    (site,) = Path(python).parent.parent.glob("lib/*/site-packages")
    search = ["grep", "-rlE", "--include=*.py", marks, site]
    scripts = subprocess.run(search, capture_output=True, text=True, check=True).stdout.splitlines()
    reports = {script: opdoctor.check(script, python=python, static=True) for script in scripts}
    for script in (script for script, report in reports.items() if report.exit_status()):
        real = subprocess.run(
            [python, script, "--help"], capture_output=True, text=True, check=False
        )
        assert "No module named" in real.stderr, script
        assert [each.id for each in reports[script].findings if each.severity == "error"] == [
            "runtime-not-found"
        ]


@pytest.mark.parametrize(("call", "severity"), [("", "warning"), ("check()", "error")])
def test_an_absent_runtime_is_an_error_only_if_the_script_gets_to_it(call, severity, work):
    code = "import sys\ndef check():\n    import torch\n    torch.ops.load_library(sys.argv[1])\n"
    Path("app.py").write_text(code + call)
    report = opdoctor.check("app.py", python=sys.executable, static=True)
    assert [(each.id, each.severity) for each in report.findings] == [
        ("runtime-not-found", severity)
    ]
