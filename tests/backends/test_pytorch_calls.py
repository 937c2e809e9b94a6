"""What PyTorch's tables say of a call, and what `--call` finds, each held to the real runtime."""

import numpy
import pytest
from framework_scripts import hold_to_the_runtime
from support import ids, report_of, wording

from opdoctor_gallery.gallery import RUNTIME_ENVIRONMENTS

pytestmark = pytest.mark.runtime
PYTHON = RUNTIME_ENVIRONMENTS / "torch/bin/python"

KEYS = """
#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/core/dispatch/Dispatcher.h>
using K = c10::DispatchKey;
at::Tensor hand_on(const at::Tensor& x) {
  at::AutoDispatchBelowADInplaceOrView guard;
  static auto op = c10::Dispatcher::singleton().findSchemaOrThrow("acme::wrapped", "");
  return op.typed<decltype(twice)>().call(x);
}
void on(torch::Library& m, std::string name, std::initializer_list<K> keys) {
  m.def((name + "(Tensor x) -> Tensor").c_str());
  for (K key : keys) m.impl(name.c_str(), key, &twice);
}
void anything(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  stack->resize(op.schema().returns().size());
}
void boxed(torch::Library& m, std::string schema) {
  m.def(schema.c_str());
  auto name = schema.substr(0, schema.find("("));
  m.impl(name.c_str(), K::CPU, torch::CppFunction::makeFromBoxedFunction<&anything>());
}
TORCH_LIBRARY(acme, m) {
  on(m, "cpu", {K::CPU});
  on(m, "faked", {K::CPU, K::Meta});
  on(m, "above", {K::Autograd});
  on(m, "above_cpu", {K::AutogradCPU});
  on(m, "composite", {K::CompositeImplicitAutograd});
  on(m, "explicit", {K::CompositeExplicitAutograd});
  on(m, "sparse", {K::SparseCPU});
  on(m, "gpu", {K::CUDA, K::Meta});
  on(m, "wrapped", {K::CPU});
  m.impl("wrapped", K::Autograd, &hand_on);
  on(m, "through", {K::CPU});
  m.impl("through", K::Autograd, torch::CppFunction::makeFallthrough());
  boxed(m, "fill(Tensor(a!) x) -> ()");
  boxed(m, "fill_(Tensor(a!) x) -> Tensor(a!)");
  m.impl("fill_", K::Meta, torch::CppFunction::makeFromBoxedFunction<&anything>());
  boxed(m, "scale(Tensor x, float k, *, int n=1) -> ()");
  boxed(m, "pool(Tensor x, int[2] size, int[] dims=[], Tensor? mask=None, str mode=\\"a\\") -> ()");
  boxed(m, "pick(Tensor x, int n) -> ()");
  boxed(m, "pick.named(Tensor x, str name) -> ()");
}
TORCH_LIBRARY(stub, m) { m.set_python_module("stub_ops"); on(m, "cpu", {K::CPU}); }
"""
START = """import torch
torch.ops.load_library("libop.so")
acme, x = torch.ops.acme, torch.ones(3)"""


def module(op, use="torch.export.export(M().eval(), (x,))"):
    forward = f"def forward(self, x):\n  y = x + 1\n  {op}(y)\n  return y"
    return f"class M(torch.nn.Module):\n {forward}\n{use}"


def fake(op, decorator="torch.library.register_fake"):
    return f"@{decorator}('{op}')\ndef _(x): return torch.empty_like(x)\n"


INFERENCE = "with torch.inference_mode(): "
TRAINING = "x = torch.ones(3, requires_grad=True)\n"
PLAIN_CALLS = {
    "acme.scale(x)": "error: `k` is left out",
    "acme.scale(x, 2.0, 3)": "error: at most 2",
    "acme.scale(x, 2.0, m=3)": "error: no argument `m`",
    "acme.scale(x, 2.0, k=3.0)": "error: given twice",
    "acme.scale(2.0, x)": "error: `x` cannot be of type float",
    "acme.scale(x, 2.0, n=1.5)": "error: `n` cannot",
    "acme.scale(x, None)": "error: float k",
    "acme.scale.out(x, 2.0)": "error: no overload `out`",
    "acme.scale(x, 2, n=True); acme.scale.default(k=torch.tensor(1), x=x)": "",
    "acme.scale(*[x, 2.0]); acme.scale(x, **{'k': 1.0}); acme.scale.overloads()": "",
    "def never(): acme.scale(x)": "warning: left out",
    "try: acme.scale(x)\nexcept RuntimeError: acme.scale(x, 1.0)": "note: left out",
    "acme.pool(x, 2); acme.pool(x, (2, 2), [], None, 'b')": "",
    "acme.pool(x, 2, 1)": "error: `dims`",
    "acme.pool(x, [0.5, 0.5])": "error: list[float]",
    "acme.pool(x, 2, mode=x)": "error: `mode`",
    "acme.pick(x, 1); acme.pick(x, 'a')": "",
    "acme.pick(x, 0.5)": "error: str name",
    INFERENCE + "acme.above(x)": "error: key Autograd",
    "@torch.inference_mode()\ndef f(x): acme.above_cpu(x)\nf(x)": "error: AutogradCPU",
    "with torch.inference_mode(False): acme.above(x)": "",
    "with torch.no_grad(): acme.above(x)": "",
    INFERENCE + "acme.cpu(x); acme.composite(x); acme.explicit(x); acme.wrapped(x)": "",
    "torch.library.impl('acme::above', 'cpu', torch.neg)\n" + INFERENCE + "acme.above(x)": "",
    "acme.sparse(x)": "error: CPU tensors",
    "acme.sparse(x.to_sparse())": "",
    "torch.library.register_fake('acme::gpu')(torch.neg); acme.gpu(x)": "error: CPU tensors",
    "acme.cpu(x.to('meta'))": "error: a meta tensor",
    "acme.faked(torch.ones(3, device='meta'))": "",
    TRAINING + "(1 - acme.cpu(x)).sum().backward()": "warning: no Autograd kernel",
    TRAINING + "(x * acme.cpu(x).detach()).sum().backward()": "",
    TRAINING + "(x * acme.cpu(torch.ones(3))).sum().backward()": "",
    TRAINING + "(acme.composite(x) + acme.through(x) + acme.above(x)).sum().backward()": "",
}
EAGER = "backend='aot_eager'"
TRACED_CALLS = {
    module("acme.cpu"): 'error: register_fake("acme::cpu")',
    module("acme.wrapped"): "error: torch.export.export needs",
    **dict.fromkeys(map(module, ("acme.faked", "acme.composite", "acme.explicit")), ""),
    **dict.fromkeys(map(module, ("acme.fill", "acme.above", "acme.gpu")), ""),
    module("acme.cpu", "M()(x); torch.export.export(torch.nn.ReLU(), (x,))"): "",
    fake("acme::cpu") + module("acme.cpu"): "",
    module("acme.cpu") + "\n" + fake("acme::cpu"): "error: no fake",
    "lib = torch.library.Library('acme', 'IMPL')\nlib.impl('cpu', torch.neg, 'Meta')\n"
    + module("acme.cpu"): "",
    "for name in dir(acme) + ['cpu']:\n if name == 'cpu': "
    "torch.library.register_fake(f'acme::{name}')(lambda x: x + 1)\n"
    + module("acme.cpu"): "note: cannot be followed",
    fake("acme::cppu"): "error: acme::cpu",
    fake("acme::composite"): "error: without a device",
    module("torch.ops.stub.cpu"): "error: Import stub_ops",
    "import stub_ops\n" + module("torch.ops.stub.cpu"): "",
    "torch.ops.import_module('stub_ops')\n" + module("torch.ops.stub.cpu"): "",
    fake("stub::cpu") + module("torch.ops.stub.cpu"): "error: Move it",
    module("acme.cpu", f"torch.compile(M(), {EAGER})(x)"): "note: splits the graph",
    module("acme.cpu", f"torch.compile(M(), {EAGER}, fullgraph=True)(x)"): "error: compile needs",
    f"@torch.compile(fullgraph=True, {EAGER})\ndef f(x): return acme.cpu(x)\nf(x)": "error: fake",
    module("acme.faked", f"torch.compile(M(), {EAGER}, fullgraph=True)(x)"): "",
    module("acme.fill_", f"torch.compile(M(), {EAGER})(x)"): "error: alias",
    "@torch.library.custom_op('my::f', mutates_args=())\n"
    "def f(x: torch.Tensor) -> torch.Tensor: return acme.cpu(x)\n"
    + fake("my::f")
    + module("f"): "",
}


def build(sh, work, code):
    (work / "op.cpp").write_text(code)
    sh('helpers_of pytorch; torch_plugin libop.so "$(cat op.cpp)"; rm op.cpp')


def check(*arguments):
    return report_of("check", *arguments, "--python", PYTHON)


def test_a_scripts_plain_calls(sh, work):
    build(sh, work, KEYS)
    hold_to_the_runtime(PYTHON, "torch", START, PLAIN_CALLS)


@pytest.mark.slow
def test_a_scripts_traced_calls(sh, work):
    build(sh, work, KEYS)
    (work / "stub_ops.py").write_text("import torch\n" + fake("stub::cpu"))
    hold_to_the_runtime(PYTHON, "torch, torch._dynamo, torch._inductor", START, TRACED_CALLS)


@pytest.mark.slow
def test_without_a_script_what_is_missing_is_at_most_a_note(sh, work):
    build(sh, work, KEYS)
    report = check("libop.so")
    notes = "\n".join(map(wording, report["findings"]))
    assert ids(report, "error", "warning") == []
    assert "acme::above, acme::above_cpu cannot run under" in notes
    assert "Import stub_ops" in notes
    (work / "stub_ops.py").write_text(f"{START}\n{fake('stub::cpu')}")
    assert "stub_ops" not in str(check("libop.so", "--import", "stub_ops")["findings"])


KERNELS = """
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/rand_like.h>
using T = at::Tensor;
T doubled(const T& x, T y) {
  for (int64_t i = 0; i < x.numel(); i++) y.data_ptr<float>()[i] = 2 * x.data_ptr<float>()[i];
  return y;
}
T careful(const T& x) { return doubled(x.contiguous(), at::empty(x.sizes(), x.options())); }
#define OP(name, signature, ...) m.def(#name signature); m.impl(#name, c10::kCPU, +[] __VA_ARGS__)
#define UNARY(name, ...) OP(name, "(Tensor x) -> Tensor", (const T& x) -> T { __VA_ARGS__; })
#define FAKE(name, ...) m.impl(#name, c10::kMeta, +[](const T& x) -> T { __VA_ARGS__; })
TORCH_LIBRARY(acme, m) {
  UNARY(good, return twice(x)); FAKE(good, return at::empty_like(x));
  UNARY(noise, return at::rand_like(x));
  UNARY(narrow, return careful(x));
  UNARY(images, TORCH_CHECK(x.dim() == 4, "NCHW"); return twice(x));
  UNARY(whole, TORCH_CHECK(x.scalar_type() == at::kInt, "wrong dtype"); return twice(x));
  UNARY(picky, TORCH_CHECK(x.size(0) == 7, "seven rows"); return twice(x));
  OP(rich, "(Tensor self, Tensor index, int dim, float k, int[2] size, str mode, Tensor? bias,"
     " ScalarType dtype, Tensor[] more, *, bool flag) -> Tensor",
     (const T& x, const T& index, int64_t dim, double, at::IntArrayRef, std::string,
      const std::optional<T>&, at::ScalarType, at::TensorList, bool) { return x.index_select(dim, index); });
  OP(into, "(Tensor x, Tensor(a!) out) -> ()", (const T& x, T out) { out.copy_(x); });
  OP(lost, "(Tensor x, Tensor(a!) out) -> ()", (const T& x, T out) { out = twice(x); });
  OP(create, "(int n) -> Tensor", (int64_t n) { return at::empty({n}).zero_(); });
  m.def("save", +[](std::string path) { fclose(fopen(path.c_str(), "w")); });
  UNARY(crash, *(volatile int*)0 = 1; return x);
  UNARY(on_seven, if (x.size(0) == 7) *(volatile int*)0 = 1; return twice(x));
  UNARY(unwritten, return at::empty_like(x));
  UNARY(undefined, return T());
  UNARY(mutates, return x.mul_(2).clone());
  UNARY(aliases, return x.view(x.sizes()));
  UNARY(strided, return doubled(x, at::empty(x.sizes(), x.options())));
  UNARY(misfaked, return x.sum()); FAKE(misfaked, return at::empty_like(x));
  m.def("keyless", &careful);
  m.def("explicit(Tensor x) -> Tensor");
  m.impl("explicit", c10::DispatchKey::CompositeExplicitAutograd, &careful);
}
"""
FOUND_BY_CALLS = {
    ("create", "no-kernel-for-device", "error"),
    ("crash", "crash-on-call", "warning"),
    ("unwritten", "output-not-written", "warning"),
    ("undefined", "output-not-written", "warning"),
    ("lost", "output-not-written", "warning"),
    ("mutates", "kernel-breaks-contract", "warning"),
    ("aliases", "kernel-breaks-contract", "warning"),
    ("strided", "kernel-breaks-contract", "warning"),
    ("misfaked", "output-contradicts-declaration", "warning"),
    ("keyless", "kernel-missing-for-mode", "note"),
    ("explicit", "kernel-missing-for-mode", "note"),
    ("explicit", "type-refused", "note"),
}


def found(report):
    return {
        (each["subject"].removeprefix("acme::"), each["id"], each["severity"])
        for each in report["findings"]
        if each["stage"] == "run"
    }


def test_calling_every_op(sh, work):
    build(sh, work, KERNELS)
    report = check("libop.so", "--call")
    assert found(report) == FOUND_BY_CALLS
    assert not (work / "a").exists()
    (undecided,) = (each["reason"] for each in report["skipped"] if each["undecided"])
    assert "acme::picky" in undecided
    assert "--inputs" in undecided


@pytest.mark.slow
def test_real_inputs_settle_an_op_and_make_a_crash_an_error(sh, work):
    build(sh, work, KERNELS)
    numpy.savez("in.npz", **{f"{op}/x": numpy.ones(7, "float32") for op in ("picky", "on_seven")})
    report = check("libop.so", "--inputs", "in.npz")
    assert found(report) - FOUND_BY_CALLS == {("on_seven", "crash-on-call", "error")}
    assert "picky" not in str(report["skipped"])


@pytest.mark.slow
def test_a_keyless_kernel_that_reads_data_fails_an_export(sh, work):
    build(sh, work, KERNELS)
    hint = {module("acme.keyless"): "error: cannot be traced"}
    hold_to_the_runtime(PYTHON, "torch", START, hint, "--call")


@pytest.mark.slow
def test_a_packages_python_ops_are_called(work, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(work))
    (work / "acme_ops").mkdir()
    (work / "acme_ops/__init__.py").write_text("""import torch, torch._dynamo
@torch.library.custom_op("acme::f", mutates_args=())
def f(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor: return x + y
f.register_autograd(lambda context, gradient: gradient)
""")
    report = check("--import", "acme_ops", "--backend", "pytorch", "--call")
    assert found(report) == {("f", "kernel-breaks-contract", "warning")}


@pytest.mark.slow
@pytest.mark.parametrize("model", ["model.pt", "model.pt2"])
def test_a_model_is_run_once(model, sh):
    sh('helpers_of pytorch; torch_models; torch_plugin libop.so "$DEFINE $KERNEL"')
    assert check("libop.so", model, "--call")["stages"]["run"] == "pass"
    crash = "at::Tensor crash(const at::Tensor& x) { *(volatile int*)0 = 1; return x; }"
    sh(f'helpers_of pytorch; torch_plugin libop.so "{crash} $DEFINE ${{KERNEL/&twice/\\&crash}}"')
    assert found(check("libop.so", model, "--call")) == {(model, "crash-on-call", "warning")}
