"""The two processes of `etdist exec`: one runs the program, and the other serves its cards.

The first stays small, so that signals and the exit status pass straight through it. The server has
a session of its own, where Ctrl-C does not reach it. Each cleans up if the other is killed.
"""

import contextlib
import ctypes
import os
import platform
import resource
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NoReturn

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from etdist.errors import InputError
from etdist.host.disk_cache import DiskCache
from etdist.toolchain import environment
from etdist.toolchain.locations import ZIG

PRELOAD = Path(__file__).with_name("preload.c")
PR_SET_PDEATHSIG = 1
PASSED_ON = {
    getattr(signal, f"SIG{name}") for name in ("HUP", "INT", "QUIT", "TERM", "USR1", "USR2", "ALRM")
}

# Gets the private folder, and a line to the other process. It sends a byte there when the program
# may start, and the line closes when the program has ended.
Serve = Callable[[Path, socket.socket], None]


def run(command: Sequence[str], serve: Serve) -> None:
    """Only the server's process returns, or raises the error of `serve`.

    The other exits as the program did or, if the program succeeded, as the server did.
    """
    program, library = _find_program(command[0]), os.memfd_create("etdist-preload")
    os.write(library, _build_library())
    private = tempfile.mkdtemp(prefix="etdist-")
    # This name is short and has no spaces, wherever the temporary folder is.
    ours = Path(f"/proc/{os.getpid()}/fd")
    folder = ours / str(os.open(private, os.O_DIRECTORY))
    line, servers_line = socket.socketpair()
    usual_mask = signal.pthread_sigmask(signal.SIG_BLOCK, [*PASSED_ON, signal.SIGCHLD])
    server = os.fork()
    try:
        if not server:
            os.setsid()
            line.close()
            signal.pthread_sigmask(signal.SIG_SETMASK, usual_mask)
            serve(folder, servers_line)
            return
        servers_line.close()
        signal.pthread_sigmask(signal.SIG_UNBLOCK, PASSED_ON - usual_mask)
        status = 0
        if line.recv(1):
            signal.pthread_sigmask(signal.SIG_BLOCK, PASSED_ON)
            child = subprocess.Popen(
                command,
                executable=program,
                env=_environment(folder, ours / str(library)),
                close_fds=False,
                preexec_fn=partial(_prepare_child, usual_mask),
            )
            status = _follow(child)
    finally:
        if server:
            line.close()
            servers_status = _await_server(server)
        shutil.rmtree(private, ignore_errors=True)
    _exit_with(status or servers_status)


def _find_program(name: str) -> str:
    path = shutil.which(name)
    if not path:
        why = "it is not an executable file" if Path(name).exists() else "there is no such program"
        hint = f"; for the one in this folder, write ./{name}" * bool(shutil.which(f"./{name}"))
        raise InputError(f"cannot run {name}{hint or f': {why}'}")
    with contextlib.suppress(ELFError, OSError), Path(path).open("rb") as file:
        elf = ELFFile(file)
        if elf["e_machine"] == "EM_RISCV":
            raise InputError(f"{name} is a kernel, not a host program; give it to `etdist run`")
        if not any(elf.iter_segments("PT_INTERP")):
            raise InputError(
                f"{name} is linked statically, so nothing can stand in for its device nodes; "
                "link it with the C library dynamically"
            )
    return path


def _build_library() -> bytes:
    target = f"{platform.machine()}-linux-gnu.2.17"

    def build() -> bytes:
        with tempfile.TemporaryDirectory(prefix="etdist-") as folder:
            library = Path(folder, "preload.so")
            flags = ["-target", target, "-O2", "-s", "-shared", "-fPIC", "-nostdlib", "-lc"]
            caches = {"ZIG_GLOBAL_CACHE_DIR": folder, "ZIG_LOCAL_CACHE_DIR": folder}
            subprocess.run(
                [ZIG, "cc", *flags, PRELOAD, "-o", library],
                env=environment.for_tools() | caches,
                stdin=subprocess.DEVNULL,
                check=True,
            )
            return library.read_bytes()

    return DiskCache(target).obtain(PRELOAD.read_text(), build)


def _environment(folder: Path, library: Path) -> dict[str, str]:
    def joined(name: str, ours: str) -> str:
        return ":".join(filter(None, [os.environ.get(name), ours]))

    return {
        **os.environ,
        "ETDIST_CARDS": str(folder),
        "LD_PRELOAD": joined("LD_PRELOAD", str(library)),
        # Otherwise a program that is built with AddressSanitizer refuses any preloaded library.
        "ASAN_OPTIONS": joined("ASAN_OPTIONS", "verify_asan_link_order=0"),
    }


def _prepare_child(mask: set[int | signal.Signals]) -> None:
    """SIGKILL cannot be passed on, so the program gets it from the kernel."""
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _follow(child: subprocess.Popen[bytes]) -> int:
    """Pass signals on until it ends. The terminal's have no sender, and reach it anyway."""
    while (status := child.poll()) is None:
        received = signal.sigwaitinfo([*PASSED_ON, signal.SIGCHLD])
        if received.si_signo != signal.SIGCHLD and received.si_pid not in (0, child.pid):
            child.send_signal(received.si_signo)
    return status


def _await_server(server: int) -> int:
    """It may have a long report to write, which one more signal stops."""
    signal.pthread_sigmask(signal.SIG_BLOCK, PASSED_ON)
    while not (ended := os.waitpid(server, os.WNOHANG))[0]:
        number = signal.sigwaitinfo([*PASSED_ON, signal.SIGCHLD]).si_signo
        if number == signal.SIGINT:
            os.kill(server, number)
    return os.waitstatus_to_exitcode(ended[1])


def _exit_with(status: int) -> NoReturn:
    """A negative status is the signal that ended the program, and now ends this process too."""
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [-status])
        signal.raise_signal(-status)
    sys.exit(status)
