"""What TensorFlow's tables say of a call, and what `--call` finds, each held to the real runtime."""

import re
import subprocess

import numpy
import pytest
from framework_scripts import hold_to_the_runtime
from support import ids, report_of, wording

from opdoctor_gallery.gallery import RUNTIME_ENVIRONMENTS

pytestmark = pytest.mark.runtime
PYTHON = RUNTIME_ENVIRONMENTS / "tensorflow/bin/python"

MACROS = """
#define OP(name) REGISTER_OP(name).Attr("T: {float, double}").Input("x: T").Output("y: T")
#define CPU(name, more, kernel) REGISTER_KERNEL_BUILDER(Name(name).Device(DEVICE_CPU) more, kernel)
#define FLOAT .TypeConstraint<float>("T")
#define DOUBLE .TypeConstraint<double>("T")
"""
# For each op: its registration, and the severity and words of its finding.
REGISTRATIONS = {
    "Good": ('CPU(@, FLOAT, Pass); CPU(@, .TypeConstraint<int32_t>("T"), Pass)', ""),
    "Default": ("REGISTER_KERNEL_BUILDER(Name(@).Device(DEVICE_DEFAULT), Pass)", ""),
    "OnHost": ('CPU(@, .HostMemory("y"), Pass)', ""),
    "Bare": ("", "error: no kernel for any device"),
    "NoAttr": ('CPU(@, .TypeConstraint<float>("dtype"), Pass)', "error: `dtype`"),
    "Spoilt": ('CPU(@, FLOAT, Pass); CPU(@, .TypeConstraint<double>("t"), Pass)', "error: `t`"),
    "Later": ('CPU(@, FLOAT, Pass); CPU(@, DOUBLE.TypeConstraint<float>("U"), Pass)', "note: `U`"),
    "OnGpu": (
        "CPU(@, FLOAT, Pass); "
        'REGISTER_KERNEL_BUILDER(Name(@).Device(DEVICE_GPU).TypeConstraint<float>("U"), Pass)',
        "note: `U`",
    ),
    "Forbidden": ('CPU(@, .TypeConstraint<int32_t>("T"), Pass)', "error: DT_INT32"),
    "Chained": ("CPU(@, FLOAT DOUBLE, Pass)", "error: two different types"),
    "NoType": ('CPU(@, .TypeConstraint<int32_t>("n"), Pass)', "error: not a type"),
    "NoArgument": ('CPU(@, .HostMemory("shape"), Pass)', "error: HostMemory"),
}
TABLES = MACROS + "".join(
    f'OP(@).Attr("n: int = 1"); {code};\n'.replace("@", f'"{op}"')
    for op, (code, _) in REGISTRATIONS.items()
)
TABLES += """
REGISTER_OP("Fixed").Input("x: float").Output("y: float").Attr("k: int"); CPU("Fixed", , Pass);
OP("Labelled"); CPU("Labelled", .Label("fast"), Pass);
"""
START = """import numpy as np, tensorflow as tf
ops, x, v = tf.load_op_library("./libop.so"), tf.ones(3), tf.Variable([1.0])"""
TAPE = "with tf.GradientTape() as tape: y = {}\ntape.gradient(y, v)"
SCRIPTS = {
    "ops.good(x); ops.good(x, 2, name='a'); ops.Good(x=x); ops.good([1.0])": "",
    "ops.fixed(x)": "error: `k` is left out",
    "ops.good(x, T=tf.float32)": "error: no argument `T`",
    "ops.good(tf.constant([1, 2]))": "error: `x` is DT_INT32",
    "ops.good(tf.ones(3, tf.float64))": "error: no kernel for T=DT_DOUBLE",
    "ops.good(np.ones(3))": "error: no kernel for T=DT_DOUBLE",
    "ops.good(np.ones(3, np.float32)); ops.good(tf.constant([[1, 2.5]]))": "",
    "ops.fixed(np.ones(3), 1); ops.fixed([1, 2], k=1)": "",
    "ops.fixed(tf.cast(x, 'float64'), 1)": "error: must be DT_FLOAT",
    "ops.labelled(x)": "error: label",
    "@tf.function(jit_compile=True)\ndef f(x): return ops.good(x)\nf(x)": "error: XLA",
    "tf.function(ops.good, jit_compile=True)(x)": "error: XLA",
    "tf.function(ops.good)(x); tf.function(tf.sin, jit_compile=True)(ops.good(x))": "",
    TAPE.format("tf.reduce_sum(2 * ops.good(v))"): "error: RegisterGradient",
    TAPE.format("v * ops.good(x)"): "",
    TAPE.format("v * tf.stop_gradient(ops.good(v))"): "",
    "tf.RegisterGradient('Good')(lambda op, g: g)\n" + TAPE.format("ops.good(v)"): "",
    "@tf.custom_gradient\ndef f(x): return ops.good(x), lambda g: g\n" + TAPE.format("f(v)"): "",
}


def build(sh, work, code):
    (work / "op.cc").write_text(code)
    sh('helpers_of tensorflow; tf_plugin libop.so "$(cat op.cc)"; rm op.cc')


def check(*arguments):
    return report_of("check", *arguments, "--python", PYTHON)


def assert_found(report, expected):
    found = {each["subject"]: each for each in report["findings"]}
    severities = {op: each.partition(":")[0] for op, each in expected.items() if each}
    assert {op: each["severity"] for op, each in found.items()} == severities
    for op, finding in found.items():
        assert expected[op].partition(": ")[2] in wording(finding)


def test_an_error_is_an_op_that_no_call_can_run(sh, work):
    build(sh, work, TABLES)
    expected = {op: finding for op, (_, finding) in REGISTRATIONS.items()}
    assert_found(check("libop.so"), expected)
    code = f"""{START}
for op in {list(expected)}:
    try: getattr(ops, op)(x=x)
    except tf.errors.OpError: print(op)"""
    failing = subprocess.run([PYTHON, "-c", code], capture_output=True, text=True, check=True)
    assert failing.stdout.split() == [op for op in expected if expected[op].startswith("error")]


@pytest.mark.slow
def test_a_scripts_calls(sh, work):
    build(sh, work, TABLES)
    hold_to_the_runtime(PYTHON, "tensorflow", START, SCRIPTS)


@pytest.mark.slow
def test_kernels_in_a_library_beside_it_are_named(sh):
    sh('helpers_of tensorflow; tf_plugin libop.so "$DEFINE"; tf_plugin libkernels.so "$KERNEL"')
    report = check("libop.so")
    assert (ids(report, "error"), ids(report, "warning")) == ([], ["no-kernel-for-device"])
    assert "libkernels.so" in wording(report["findings"][0])


KERNELS = (
    MACROS
    + """
#include "tensorflow/core/framework/shape_inference.h"
#define KERNEL(name, ...) struct name : OpKernel { using OpKernel::OpKernel; \\
  void Compute(OpKernelContext* c) override { const Tensor& x = c->input(0); __VA_ARGS__; } }; \\
  CPU(#name, , name)
#define REQUIRE(test) OP_REQUIRES(c, test, absl::InvalidArgumentError(#test)); c->set_output(0, x)
OP("Good").Attr("k: int = 1"); CPU("Good", , Pass);
REGISTER_OP("Rich").Input("x: N * string").Input("k: int64").Output("y: string").Attr("N: int >= 2")
    .Attr("mode: {'a', 'b'}").Attr("sizes: list(int)").Attr("out: type");
KERNEL(Rich, REQUIRE(c->input(2).dims() == 0));
OP("Picky"); KERNEL(Picky, REQUIRE(x.NumElements() == 7));
OP("Crash"); KERNEL(Crash, *(volatile int*)0 = 1);
OP("FloatOnly"); KERNEL(FloatOnly, x.flat<float>(); c->set_output(0, x));
OP("Narrow"); CPU("Narrow", FLOAT, Pass);
OP("Unset"); KERNEL(Unset, );
OP("Unwritten"); KERNEL(Unwritten, Tensor* y; OP_REQUIRES_OK(c, c->allocate_output(0, x.shape(), &y)));
REGISTER_OP("OtherType").Input("x: float").Output("y: int32"); CPU("OtherType", , Pass);
OP("OtherShape").SetShapeFn([](shape_inference::InferenceContext* c) {
  c->set_output(0, c->Scalar()); return absl::OkStatus(); });
CPU("OtherShape", , Pass);
struct Reads : Pass {
  Reads(OpKernelConstruction* c) : Pass(c) { int k; OP_REQUIRES_OK(c, c->GetAttr("k", &k)); }
};
OP("NoAttr"); CPU("NoAttr", , Reads);
OP("AttrType").Attr("k: float"); CPU("AttrType", , Reads);
"""
)
FOUND_BY_CALLS = {
    "Crash": "warning: SIGSEGV",
    "FloatOnly": "warning: float64",
    "Narrow": "note: float64",
    "Unset": "warning: Missing 0-th output",
    "Unwritten": "warning: writ",
    "OtherType": "warning: int32",
    "OtherShape": "warning: float32[4,4]",
    "NoAttr": "error: No attr named 'k'",
    "AttrType": "error: 'int' expected",
}


@pytest.mark.slow
def test_calling_every_op(sh, work):
    build(sh, work, KERNELS)
    report = check("libop.so", "--call")
    assert_found(report, FOUND_BY_CALLS)
    (undecided,) = (each["reason"] for each in report["skipped"] if each["undecided"])
    assert "Picky" in undecided
    assert not re.search("Good|Rich", undecided)
    numpy.savez("in.npz", **{f"{op}/x": numpy.ones(7, "float32") for op in ("Picky", "Crash")})
    report = check("libop.so", "--inputs", "in.npz")
    assert_found(report, FOUND_BY_CALLS | {"Crash": "error: SIGSEGV"})
    assert "Picky" not in str(report["skipped"])


@pytest.mark.slow
@pytest.mark.parametrize("model", ["saved", "graph.pb", "graph.pbtxt", "called.pb"])
def test_a_model_is_run_once(model, sh, work):
    sh('helpers_of tensorflow; tf_models; tf_plugin libop.so "$DEFINE $KERNEL"')
    assert check("libop.so", model, "--call")["stages"]["run"] == "pass"
    crash = "struct Crash : Pass { using Pass::Pass; void Compute(OpKernelContext*) { abort(); } };"
    build(sh, work, f'{MACROS} {crash} OP("PassThrough"); CPU("PassThrough", , Crash);')
    assert ids(check("libop.so", model, "--call")) == ["crash-on-call"]
