"""Run the notebooks and store their outputs: all of them, or those whose paths are given."""

import argparse
import re
import sys
import time
from pathlib import Path

import nbformat
from nbclient import NotebookClient

NOTEBOOKS = sorted(Path(__file__).parent.glob("*.ipynb"))


def without_progress_bars(outputs: list[nbformat.NotebookNode]) -> list[nbformat.NotebookNode]:
    """A bar redraws its line after a carriage return, which a repository page would show frame by frame."""
    kept: list[nbformat.NotebookNode] = []
    for output in outputs:
        if "text" in output and kept and kept[-1].get("name") == output.name:
            kept[-1].text += output.text
        else:
            kept.append(output)
    for output in kept:
        if "text" in output:
            output.text = re.sub(r"(?m)^.*\r", "", output.text)
    return [output for output in kept if output.get("text") != ""]


def execute(notebook: nbformat.NotebookNode) -> None:
    """Fill in the outputs, in a new kernel. A cell that fails has its error among them."""
    client = NotebookClient(notebook, timeout=1800, allow_errors=True, record_timing=False)
    client.execute(transport_encryption="auto")
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = without_progress_bars(cell.outputs)


def problems(cells: list[nbformat.NotebookNode]) -> list[str]:
    """The errors and warnings among the outputs."""
    return [
        "\n".join(output.traceback) if output.output_type == "error" else output.text
        for cell in cells
        for output in cell.get("outputs", [])
        if output.output_type == "error" or output.get("name") == "stderr"
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, default=NOTEBOOKS)
    failed = False
    for path in parser.parse_args().paths:
        notebook, start = nbformat.read(path, as_version=4), time.perf_counter()
        execute(notebook)
        if found := problems(notebook.cells):
            failed = True
            print(f"{path.name} is left as it was, because of:", *found, sep="\n", file=sys.stderr)
        else:
            nbformat.write(notebook, path)
            print(f"{path.name}: {time.perf_counter() - start:.0f} s", flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
