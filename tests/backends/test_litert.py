"""The LiteRT backend on the real interpreters, beyond the gallery's cases."""

import json
import re
import struct
import subprocess
import time
import zipfile
from pathlib import Path

import pytest
from support import ids, opdoctor, report_of, wording

from opdoctor_checks.backends.litert.model_file import built_in_names, read_ops
from opdoctor_checks.backends.litert.tiny_model import _append, one_node_model
from opdoctor_checks.knowledge.releases.records import release
from opdoctor_gallery.gallery import RUNTIME_ENVIRONMENTS

PYTHON, OLD_PYTHON, TENSORFLOW = (
    RUNTIME_ENVIRONMENTS / name / "bin/python"
    for name in ("litert", "tflite-runtime", "tensorflow")
)
FULLY_CONNECTED_12 = one_node_model(9, 12, ["float32"] * 3)
ADD_6 = one_node_model(0, 6, ["float32"] * 2)


def check(*arguments, python=PYTHON):
    return report_of("check", *arguments, "--python", python)


def run(python, code, *arguments):
    command = [python, "-c", code, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def flat(model):
    data = bytearray(b"\0\0\0\0TFL3")
    _append(data, 0, model)
    return bytes(data)


def adding(*codes, more_graphs=()):
    """A sound ADD, with more op codes and subgraphs."""
    ends = {1: [0, 0], 2: [1]}
    graph = {0: [{0: [4]}, {0: [4]}], 1: [0], 2: [1], 3: [ends]}
    return flat({0: 3, 1: [{2: 1}, *codes], 2: [graph, *more_graphs], 4: [{}]})


@pytest.fixture
def lite(sh):
    return lambda script: sh(f"helpers_of litert\n{script}")


@pytest.fixture
def model(work):
    def write(content):
        Path("model.tflite").write_bytes(content)
        return "model.tflite"

    return write


@pytest.fixture(scope="module")
def mediapipe(tmp_path_factory):
    (wheel,) = (RUNTIME_ENVIRONMENTS / "wheels").glob("mediapipe-*.whl")
    folder = tmp_path_factory.mktemp("mediapipe")
    with zipfile.ZipFile(wheel) as archive:
        for name in (each for each in archive.namelist() if each.endswith(".tflite")):
            (folder / Path(name).name).write_bytes(archive.read(name))
    return folder


def test_the_control_kernel_computes_and_its_example_runs(work):
    report = report_of("probe", "litert", "--python", PYTHON, "--keep", "kept")
    assert (report["verdict"], report["findings"]) == ("pass", [])
    subprocess.run(["sh", "build.sh"], cwd="kept", check=True)
    assert b"[-0.5, 1.0, 3.0, 41.25]" in subprocess.check_output(["sh", "run.sh"], cwd="kept")


def test_a_release_is_judged_from_the_tables_alone(model):
    report = report_of("check", model(FULLY_CONNECTED_12), "--target", "tflite-runtime==2.14.0")
    assert ids(report) == ["runtime-older-than-model"]
    assert "version 12, and the interpreter has up to 10" in wording(report["findings"][0])
    assert "ai-edge-litert 1.0.0" in report["findings"][0]["fix"]["text"]
    assert (
        report_of("check", "model.tflite", "--target", "ai-edge-litert==1.0.0")["verdict"] == "pass"
    )


def test_without_an_interpreter_the_built_in_ops_are_undecided(model):
    report = report_of("check", model(FULLY_CONNECTED_12), "--target", "none")
    assert (report["verdict"], report["findings"]) == ("incomplete", [])


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "LFS"),
        (b"\x01\x02\x03\x04 no model", "damaged"),
        (b"\0\xff\xff\x7fTFL3", "truncated"),
        (b"\x08\0\0\0TFL3\xff\xff\xff\x7f", "damaged"),
        (flat({0: 3}), "damaged"),
        (flat({0: 3, 1: [], 2: [{3: [{0: 5}]}]}), "damaged"),
        (flat({0: 3, 2: [{}], 4: [{0: "weights" * 100}]})[:-300], "truncated"),
    ],
    ids=range(8),
)
def test_a_damaged_model_is_a_finding(model, content, said):
    report = report_of("check", model(content), "--target", "none")
    assert ids(report) == ["corrupt-or-placeholder-file"]
    assert said in report["findings"][0]["message"]


def test_subgraphs_that_share_one_list_of_nodes_are_refused_quickly(model):
    count = 20_000
    data = bytearray(flat({0: 3, 1: [{}], 2: [{3: [{}] * count}, *[0] * count]}))
    start = data.index(struct.pack("<I", count + 1)) + 4
    graph = start + struct.unpack_from("<I", data, start)[0]
    for slot in range(start, start + 4 * count + 4, 4):
        struct.pack_into("<I", data, slot, graph - slot)
    began = time.process_time()
    assert ids(report_of("check", model(data), "--target", "none")) == [
        "corrupt-or-placeholder-file"
    ]
    assert time.process_time() - began < 5


def test_too_many_op_codes_are_refused(model):
    done = opdoctor("check", model(flat({0: 3, 1: [{}] * 2001, 2: [{}]})), "--target", "none")
    assert (done.returncode, "more than 2000" in done.stderr) == (2, True)


def test_a_name_from_a_model_stays_text(model):
    done = opdoctor("check", model(one_node_model("Op\x1b[2J\udcff")), "--target", "none")
    assert "op-library-not-loaded" in done.stdout
    assert "\x1b" not in done.stdout


def test_a_model_is_known_by_its_content(work):
    Path("model.bin").write_bytes(one_node_model("FlexErf"))
    assert ids(report_of("check", "model.bin", "--target", "none")) == ["delegate-not-applied"]


def test_a_delegate_for_a_board_is_judged_alone(lite):
    lite("""tflite edgetpu-custom-op
    armlib libop.so 'void _Z29tflite_plugin_create_delegatev(void) {} void tflite_plugin_destroy_delegate(void) {}'
    armlib libok.so 'void tflite_plugin_create_delegate(void) {} void tflite_plugin_destroy_delegate(void) {}'""")
    assert ids(report_of("check", "libop.so", "--target", "none")) == ["extern-c-mismatch"]
    report = report_of("check", "libok.so", "model.tflite", "--target", "none")
    assert (report["verdict"], report["findings"]) == ("incomplete", [])


@pytest.mark.slow
def test_a_library_for_android_is_not_held_against_this_python(lite):
    lite("""tflite 0 99 2
    armlib libc.so 'void bionic(void) {}' "$(versions 'LIBC { *; };')"
    armlib libtensorflowlite_jni.so 'void bionic(void); void TfLiteInterpreterCreate(void) { bionic(); }' libc.so""")
    report = report_of(
        "check",
        "libtensorflowlite_jni.so",
        "model.tflite",
        environ={"VIRTUAL_ENV": str(PYTHON.parents[1])},
    )
    assert (report["verdict"], ids(report, "error")) == ("incomplete", [])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("content", "found"),
    [
        (adding({0: 32, 1: "Unused", 3: 32}), []),
        (adding({0: 9, 2: 99, 3: 9}), [("runtime-older-than-model", "error")]),
        (
            adding({0: 32, 1: "Inner", 3: 32}, more_graphs=[{0: [], 1: [], 2: [], 3: [{0: 1}]}]),
            [("op-library-not-loaded", "warning")],
        ),
    ],
    ids=["custom-code", "built-in-code", "subgraph"],
)
def test_ops_outside_the_main_graph_weigh_as_the_interpreter_takes_them(model, content, found):
    findings = check(model(content))["findings"]
    assert [(each["id"], each["severity"]) for each in findings] == found
    use = "import ai_edge_litert.interpreter as i; i.Interpreter('model.tflite').allocate_tensors()"
    fails = subprocess.run([PYTHON, "-c", use], capture_output=True, check=False).returncode
    assert bool(fails) == any(severity == "error" for _, severity in found)


@pytest.mark.slow
def test_the_names_and_the_tables_agree_with_the_real_interpreter(work):
    """The tables come from the resolver; here each highest version and the next are really opened."""
    code = """import json, ai_edge_litert as a, ai_edge_litert.schema_py_generated as s
print(json.dumps([a.__version__, {v: k for k, v in vars(s.BuiltinOperator).items() if k.isupper()}]))"""
    version, names = json.loads(run(PYTHON, code))
    assert built_in_names() == [names[str(at)] for at in range(len(built_in_names()))]
    known = release("ai-edge-litert", version)
    python, known = (PYTHON, known) if known else (OLD_PYTHON, release("tflite-runtime", "2.14.0"))
    for number, highest in enumerate(known.op_versions):
        for name, each in (("has", highest), ("lacks", highest + 1)):
            if each and number != 32:
                content = adding({0: min(number, 127), 2: each, 3: number})
                Path(f"{name}-{number}.tflite").write_bytes(content)
    code = """import glob, importlib, sys
for path in glob.glob("*.tflite"):
    try:
        importlib.import_module(sys.argv[1] + ".interpreter").Interpreter(path)
        print(path)
    except ValueError:
        pass"""
    opened = run(python, code, known.name.replace("-", "_")).split()
    assert len(opened) > 100
    assert sorted(opened) == sorted(each.name for each in work.glob("has-*"))


@pytest.mark.slow
def test_published_models_are_read_as_the_schema_reads_them(mediapipe):
    code = """import sys, json, ai_edge_litert.schema_py_generated as s
def nodes(path):
    model = s.Model.GetRootAs(open(path, "rb").read())
    graph = model.Subgraphs(0)
    for at in range(graph.OperatorsLength()):
        op = model.OperatorCodes(graph.Operators(at).OpcodeIndex())
        yield [at, max(op.BuiltinCode(), op.DeprecatedBuiltinCode()), op.Version()]
print(json.dumps([list(nodes(path)) for path in sys.argv[1:]]))"""
    paths = sorted(map(str, mediapipe.iterdir()))
    assert len(paths) > 10
    for path, expected in zip(paths, json.loads(run(PYTHON, code, *paths)), strict=True):
        ours = ([at, op.code, op.version] for op, some in read_ops(path).items() for _, at in some)
        assert sorted(ours) == expected


@pytest.mark.slow
@pytest.mark.parametrize(("python", "mode"), [(PYTHON, []), (OLD_PYTHON, ["--static"])])
def test_of_mediapipes_models_only_the_one_with_its_own_ops_fails(mediapipe, python, mode):
    (finding,) = check(mediapipe, *mode, python=python)["findings"]
    assert finding["path"].endswith("face_landmark_with_attention.tflite")
    assert "MediaPipe" in finding["message"]
    assert "TransformTensorBilinear" in finding["message"]


@pytest.mark.slow
def test_a_custom_op_that_xnnpack_takes_passes_and_is_undecided_statically(mediapipe):
    path = mediapipe / "selfie_segmentation.tflite"
    assert check(path, "--call")["verdict"] == "pass"
    assert check(path, "--static")["verdict"] == "incomplete"
    (finding,) = check(path, python=OLD_PYTHON)["findings"]
    assert "XNNPACK" in finding["fix"]["text"]


@pytest.mark.slow
def test_the_upgrade_installs_the_successor_and_is_found_from_a_snapshot(model):
    assert opdoctor("snapshot", "--python", OLD_PYTHON, "--output", "machine").returncode == 0
    live = check(model(ADD_6), python=OLD_PYTHON)
    for report in (live, report_of("check", "model.tflite", "--target", "machine")):
        assert ids(report) == ["runtime-older-than-model"]
        (command,) = report["findings"][0]["fix"]["commands"]
        wanted = dict(re.findall(r"([\w-]+)[>=]=([\d.]+)", command))
        assert release("ai-edge-litert", wanted["ai-edge-litert"]).op_versions[0] >= 6
        assert "numpy<2" in command
    assert check("model.tflite")["verdict"] == "pass"


@pytest.mark.slow
def test_tflite_runtime_beside_numpy_2_is_named_as_the_cause(model, work):
    for python, pattern in ((OLD_PYTHON, "tflite_runtime*"), (PYTHON, "numpy*")):
        for each in python.parents[1].glob(f"lib/*/site-packages/{pattern}"):
            (work / each.name).symlink_to(each)
    arguments = "check", model(adding()), "--python", OLD_PYTHON
    (finding,) = report_of(*arguments, environ={"PYTHONPATH": str(work)})["findings"]
    assert "numpy<2" in finding["fix"]["commands"][0]


@pytest.mark.slow
def test_tensorflow_serves_where_it_is_the_only_interpreter(model):
    assert check(model(adding()), python=TENSORFLOW)["verdict"] == "pass"
    assert report_of("probe", "litert", "--python", TENSORFLOW)["verdict"] == "pass"


@pytest.mark.slow
def test_a_registerer_is_listed_only_once_it_is_named(lite):
    lite("registerer libop.so -DVERSION=2")
    assert check("libop.so", python=OLD_PYTHON)["verdict"] == "incomplete"
    report = check("libop.so:RegisterOps", "-v", "--expect-op", "AddOne", python=OLD_PYTHON)
    assert report["verdict"] == "pass"
    assert report["details"][-1]["lines"] == ["AddOne, version 2"]
    assert ids(check("libop.so:Register", python=OLD_PYTHON)) == ["entry-point-missing"]


@pytest.mark.slow
def test_crashes_are_findings_and_kernels_run_only_under_call(lite):
    lite("""tflite AddOne
    registerer libearly.so '-DBEFORE=if (resolver) abort()'
    registerer libop.so '-DIN_KERNEL=abort()'""")
    assert ids(check("libearly.so:RegisterOps", python=OLD_PYTHON)) == ["crash-on-load"]
    assert check("libop.so:RegisterOps", "model.tflite", python=OLD_PYTHON)["verdict"] == "pass"
    for models in ([], ["model.tflite"]):
        report = check("libop.so:RegisterOps", *models, "--call", python=OLD_PYTHON)
        assert ids(report) == ["crash-on-call"]


@pytest.mark.slow
def test_a_plugin_that_expects_the_interpreters_functions_is_told_to_link_them(lite):
    lite("NOT_LINKED=1 registerer libop.so")
    report = check("libop.so:RegisterOps")
    assert ids(report) == ["undefined-symbol"]
    assert "tensorflow-lite" in report["findings"][0]["fix"]["text"]


@pytest.mark.slow
def test_a_delegate_gets_the_scripts_options_and_is_not_blamed_without_them(lite):
    lite("""lib libop.so 'void *calloc(long, long); void tflite_plugin_destroy_delegate(void *d) {}
    void *tflite_plugin_create_delegate(char **k, char **v, int n) { return n ? calloc(1, 99) : 0; }'""")
    assert ids(check("libop.so"), "warning", "error") == ids(check("libop.so"), "warning") != []
    Path("app.py").write_text(
        "from ai_edge_litert.interpreter import load_delegate\n"
        "load_delegate('./libop.so', {'device': 'usb'})\n"
    )
    assert check("app.py")["verdict"] == "pass"


@pytest.mark.slow
@pytest.mark.parametrize(
    "argument",
    [
        "custom_op_registerers=[ops.Registerer]",
        "experimental_delegates=ops.delegates()",
        "**ops.more",
    ],
)
def test_ops_that_a_script_gets_from_elsewhere_are_undecided(model, argument):
    Path("app.py").write_text(
        "import ops\nfrom ai_edge_litert import interpreter\n"
        f"interpreter.InterpreterWithCustomOps(model_path='model.tflite', {argument})\n"
    )
    model(one_node_model("Acme"))
    report = check("app.py")
    assert (report["verdict"], ids(report, "error")) == ("incomplete", [])


@pytest.mark.slow
def test_a_registerer_that_no_library_at_hand_has_earns_no_pass(model):
    Path("app.py").write_text(
        "from ai_edge_litert import interpreter\n"
        "interpreter.InterpreterWithCustomOps(['Absent'], model_path='model.tflite')\n"
    )
    model(adding())
    assert check("app.py")["verdict"] == "incomplete"


@pytest.mark.slow
def test_a_script_that_leaves_the_interpreter_to_a_library_is_undecided(model):
    Path("app.py").write_text("from pycoral.utils import edgetpu\nedgetpu.make_interpreter('m')\n")
    report = check("app.py", model(one_node_model("edgetpu-custom-op")))
    assert (report["verdict"], ids(report, "error")) == ("incomplete", [])


@pytest.mark.slow
@pytest.mark.parametrize("python", [PYTHON, OLD_PYTHON])
def test_the_interpreters_own_libraries_pass(python):
    (folder,) = (x.parent for x in python.parents[1].glob("lib/*/site-packages/*/interpreter.py"))
    assert ids(check(folder, python=python), "error", "warning") == []
    done = opdoctor("--python", python)
    assert (done.returncode, f"✓ {folder.name.replace('_', '-')} " in done.stdout) == (0, True)
