"""`explain` on what Windows prints, in its languages and code pages."""

import json
import re

import pytest
from click.testing import CliRunner
from support import wording

from opdoctor import explain
from opdoctor.cli.group import cli

FRAME = 'Traceback (most recent call last):\n  File "C:\\app\\train.py", line 1, in <module>\n'
FAILED = FRAME + "ImportError: DLL load failed while importing _ops: "
MISSING, SKEW, CPU, INIT = (
    "dependency-not-found", "framework-version-skew", "wrong-architecture", "crash-on-load",
)  # fmt: skip
SAID = [
    (MISSING, "gbk", "找不到指定的模块。"),
    (SKEW, "gbk", "找不到指定的程序。"),
    (CPU, "gbk", "%1 不是有效的 Win32 应用程序。"),
    (INIT, "gbk", "动态链接库(DLL)初始化例程失败。"),
    (SKEW, "cp950", "找不到指定的程序。"),
    (MISSING, "cp932", "指定されたモジュールが見つかりません。"),
    (SKEW, "cp932", "指定されたプロシージャが見つかりません。"),
    (INIT, "cp932", "ダイナミック リンク ライブラリ (DLL) 初期化ルーチンの実行に失敗しました。"),
    (MISSING, "cp949", "지정된 모듈을 찾을 수 없습니다."),
    (SKEW, "cp949", "지정된 프로시저를 찾을 수 없습니다."),
    (INIT, "cp949", "DLL 초기화 루틴을 실행할 수 없습니다."),
    (MISSING, "cp1251", "Не найден указанный модуль."),
    (SKEW, "cp866", "Не найдена указанная процедура."),
    (CPU, "cp1251", "%1 не является приложением Win32."),
    (SKEW, "cp850", "La procédure spécifiée est introuvable."),
    (MISSING, "cp1252", "Le module spécifié est introuvable."),
    (SKEW, "cp1252", "No se encontró el proceso especificado."),
    (INIT, "cp1252", "Eine DLL-Initialisierungsroutine ist fehlgeschlagen."),
    (CPU, "cp1252", "%1 ist keine zulässige Win32-Anwendung."),
    (INIT, "cp1252", "A dynamic link library (DLL) initialization routine failed."),
]
FOR_LINUX = r"LD_[A-Z]|RUNPATH|-Wl,|\.so\b|apt-get|/usr/|\bexport [A-Z]|find /|&&|\bldd\b|-fPIC"
LOGS = [
    (MISSING, "FileNotFoundError: Could not find module 'my op.dll' (or one of its dependencies)."),
    (MISSING, "Could not locate cudnn_ops_infer64_8.dll. Please make sure it is in your library path!"),
    (MISSING, "RuntimeError: Library cublas64_12.dll is not found or cannot be loaded"),
    (MISSING, "Could not load library zlibwapi.dll. Error code 126"),
    (MISSING, "FileNotFoundError: Could not find: nvinfer_10.dll. Is it on your PATH?"),
    (MISSING, "The code execution cannot proceed because VCRUNTIME140_1.dll was not found."),
    (MISSING, "由于找不到 cudart64_110.dll，无法继续执行代码。"),
    (MISSING, "Process finished with exit code -1073741515 (0xC0000135)"),
    (MISSING, 'onnxruntime: LoadLibrary failed with error 126 "" when trying to load "C:\\Program Files\\app\\onnxruntime_providers_tensorrt.dll"'),
    (MISSING, 'onnxruntime: Error loading "C:\\My Apps\\onnxruntime_providers_cuda.dll" which depends on "cublasLt64_12.dll" which is missing. (Error 126: "x")'),
    (MISSING, "tensorflow.python.framework.errors_impl.NotFoundError: C:\\ops\\zero_out.dll not found"),
    ("debug-runtime-needed", "The code execution cannot proceed because ucrtbased.dll was not found."),
    (SKEW, "The procedure entry point ?warn@c10@@YAXAEBVWarning@1@@Z could not be located in the dynamic link library C:\\My Env\\Lib\\site-packages\\torchvision\\image.pyd."),
    (SKEW, "System.DllNotFoundException: Unable to load DLL 'onnxruntime': ??? (0x8007007F)"),
    (CPU, 'OSError: [WinError 193] x. Error loading "C:\\a\\b.dll" or one of its dependencies.'),
    ("entry-point-missing", FRAME + "AttributeError: function 'RegisterCustomOps' not found"),
    ("toolchain-broken", "error: Microsoft Visual C++ 14.0 or greater is required."),
    ("toolkit-version-mismatch", FRAME + "RuntimeError: The detected CUDA version (12.1) mismatches the version that was used to compile PyTorch (11.8)."),
    ("source-left-out|undefined-symbol|missing-link-library", 'op.obj : error LNK2019: unresolved external symbol "int __cdecl helper(int)" (?helper@@YAHH@Z) referenced in function op'),
]  # fmt: skip


def first(log):
    return explain(log).to_dict()["findings"][0]


def from_bytes(raw):
    done = CliRunner().invoke(cli, ["explain", "-", "--format", "json"], input=raw)
    return json.loads(done.output)["findings"][0]


@pytest.mark.parametrize(("rule", "page", "said"), SAID)
def test_an_error_is_known_by_its_words_however_they_were_garbled(rule, page, said):
    log = FAILED + said
    found = [
        *map(from_bytes, (log.encode(page), log.encode("utf-16"))),
        first(log),
        first(log.encode().decode("cp1252", "replace")),
        first(log.encode(page).decode("cp437")),
        first(log.encode(page).decode(errors="replace")),
        first(FAILED + repr(said.encode(page))),
    ]
    assert {(each["id"], each["confidence"]) for each in found} == {(rule, "likely")}


@pytest.mark.parametrize("said", ["????????", "Määritettyä osaa ei löydy."])
def test_words_that_cannot_be_read_decide_nothing(said):
    assert first(FAILED + said)["confidence"] == "possible"


@pytest.mark.parametrize("said", ["页面文件太小，无法完成操作。", "Zugriff verweigert"])
def test_another_error_is_no_missing_dll(said):
    assert explain(FAILED + said).to_dict()["findings"] == []


@pytest.mark.parametrize(("rule", "log"), LOGS, ids=lambda each: each[:40])
def test_the_advice_is_for_windows(rule, log):
    report = explain(log).to_dict()
    assert re.fullmatch(rule, report["findings"][0]["id"])
    assert (report["target"]["platform"], report["plan"]["shell"]) == ("Windows", "powershell")
    for finding in report["findings"]:
        assert not re.search(FOR_LINUX, str(finding["fix"])), finding["fix"]


def test_a_dll_in_a_linux_log_does_not_make_it_windows():
    log = "app.dll: libfoo.so.1: cannot open shared object file: No such file or directory"
    assert "LD_LIBRARY_PATH" in wording(first(log))
    assert explain(log).to_dict()["plan"]["shell"] == "posix"


def test_a_variable_for_pip_is_set_as_powershell_does():
    log = FRAME + "ImportError: Extension horovod.torch has not been built"
    (command,) = first(log)["fix"]["commands"]
    assert command.startswith('$env:HOROVOD_WITH_PYTORCH = "1"; python -m pip install ')
