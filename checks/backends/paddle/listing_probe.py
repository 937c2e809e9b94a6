"""Probe: import Paddle, load each op library as `cpp_extension` does, and list what it adds."""

from __future__ import annotations

import os
import warnings
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from opdoctor.probe.child.harness import Probe

_TOOLS = "paddle.utils.cpp_extension.extension_utils"


def _start(probe: Probe) -> Any:
    """The import makes ~/.cache/paddle, so it gets a home of the probe's."""
    name = "USERPROFILE" if os.name == "nt" else "HOME"
    home, os.environ[name] = os.environ.get(name), os.path.dirname(probe.request["events"])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        paddle = import_module("paddle")
    del os.environ[name]
    os.environ.update({} if home is None else {name: home})
    paddle.disable_signal_handler()  # Its own report of a crash would bury what the plugin printed.
    return paddle


def _described(op: str) -> dict[str, Any]:
    tools = import_module(_TOOLS)
    inputs, attrs, outputs = tools.parse_op_info(op)
    core, found = tools.core, {"inputs": inputs, "attrs": attrs, "outputs": outputs}
    in_place = getattr(core.eager, "_get_custom_operator_inplace_map", lambda _: ())(op)
    found.update(in_place=len(in_place), has_gradient=core.has_grad_op_maker(op))
    try:
        compile(tools._custom_api_content(op), op, "exec")
    except SyntaxError as error:
        found["bad_function"] = f"{(error.text or '').strip()} ({error.msg})".strip()
    program = core.ProgramDesc()
    node = program.block(0).append_op()
    node.set_type(op)
    for names, connect in ((inputs, node.set_input), (outputs, node.set_output)):
        for name in names:
            connect(name, [name])
    try:  # This only looks the gradient's names up among the op's, and runs no kernel.
        if found["has_gradient"]:
            core.get_grad_op_desc(node, set(), [])
    except Exception as error:  # noqa: BLE001
        found["bad_gradient"] = str(error)
    return found


def _control(probe: Probe, paddle: Any, values: list[float]) -> None:
    names: dict[str, Any] = {}
    with probe.step("model"):
        exec(import_module(_TOOLS)._custom_api_content("opdoctor_add_one"), names)
    with probe.step("compute") as result:
        paddle.set_device("cpu")
        result["output"] = names["opdoctor_add_one"](paddle.to_tensor(values)).numpy().tolist()


def _verify(probe: Probe, paddle: Any, path: str) -> None:
    """Paddle checks each op's attributes after a pass. This one computes nothing."""
    with probe.step("read", path):
        program, passes = paddle.static.Program(), paddle.pir.PassManager()
        paddle.base.core.deserialize_pir_program(path, program)
        passes.add_pass("inplace_pass", {})
    with probe.step("verify", path):
        passes.run(program)


def main(probe: Probe) -> None:
    request = probe.request
    with probe.step("runtime", plugin="devices" in request) as result:
        paddle = _start(probe)
        tools = import_module(_TOOLS)
        result["ops"] = tools.core.get_all_op_names()
        result["device_types"] = paddle.device.get_all_custom_device_type() or []
    table = tools.OpProtoHolder.instance().op_proto_map
    known, owners = dict(table), probe.kept

    def added(path: str | None, named: list[str]) -> dict[str, Any]:
        """`named` may have an op that takes the place of a built-in one."""
        new = sorted(op for op in table if op not in owners and (op not in known or op in named))
        owners.update(dict.fromkeys(new, path))
        return {op: _described(op) for op in new}

    probe.prepare_host()
    with probe.step("host") as result:
        result["ops"] = added(None, [])
    for path in request["plugins"]:
        library = probe.load_plugin(path)
        with probe.step("register", path, plugin=True) as result:
            # A second registration would only warn, so what an import has loaded is left alone.
            was_imported = probe.result("load", path)["was_loaded"] and None in owners.values()
            can_register = hasattr(library, "PD_GetOpMetaInfoMap") and not was_imported
            named = tools.load_op_meta_info_and_register_op(path) if can_register else []
            result["ops"] = added(path, named)
    if "compute" in request:
        _control(probe, paddle, request["compute"])
    if "verify" in request:
        _verify(probe, paddle, request["verify"])
