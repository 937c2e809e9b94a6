"""The tables' maker, on an index of small wheels served from this process."""

import json
import subprocess
import sys
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from click.testing import CliRunner

from opdoctor_checks.knowledge.releases.exports import Exports
from opdoctor_checks.knowledge.releases.packages import entry_of
from opdoctor_checks.knowledge.releases.sorted_lines import SortedLines

sys.path.insert(0, str(Path(__file__).parents[2] / "tools"))

from release_tables import index
from release_tables.__main__ import main
from release_tables.update import Update


class Index(BaseHTTPRequestHandler):
    def do_GET(self):
        folder, name = self.server.folder, self.path.strip("/").rpartition("/")[2]
        self.server.asked.add(name)
        if self.path.startswith("/simple/"):
            files = [
                {"filename": each.name, "url": f"/{each.name}", "size": each.stat().st_size}
                for each in folder.glob(f"{name}-*.whl")
            ]
            status, body = 200, json.dumps({"files": files}).encode()
        elif (folder / name).exists():
            start = int(self.headers["Range"].removeprefix("bytes=").rstrip("-"))
            status, body = 206, (folder / name).read_bytes()[start:]
        else:
            status, body = 404, b""
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Index) as served:
        served.folder, served.asked = tmp_path, set()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(
            index, "index_url", lambda: f"http://127.0.0.1:{served.server_port}/simple"
        )
        threading.Thread(target=served.serve_forever, args=(0.01,), daemon=True).start()
        yield served
        served.shutdown()
    index.published.cache_clear()


def publish(folder, name, version, source, requires=""):
    library = folder / "built.so"
    subprocess.run(
        ["c++", "-shared", "-fPIC", "-xc++", "-", "-o", library], input=source.encode(), check=True
    )
    path = folder / f"{name}-{version}-cp39-abi3-manylinux_2_28_x86_64.whl"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as wheel:
        wheel.write(library, f"{name}/lib/libc10.so")
        wheel.writestr(f"{name}-{version}.dist-info/METADATA", f"Name: {name}\n{requires}")
    index.published.cache_clear()
    return path


def recorded(folder):
    lines = (line.split(" ", 2) for line in (folder / "releases.txt").read_text().splitlines())
    return {f"{name} {version}": json.loads(facts) for name, version, facts in lines}


def test_a_release_is_added_without_fetching_the_others(server, tmp_path):
    publish(
        tmp_path,
        "torch",
        "2.0.0",
        "namespace c10 { void kept() {} void gone() {} } void other() {}",
    )
    publish(tmp_path, "torch", "2.10.0", "namespace c10 { void kept() {} void gone() {} }")
    publish(tmp_path, "torch", "2.11.0rc1", "")
    first = Update("torch", None, tmp_path)
    assert first.add(first.missing())

    between = publish(
        tmp_path, "torch", "2.9.0", "namespace c10 { void kept() {} void brief() {} }"
    )
    server.asked.clear()
    second = Update("torch", None, tmp_path)
    assert second.add(second.missing())

    assert server.asked == {"torch", between.name}
    table = Exports(
        "torch", SortedLines(tmp_path / "torch.exports.txt"), entry_of("torch")["exports"]
    )
    assert table.presence("c10::kept()").versions == ("2.0.0", "2.9.0", "2.10.0")
    assert table.presence("c10::gone()").versions == ("2.0.0", "2.10.0")
    assert table.presence(b"_ZN3c105briefEv").versions == ("2.9.0",)
    assert table.presence("other()") is None
    assert recorded(tmp_path)["torch 2.9.0"]["wheels"] == {"linux-x86_64": "3.9+"}


@pytest.mark.runtime
def test_the_windows_wheel_adds_its_decorated_names(server, tmp_path, sh):
    for version, parameter in (("2.0.0", "int"), ("2.1.0", "long")):
        publish(tmp_path, "torch", version, "namespace c10 { void kept() {} }")
        sh(
            f"helpers_of windows; dll c10.dll 'namespace c10 {{ __declspec(dllexport) void f({parameter}) {{}} }}'"
        )
        with zipfile.ZipFile(tmp_path / f"torch-{version}-cp39-abi3-win_amd64.whl", "w") as wheel:
            wheel.write("c10.dll", "torch/lib/c10.dll")
    assert Update("torch", None, tmp_path).add(["2.0.0", "2.1.0"])
    lines = SortedLines(tmp_path / "torch.exports.txt")
    table = Exports("torch", lines, entry_of("torch")["exports"])
    assert table.presence(b"?f@c10@@YAXH@Z")[1:3] == ("c10::f(int)", ("2.0.0",))
    assert table.presence("c10::f(int)") is None  # Linux never had it.


def test_a_companion_is_dated_unless_it_declares_its_release(server, tmp_path):
    source = (
        "namespace c10::cuda { int SetDevice(int); } int f() { return c10::cuda::SetDevice(0); }"
    )
    publish(tmp_path, "torchvision", "1.0", source, "Requires-Dist: torch==2.1.0+cpu\n")
    publish(tmp_path, "torchvision", "2.0", source, "Requires-Dist: torch>=1\n")
    assert Update("torchvision", None, tmp_path).add(["1.0", "2.0"])
    pinned, loose = recorded(tmp_path).values()
    assert (pinned["declares"], pinned.get("binds")) == ("==2.1.0", None)
    assert loose["binds"] == ["2.1.0", "2.1.1", "2.1.2", "2.2.0", "2.2.1", "2.2.2"]


def test_a_companion_binds_only_on_builds_of_its_string_abi(server, tmp_path):
    source = """#define _GLIBCXX_USE_CXX11_ABI 0
    #include <string>
    namespace c10 { struct Device { std::string str() const; }; }
    void f(c10::Device d) { d.str(); }"""
    publish(tmp_path, "torchvision", "1.0", source)
    assert Update("torchvision", None, tmp_path).add(["1.0"])
    assert recorded(tmp_path)["torchvision 1.0"]["binds"][-1] == "2.6.0"


def test_a_damaged_wheel_is_reported_and_the_rest_is_kept(server, tmp_path, capsys):
    publish(tmp_path, "torch", "2.0.0", "namespace c10 { void kept() {} }")
    publish(tmp_path, "torch", "2.1.0", "").write_bytes(b"not a zip file")
    assert not Update("torch", None, tmp_path).add(["2.0.0", "2.1.0"])
    assert "torch 2.1.0 could not be read" in capsys.readouterr().err
    assert list(recorded(tmp_path)) == ["torch 2.0.0"]


@pytest.mark.parametrize(
    ("wanted", "says"), [("stranger", "packages.toml"), ("torch==0.0", "has no torch 0.0")]
)
def test_a_wrong_argument_is_explained(server, wanted, says):
    result = CliRunner().invoke(main, [wanted])
    assert (result.exit_code, says in result.output) == (2, True)
