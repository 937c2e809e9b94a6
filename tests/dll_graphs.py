"""Random graphs of DLLs, loaded both by Wine's loader and by the model of Windows'.

Wine binds a missing function to a stub, where Windows refuses, so its log is the oracle for those.
"""

import json
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path
from typing import NamedTuple

from opdoctor.formats.binary import Machine
from opdoctor.loader.windows import WindowsProcess
from opdoctor.target.files import Files
from opdoctor.target.windows import Windows
from opdoctor_gallery.gallery import RUNTIME_ENVIRONMENTS, GalleryCase

WINE = Path(__file__).parent.parent / "scripts/wine"
FOLDERS = ("top", "app", "work", "a", "b", "c")
NAMES = ("one", "two", "three", "four")
FUNCTIONS = ("f", "g", "h")
FLAGS = {"python": 0x1100, "altered": 0x8, "standard": 0}

# It takes its orders from variables, and prints the error, then the path of each module.
HOST = r"""
IMPORT int GetEnvironmentVariableW(const wchar_t *, wchar_t *, int), GetLastError();
IMPORT int K32EnumProcessModules(long long, void **, int, int *), GetModuleFileNameA(void *, char *, int);
IMPORT int WriteFile(void *, const char *, int, int *, void *);
IMPORT void *LoadLibraryExW(const wchar_t *, void *, int), *AddDllDirectory(const wchar_t *), *GetStdHandle(int);
static wchar_t value[999];
static char line[999];
static void *modules[99];
static int given(const wchar_t *name) { return GetEnvironmentVariableW(name, value, 999); }
extern "C" int start() {
  int flags = given(L"PYTHON") ? 0x1100 : given(L"ALTERED") ? 8 : 0, size, done;
  if (given(L"ADDED0")) AddDllDirectory(value);
  if (given(L"ADDED1")) AddDllDirectory(value);
  if (given(L"PRELOAD")) LoadLibraryExW(value, 0, 0);
  given(L"PLUGIN");
  if (!LoadLibraryExW(value, 0, flags)) return GetLastError();
  K32EnumProcessModules(-1, modules, sizeof modules, &size);
  for (int at = 0; at < size / 8; at++) {
    int length = GetModuleFileNameA(modules[at], line, 998);
    line[length] = 10;
    WriteFile(GetStdHandle(-11), line, length + 1, &done, 0);
  }
  return 0;
}
"""
# One start of Wine runs every graph's host. The loader's log comes between the marks.
DRIVER = r"""
import json, os, subprocess, sys
for program, folder, variables in json.load(open(sys.argv[1])):
    print("== graph", file=sys.stderr, flush=True)
    done = subprocess.run([program], cwd=folder, env={**os.environ, **variables}, stdout=subprocess.PIPE)
    print(json.dumps([done.returncode, done.stdout.decode().splitlines()]), flush=True)
"""


class Graph(NamedTuple):
    folder: Path
    order: str
    added: list[str]
    path: list[str]
    preload: str | None


@cache
def parts(store):
    """The host, the one function that every export stands for, and the import libraries."""
    folder = Path(store, f"dll-graph-parts-{os.getpid()}")
    kernel = "GetEnvironmentVariableW GetLastError K32EnumProcessModules GetModuleFileNameA WriteFile LoadLibraryExW AddDllDirectory GetStdHandle"
    script = f"""
        program host.exe "$(cat <<'END'\n{HOST}\nEND\n)" $(imports kernel32.dll {kernel})
        windows_object any 'extern "C" int any() {{ return 1; }}'
        CPU=i686 dll narrow.dll "$DLL_ALONE"
    """
    GalleryCase("windows/parts", {"healthy": script}).build("healthy", folder, Path(store))
    return folder


@cache
def import_library(store, spelt, function, by_ordinal):
    """Its symbol has a name of its own, so that one DLL can take `f` from two others."""
    symbol = f"{spelt.partition('.')[0].lower()}_{function}"
    stem = parts(store) / f"{spelt}-{function}-{by_ordinal}"
    how = f"@{FUNCTIONS.index(function) + 1} NONAME" if by_ordinal else ""
    Path(f"{stem}.def").write_text(f"LIBRARY {spelt}\nEXPORTS\n{symbol} {how}\n")
    command = ["llvm-dlltool", "-m", "i386:x86-64", "-d", f"{stem}.def", "-l", f"{stem}.lib"]
    subprocess.run(command, check=True)
    return [f"{stem}.lib", f"/include:__imp_{symbol}"]


def link(dice, store, path, needs):
    name, words = path.stem.lower(), []
    for number, function in enumerate(FUNCTIONS, 1):
        kind, other = dice.random(), dice.choice([each for each in NAMES if each > name] or [""])
        if kind < 0.1 and other:
            words.append(f"/export:{name}_{function}={other}.{other}_{function},@{number}")
        elif kind < 0.93:
            words.append(f"/export:{name}_{function}=any,@{number}")
    for other in needs:
        spelt = dice.choice((f"{other}.dll", f"{other.upper()}.DLL"))
        words += import_library(store, spelt, dice.choice(FUNCTIONS), dice.random() < 0.25)
    command = ["lld-link", "/dll", "/noentry", "/nodefaultlib", "/opt:noref", f"/out:{path}"]
    subprocess.run(
        [*command, f"/implib:{parts(store)}/unused.lib", parts(store) / "any.obj", *words],
        check=True,
    )


def build(seed, folder, store):
    dice = random.Random(seed)
    for each in FOLDERS:
        (folder / each).mkdir(parents=True)
    shutil.copy(parts(store) / "host.exe", folder / "app")
    link(dice, store, folder / "top/plugin.dll", dice.sample(NAMES, dice.randint(1, 2)))
    for name in NAMES:
        for place in dice.sample(FOLDERS, dice.choice((1, 2, 3, 3, 4))):
            path = folder / place / dice.choice((f"{name}.dll", f"{name.title()}.Dll"))
            if (kind := dice.random()) < 0.08:
                shutil.copy(parts(store) / "narrow.dll", path)
            elif kind < 0.11:
                path.write_bytes(dice.choice((b"", b"<html>", b"MZ" + bytes(200))))
            else:
                others = [each for each in NAMES if each != name]
                link(dice, store, path, dice.sample(others, dice.choice((0, 0, 1, 1, 2))))
    preload = None
    if dice.random() < 0.2:
        (folder / "held").mkdir()
        link(dice, store, preload := folder / f"held/{dice.choice(NAMES)}.dll", [])
    added, path = ([str(folder / x) for x in dice.sample("abc", dice.randint(0, 2))] for _ in "12")
    return Graph(folder, dice.choice([*FLAGS, "python"]), added, path, preload and str(preload))


def by_wine(graphs, folder):
    """For each graph its error, its modules, and the loader's log."""

    def there(path):
        return f"Z:{path}".replace("/", "\\")

    jobs = []
    for graph in graphs:
        variables = {f"ADDED{at}": there(each) for at, each in enumerate(graph.added)}
        variables |= {"PRELOAD": there(graph.preload)} if graph.preload else {}
        variables |= {graph.order.upper(): "1", "PLUGIN": there(graph.folder / "top/plugin.dll")}
        variables["PATH"] = ";".join(["C:\\nowhere", *map(there, graph.path)])
        jobs.append([there(graph.folder / "app/host.exe"), there(graph.folder / "work"), variables])
    (folder / "jobs.json").write_text(json.dumps(jobs))
    done = subprocess.run(
        [WINE, "python", "-c", DRIVER, there(folder / "jobs.json")],
        env={**os.environ, "WINEDEBUG": "-all,err+module,warn+module"},
        capture_output=True,
        text=True,
        check=True,
    )
    results, logs = map(json.loads, done.stdout.splitlines()), done.stderr.split("== graph")[1:]
    return [(*result, log) for result, log in zip(results, logs, strict=True)]


def by_model(graph):
    root, program = RUNTIME_ENVIRONMENTS / "wine/drive_c/windows", graph.folder / "app/host.exe"
    windows = Windows(Files(), Machine("x86_64"), str(program), str(root), tuple(graph.path))
    process, plugin = (
        WindowsProcess.start(windows).fork(graph.added),
        f"{graph.folder}/top/plugin.dll",
    )
    if graph.preload:
        process.preload(graph.preload)
    before = os.getcwd()
    os.chdir(graph.folder / "work")
    try:
        return process.load(windows.files.pe(plugin), plugin, graph.order)
    finally:
        os.chdir(before)


def disagreement(graph, error, modules, log):
    opening = by_model(graph)
    stubs = set(
        re.findall(
            r"No implementation for (\w+)\.\w+\.(\w+) imported from .*?(\w+)\.\w+\"",
            log.lower(),
            re.I,
        )
    )
    blamed = re.findall(r"(?:library|module not found for forward) '?(\w+)\.", log.lower())
    if missing := {name.partition(".")[0].lower() for name in opening.missing()}:
        if not (error or stubs) or not missing <= set(blamed):
            return f"the model misses {missing}; Wine says {error}, and blames {set(blamed)}"
        return None
    if error:
        return f"the model finds every DLL; Wine says {error}, and blames {set(blamed)}"
    theirs = {each[2:].replace("\\", "/").lower() for each in modules if each.startswith("Z:")}
    ours = {each.path.lower() for each in opening.process.objects}
    if ours != theirs:
        return f"only Wine loads {theirs - ours}, and only the model {ours - theirs}"
    unbound = {
        (
            wanted.library.partition(".")[0],
            wanted.name.decode().lstrip("#"),
            Path(importer.path).stem,
        )
        for importer, wanted, _ in opening.unbound()
    }
    unbound = {tuple(map(str.lower, each)) for each in unbound}
    return None if unbound == stubs else f"Wine lacks {stubs}, and the model {unbound}"


def compare(seeds, folder, store):
    """For each seed, whether Windows would load the graph, and any disagreement."""
    graphs = [build(seed, folder / str(seed), str(store)) for seed in seeds]
    results = zip(seeds, graphs, by_wine(graphs, folder), strict=True)
    return {
        seed: (not real[0] and "No implementation" not in real[2], disagreement(graph, *real))
        for seed, graph, real in results
    }


def main(count):
    with tempfile.TemporaryDirectory() as folder:
        results = compare(range(count), Path(folder).resolve(), folder)
    wrong = [f"seed {seed}: {why}" for seed, (_, why) in results.items() if why]
    loaded = sum(loads for loads, _ in results.values())
    print(*wrong, f"{count} graphs, {loaded} of which load: {len(wrong)} disagreements", sep="\n")
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 300))
