"""`check --call` on a healthy plugin of 20 ops, beside the same check without it."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from comparison import OPDOCTOR, Comparison

from opdoctor_gallery.gallery import GalleryCase

NAMES = [f"Op{number}" for number in range(20)]


def _each(template: str) -> str:
    return " ".join(template.replace("NAME", name) for name in NAMES)


# By title: the gallery's topic, and a script that builds the plugin and says how to check it.
BUILDS = {
    "PyTorch": (
        "pytorch",
        f"""torch_plugin libop.so 'TORCH_LIBRARY(acme, m) {{
          {_each('m.def("NAME(Tensor x) -> Tensor");')} }}
          TORCH_LIBRARY_IMPL(acme, CPU, m) {{ {_each('m.impl("NAME", &twice);')} }}'
        torch_check libop.so""",
    ),
    "TensorFlow": (
        "tensorflow",
        f"""tf_plugin libop.so "{_each("${DEFINE/PassThrough/NAME} ${KERNEL/PassThrough/NAME}")}"
        tf_check libop.so""",
    ),
    "ONNX Runtime": (
        "calls",
        f"""kernels '{_each("NAME")}' -DMORE='{_each("KERNEL(NAME, Sound(kernel, context))")}'
        check libop.so --python "$PYTHON" """,
    ),
    "OpenVINO": (
        "calls",
        f"""helpers_of openvino; ov_ops '{_each("NAME")}' -DMORE='{_each("SOUND(NAME)")}'
        check_openvino libop.so""",
    ),
    "LiteRT": (
        "litert",
        f"""LITERT_ENV=tflite-runtime
        registerer libop.so '-DBEFORE={_each('add_custom(resolver, "NAME", &registration, 1);')}'
        check_litert libop.so:RegisterOps""",
    ),
    "JAX": (
        "jax",
        f"""jax_plugin libop.so '{_each("NAME")}' {_each("-Wl,--defsym,NAME=AddOne")}
        check_jax libop.so {_each("--expect-op NAME")}""",
    ),
    "PaddlePaddle": (
        "paddle",
        f"""pd_plugin libop.so '{_each('forward("NAME"); gradient("NAME");')}'
        pd_check libop.so""",
    ),
    "MindSpore": (
        "mindspore",
        f"""aot libop.so {_each("-Wl,--defsym,NAME=Scale")}
        check {_each("libop.so:NAME")} --python "$MINDSPORE" """,
    ),
}


def comparisons(folder: Path, environments: Path) -> Iterator[Comparison]:
    for title, (topic, script) in BUILDS.items():
        place = folder / f"calls-{title.replace(' ', '-')}"
        built = GalleryCase(topic, {"healthy": script}).build("healthy", place, folder)
        given = [each.replace("libop.so", str(place / "libop.so")) for each in built.arguments]
        check = [OPDOCTOR, "check", "--strict", *given]
        name = f"`check --call`: 20 ops for {title}"
        yield Comparison(name, [*check, "--call"], "`check`", check, 1.5)
