"""Runs notebooks in a real Jupyter kernel. tests/notebook_test.go sets $BPFSH and $PYTHONPATH."""

from __future__ import annotations

import os
import shlex
import unittest
from pathlib import Path
from typing import Any

import nbformat
from nbclient import NotebookClient

BPFSH = shlex.quote(os.environ["BPFSH"])


class InterruptingClient(NotebookClient):  # type: ignore[misc]
    """Presses the stop button when a cell prints "stop me"."""

    def process_message(self, msg: Any, cell: Any, cell_index: int) -> Any:
        if msg["content"].get("text") == "stop me\n":
            os.killpg(self.km.provisioner.pgid, 2)  # what Jupyter does, without its event loop
        return super().process_message(msg, cell, cell_index)


def execute(*cells: str) -> list[Any]:
    """Returns the outputs of each cell."""
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(c) for c in ("%load_ext bpfsh_magic", *cells)])
    InterruptingClient(notebook, timeout=120, startup_timeout=120, allow_errors=True).execute()
    return [cell.outputs for cell in notebook.cells[1:]]


def text(outputs: list[Any]) -> str:
    return "".join(o.get("text") or o.get("data", {}).get("text/plain") or f"{o.ename}: {o.evalue}" for o in outputs)


class Notebooks(unittest.TestCase):
    def check(self, steps: list[tuple[str, str]]) -> list[Any]:
        outputs = execute(*(cell for cell, _ in steps))
        for (cell, want), got in zip(steps, outputs):
            with self.subTest(cell):
                self.assertRegex(text(got), want)
        return outputs

    def test_cells(self) -> None:
        outputs = self.check(
            [
                (f"%bpfsh_start {BPFSH}", "^$"),
                ("%%bpfsh rows\nbig = (1 << 64) - 1\ntable([{'name': '<b>', 'n': big}])", "18446744073709551615"),
                ("import pandas\nn = pandas.DataFrame(rows).n\nprint(n.dtype, n[0])", "^uint64 18446744073709551615\n"),
                ("%%bpfsh -q low\nr = run(['echo', 'child'])\n-(1 << 63) + 1", "^child\n$"),
                ("low", "^-9223372036854775807$"),
                ("%%bpfsh low\nbig // 0", r"^BpfshError: <cell \d>:1:5: floored division by zero"),
                ("low", "^NameError"),
                ("%%bpfsh low\nint('9' * 5000)", "^BpfshError: Python cannot read the cell's value"),
                ("%%bpfsh two names\n1", "usage: %%bpfsh"),
                ("%%bpfsh\nbig & 7", "^7$"),
                ("%bpfsh_stop", "^$"),
                ("%%bpfsh\nbig", "undefined: big"),
                ("%bpfsh_start sh -c 'echo no password >&2; exit 4'", "(?s)^no password\n.*ended with status 4"),
                ("%bpfsh_start ./absent", "cannot run ./absent: No such file"),
            ]
        )
        self.assertIn("&lt;b&gt;", outputs[1][0].data["text/html"])

    def test_interrupts_need_no_signal(self) -> None:
        # Like ssh, the wrapper passes bytes, and dies of a SIGINT rather than pass it on.
        self.check(
            [
                (f"""%bpfsh_start sh -c 'cat | setsid -w "$0" "$@" | cat' {BPFSH}""", "^$"),
                ("%%bpfsh\nkept = 7\nprint('stop me')\nwhile True: pass", "^stop me\nKeyboardInterrupt"),
                ("%%bpfsh\nfor t in every(0.01):\n    if t.count == 1: print('stop me')\nkept", "^stop me\n7$"),
            ]
        )

    @unittest.skipUnless("BPFSH_COMMANDS" in os.environ, "tests/testdata/deployed/remote.sh sets them up")
    def test_through_sudo_and_ssh(self) -> None:
        count = (
            "%%bpfsh\nwrites = maps.counter()\n"
            "child = spawn(['dd', 'if=/dev/zero', 'of=/dev/null', 'count=100', 'status=none'])\n"
            "link = attach('tracepoint:syscalls:sys_enter_write', lambda: writes.add(), pid = child.pid)\n"
            "child.wait()\nprint(os.getenv('SUDO_USER'), writes.total())"
        )
        for command in os.environ["BPFSH_COMMANDS"].splitlines():
            self.check(
                [
                    (f"%bpfsh_start {command}", "^$"),
                    (count, "^tracer 100\n$"),
                    ("%%bpfsh\nprint('stop me')\nwhile True: pass", "^stop me\nKeyboardInterrupt"),
                    ("%%bpfsh\nwrites.total()", "^100$"),
                    ("%bpfsh_stop", "^$"),
                ]
            )

    @unittest.skipUnless(os.geteuid() == 0, "needs root")
    def test_example(self) -> None:
        notebook = nbformat.read(Path(__file__).parent.parent / "examples/experiments.ipynb", as_version=4)
        nbformat.validate(notebook)
        os.environ["BPFSH_COMMAND"] = BPFSH
        NotebookClient(notebook, timeout=300, startup_timeout=120).execute()
        shown = [kind for cell in notebook.cells for o in cell.get("outputs", []) for kind in o.get("data", {})]
        self.assertEqual(shown.count("image/svg+xml"), 2)
        self.assertEqual(shown.count("text/html"), 4)
