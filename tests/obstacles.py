"""Put something unusable in the place of each file and folder of some builds, and check them.

It reads the builds as JSON, and prints the number of tries and the faults. It is a program so that
it can run without root's right to read everything.
"""

import json
import os
import resource
import signal
import sys
import traceback
from contextlib import contextmanager
from pathlib import Path

from damaged_files import Fault, Slot, run_command

MOST_OF_A_KIND = 2
SECONDS = 60
MOST_MEMORY = 1 << 30


def grow(path, _):
    """Its own content, then a hole larger than the memory."""
    aside = path.with_name(".aside")
    path.write_bytes(aside.read_bytes() if aside.is_file() else b"")
    os.truncate(path, MOST_MEMORY + 1)


OBSTACLES = {
    "huge": grow,
    "pipe": lambda path, _: os.mkfifo(path),
    "device": lambda path, _: path.symlink_to("/dev/zero"),
    "loop": lambda path, _: path.symlink_to(path.name),
    "unreadable": lambda path, is_folder: path.mkdir(0) if is_folder else path.touch(0),
    "other kind": lambda path, is_folder: path.touch() if is_folder else path.mkdir(),
}


@contextmanager
def replaced(path, make):
    aside = path.rename(path.with_name(".aside"))
    make(path, aside.is_dir())
    try:
        yield
    finally:
        (path.rmdir if os.path.isdir(path) else path.unlink)()
        aside.rename(path)


def places_in(folder):
    """A few of each suffix."""
    kinds = {}
    for path in sorted(folder.rglob("*")):
        if not path.name.startswith(".") and path.resolve().is_relative_to(folder):
            kinds.setdefault((path.suffix, path.is_dir()), []).append(path)
    return [path for paths in kinds.values() for path in {*paths[:MOST_OF_A_KIND], paths[-1]}]


def stop(*_):
    raise Fault("it waits for ever")


if __name__ == "__main__":
    signal.signal(signal.SIGALRM, stop)
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_MEMORY, MOST_MEMORY))
    tried, faults = 0, {}
    for folder, arguments, environ in json.load(sys.stdin):
        arguments = ["check", "--static", *arguments]
        for path in places_in(Path(folder)):
            for name, make in OBSTACLES.items():
                tried += 1
                signal.alarm(SECONDS)
                try:
                    with replaced(path, make):
                        run_command(Slot(Path(folder), path, arguments, environ))
                except Fault as fault:
                    story = traceback.format_exception(fault.__cause__ or fault)
                    faults.setdefault(
                        "".join(story[-5:-1]), f"{name} at {path}\n{''.join(story[-6:])}"
                    )
    signal.alarm(0)
    print(json.dumps([tried, [*faults.values()]]))
