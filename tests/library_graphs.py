"""Random graphs of libraries, loaded both by the real dlopen and by the static model."""

import json
import os
import random
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import opdoctor
from opdoctor.loader.process import Process
from opdoctor.target.target import choose_target

FOLDERS = ("top", "top/lib", "a", "b", "c")
NAMES = ("liba.so", "libb.so", "libc1.so", "libd.so")
SYMBOLS = ("f", "g", "h")
VERSIONS = ("V1", "V2")

# Prints the verdict, then the path by which each of the graph's files was opened.
HOST = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
static int show(struct dl_phdr_info *info, size_t size, void *unused) { return puts(info->dlpi_name), 0; }
int main(int count, char **words) {
  if (!dlopen(words[1], RTLD_NOW)) return puts(dlerror()), 1;
  return dl_iterate_phdr(show, 0);
}
"""


@cache
def hosts(store):
    """One program with no search path, one with an RPATH and one with a RUNPATH."""
    built = []
    for index, tags in enumerate((None, "--disable-new-dtags", "--enable-new-dtags")):
        built.append(f"{store}/graph-host-{os.getpid()}-{index}")
        flags = [f"-Wl,{tags},-rpath,c"] if tags else []
        command = ["cc", "-xc", "-", "-o", built[-1], "-ldl", *flags]
        subprocess.run(command, input=HOST, text=True, check=True)
    return built


class Graph:
    """Built in the working directory."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.root = Path.cwd()
        for folder in (*FOLDERS, "stubs"):
            Path(folder).mkdir(parents=True)
        self.names = NAMES[: self.random.randint(1, len(NAMES))]
        # What the libraries are linked against may differ from what they meet at run time.
        self.linked = {name: self._exports() for name in self.names}
        for name, exports in self.linked.items():
            self._link(f"stubs/{name}", name, exports, {}, [], [])
        for name in self.names:
            for folder in self.random.sample(FOLDERS, self.random.choice((1, 2, 2, 3))):
                self._place(f"{folder}/{name}", name)
        self._place("top/libtop.so", "libtop.so", plain=True)
        shutil.rmtree("stubs")
        self.library_path = self._path_list(("", "$ORIGIN")) if self.chance(0.6) else ""

    def chance(self, share):
        return self.random.random() < share

    def _exports(self):
        """Each symbol with its version: None, a default one (@@) or a hidden one (@)."""
        versions = [f"{mark}{name}" for name in VERSIONS for mark in ("@@", "@@", "@")]
        choices = versions if self.chance(0.4) else [None]
        return {name: self.random.choice(choices) for name in SYMBOLS if self.chance(0.7)}

    def _path_list(self, odd):
        entries = [f"{self.root}/{folder}" for folder in FOLDERS] * 2 + ["a", "/none", *odd]
        return ":".join(self.random.sample(entries, self.random.randint(1, 6)))

    def _place(self, path, name, plain=False):
        kind = "plain" if plain or self.chance(0.8) else self.random.choice(
            ("link", "link", "hwcaps", "dangling", "loop", "text", "other-cpu")
        )  # fmt: skip
        if kind in ("dangling", "loop"):
            return os.symlink("gone" if kind == "dangling" else name, path)
        if kind == "text":
            return Path(path).write_text("not a library\n" * 9)
        if kind == "link":
            real = f"{self.random.choice(FOLDERS)}/{name}.{self.random.randrange(10**6)}"
            os.symlink(self.root / real, path)
            path = real
        if kind == "hwcaps":
            subfolder = self.random.choice(("glibc-hwcaps/x86-64-v2", "tls", "x86_64"))
            path = f"{os.path.dirname(path)}/{subfolder}/{name}"
            Path(path).parent.mkdir(parents=True, exist_ok=True)

        exports = {} if plain else self.linked[name] if self.chance(0.7) else self._exports()
        imports = {s: self.chance(0.3) for s in SYMBOLS if s not in exports and self.chance(0.35)}
        share = 0.7 if plain else 0.3
        needs = [other for other in self.names if other != name and self.chance(share)]
        self.random.shuffle(needs)
        flags = ["-lc"] * self.chance(0.5) + ["-Wl,--hash-style=sysv"] * self.chance(0.15)
        if self.chance(0.8):
            tags = self.random.choice(("--enable-new-dtags", "--disable-new-dtags"))
            odd = ("$ORIGIN", "$ORIGIN", "${ORIGIN}/lib", "$ORIGIN/../a", "$ORIGIN/../b", "$FOO")
            flags.append(f"-Wl,{tags},-rpath,{self._path_list(odd)}")
        self._link(path, name if self.chance(0.9) else None, exports, imports, needs, flags)
        if kind == "other-cpu":
            with open(path, "r+b") as file:
                file.seek(18)
                file.write(b"\xf3\x00")
        return None

    def _link(self, path, soname, exports, imports, needs, flags):
        lines = ['.section .note.GNU-stack,"",@progbits', ".data", ".quad 0"]
        for name, version in exports.items():
            label = f"{name}_impl" if version else name
            lines += [f".globl {label}", f".type {label},@object", f"{label}: .quad 0"]
            lines += [f".symver {label},{name}{version}"] * bool(version)
        for name, weak in imports.items():
            lines += [f".weak {name}"] * weak + [f".quad {name}"]
        if "-lc" in flags:
            lines.append(".quad puts")
        if used := sorted({version.lstrip("@") for version in exports.values() if version}):
            Path("stubs/script").write_text("".join(f"{version} {{ }};" for version in used))
            flags = [*flags, "-Wl,--version-script,stubs/script"]
        command = ["cc", "-shared", "-nostdlib", "-xassembler", "-", "-o", path, "-Lstubs"]
        command += ["-Wl,--no-as-needed", *(f"-l:{name}" for name in needs), *flags]
        command += [f"-Wl,-soname,{soname}"] * bool(soname)
        subprocess.run(command, input="\n".join(lines) + "\n", text=True, check=True)


def compare(seed, store):
    """Whether the real dlopen loads the graph, and how the model disagrees, if it does."""
    graph = Graph(seed)
    host, top = graph.random.choice(hosts(store)), f"{graph.root}/top/libtop.so"
    saved, os.environ["LD_LIBRARY_PATH"] = os.environ.copy(), graph.library_path
    try:
        real = subprocess.run([host, top], capture_output=True, text=True, check=False)
        report = opdoctor.check(top, host=host, static=True)
        target = choose_target(static=True, target=None, python=None, host=host, sysroot=None)
        process = Process.start(target.system, target.host, target.environ)
        opening = process.dlopen(target.files.image(top), top)
    finally:
        os.environ.clear()
        os.environ.update(saved)

    loads = real.returncode == 0
    if report.exit_status() != (0 if loads else 1):
        return loads, f"dlopen: {real.stdout}{real.stderr}model: {json.dumps(report.to_dict())}"
    if loads:
        ours = [os.path.join(graph.root, loaded.path) for loaded in opening.fresh]
        theirs = [os.path.join(graph.root, path) for path in real.stdout.splitlines()]
        ours, theirs = (
            [os.path.normpath(path) for path in paths] for paths in (ours, theirs[-len(ours) :])
        )
        if ours != theirs:
            return loads, f"dlopen chose {theirs}, and the model {ours}"
    return loads, None


def main(count):
    import tempfile

    loaded = disagreements = 0
    with tempfile.TemporaryDirectory() as store:
        for seed in range(count):
            folder = Path(store, str(seed), "a", "graph")
            folder.mkdir(parents=True)
            os.chdir(folder)
            loads, disagreement = compare(seed, store)
            loaded += loads
            if disagreement:
                disagreements += 1
                print(f"seed {seed}: {disagreement}", flush=True)
            os.chdir(store)
            shutil.rmtree(str(seed))
    print(f"{count} graphs, {loaded} of which load: {disagreements} disagreements")
    return bool(disagreements)


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 2000))
