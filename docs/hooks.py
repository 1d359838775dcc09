"""Puts the model cards and the calibration studies into the site, and lists the public names."""

import ast
from pathlib import Path

import griffe
from mkdocs.structure.files import File

ROOT = Path(__file__).parents[1]
SECTIONS = {
    "data": "Data and designs",
    "priors": "Priors",
    "models": "Models",
    "workflow": "Fitting, checking and studies",
    "measurement": "Items, persons and links",
    "report": "Plots and reports",
}


class AssembledDocstrings(griffe.Extension):
    """The score models complete their docstrings on import, which reading the source would miss."""

    def on_function_instance(self, *, func, **_):
        if func.module.name == "score_models" and func.docstring:
            func.docstring.value = griffe.dynamic_import(func.path).__doc__


def on_files(files, config):
    for path in [*ROOT.glob("models/*.*"), *ROOT.glob("sbc/**/*.*")]:
        if "__pycache__" not in path.parts:
            files.append(File.generated(config, path.relative_to(ROOT).as_posix(), abs_src_path=str(path)))
    return files


def reference():
    entries = {layer: [f"## {title}"] for layer, title in SECTIONS.items()}
    for node in ast.parse((ROOT / "bayes_rt/__init__.pyi").read_text(encoding="utf-8")).body:
        if isinstance(node, ast.ImportFrom):
            entries[node.module.split(".")[0]] += [f"::: bayes_rt.{node.module}.{n.name}" for n in node.names]
    return "\n\n".join(line for lines in entries.values() for line in lines)


def on_page_markdown(markdown, page, **_):
    """Links are written for the repository, where docs/ lies beside models/. In the site it is the root."""
    if page.file.src_uri == "api.md":
        return f"{markdown}\n\n{reference()}"
    if "/" in page.file.src_uri:
        return markdown.replace("](../docs/", "](../")
    return markdown.replace("](../", "](")
