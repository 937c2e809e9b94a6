"""Run commands in one process that is watched, or that lacks what another system lacks.

Usage: confined.py here|elsewhere|wine JOBS.json, where a job is [folder, arguments, variables]. It prints, for
each job, the exit status, the output and the forbidden things that it did.
"""

import errno
import json
import mmap
import os
import platform
import shutil
import signal
import subprocess  # noqa: F401  It and threading decide at import which system this is.
import sys
import tempfile
import threading  # noqa: F401
from functools import wraps
from pathlib import Path

from click.testing import CliRunner

STARTS_CODE = (
    "subprocess.Popen", "os.exec", "os.fork", "os.forkpty", "os.posix_spawn", "os.spawn",
    "os.system", "pickle.find_class", "socket.connect", "socket.getaddrinfo",
)  # fmt: skip
RUNTIMES = (
    "onnxruntime", "torch", "tensorflow", "openvino", "tensorrt", "mindspore", "migraphx", "rknn",
    "jax", "jaxlib", "paddle", "ai_edge_litert", "tflite_runtime",
)  # fmt: skip
DEMANGLER = (None, "libc.so.6", "libstdc++.so.6", "kernel32")
UNIX_MODULES = ("fcntl", "grp", "pty", "pwd", "resource", "termios", "tty", "cxxfilt")
UNIX_NAMES = {
    os: "uname getuid geteuid getgid getegid killpg getpgid getpgrp setsid fork posix_spawn "
    "posix_spawnp mkfifo pread sysconf confstr statvfs sched_getaffinity getloadavg wait4 WNOHANG "
    "ctermid openpty set_blocking O_NONBLOCK O_CLOEXEC O_NOFOLLOW O_DIRECTORY RTLD_NOW RTLD_LAZY "
    "RTLD_GLOBAL RTLD_LOCAL",
    signal: "SIGKILL SIGHUP SIGQUIT SIGPIPE SIGALRM SIGBUS SIGWINCH SIGXFSZ SIGCHLD alarm setitimer",
    mmap: "PROT_READ PROT_WRITE MAP_SHARED MAP_PRIVATE MADV_RANDOM MADV_SEQUENTIAL MADV_DONTNEED",
}
LINUX_FOLDERS = ("/proc", "/sys", "/dev/kfd", "/lib", "/etc/ld.so", "/etc/os-release", "/bin/sh", "/usr/lib/x86_64")  # fmt: skip
offences = []


def audit(event, arguments):
    def is_input(path):
        return isinstance(path, str) and Path(path).absolute().is_relative_to(folder)

    if (
        event in STARTS_CODE
        or (event == "ctypes.dlopen" and arguments[0] not in DEMANGLER)
        or (event == "exec" and is_input(name := arguments[0].co_filename) and name[0] != "<")
        or (event == "import" and (arguments[0] in RUNTIMES or is_input(arguments[1])))
        or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR) and is_input(arguments[0]))
    ):
        offences.append(f"{event} {arguments[:2]}")


def hide_linux_files():
    import builtins
    import io

    def hiding(function):
        @wraps(function)
        def call(path=".", *arguments, **options):
            name = os.fspath(path) if isinstance(path, str | Path) else ""
            if name.startswith(LINUX_FOLDERS) and "python" not in name:
                raise FileNotFoundError(errno.ENOENT, "No such file or directory", name)
            return function(path, *arguments, **options)

        return call

    for name in ("stat", "lstat", "listdir", "scandir", "readlink"):
        setattr(os, name, hiding(getattr(os, name)))
    builtins.open = io.open = hiding(io.open)


def take_unix_away():
    """As near to Windows as a Linux process gets: paths keep their slashes."""

    class PlainMap(mmap.mmap):
        def __new__(cls, descriptor, length, *, access):
            return super().__new__(cls, descriptor, length, access=access)

        madvise = property()

    mmap.mmap = PlainMap
    shutil._use_fd_functions, shutil._rmtree_impl = False, shutil._rmtree_unsafe  # As on Windows.
    platform.system, platform.machine = lambda: "Windows", lambda: "AMD64"
    sys.modules.update(dict.fromkeys(UNIX_MODULES))
    for module, names in UNIX_NAMES.items():
        for name in names.split():
            vars(module).pop(name, None)
    # A Python that is no ELF file, and no programs at all.
    home = Path(tempfile.mkdtemp(dir=Path(sys.argv[2]).parent))
    (home / "python.exe").write_bytes(b"MZ" + bytes(200))
    sys.executable = str(home / "python.exe")
    os.environ.pop("VIRTUAL_ENV", None)
    os.environ["PATH"] = str(home)


if __name__ == "__main__":
    jobs, results = json.loads(Path(sys.argv[2]).read_text()), []
    folder = jobs[0][0]
    if sys.argv[1] != "here":
        hide_linux_files()  # Wine, too, lets a path such as /bin/sh through.
    if sys.argv[1] == "elsewhere":
        take_unix_away()
    platform.system()  # On Windows, Python asks the shell for its version, once.
    sys.addaudithook(audit)
    from opdoctor.cli.group import cli

    for folder, arguments, variables in jobs:
        os.chdir(folder)
        done = CliRunner().invoke(cli, arguments, env=variables, catch_exceptions=False)
        results.append([done.exit_code, done.output, [*offences]])
        offences.clear()
    print(json.dumps(results))
