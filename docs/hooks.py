"""Puts the model cards and the calibration studies into the site, and lists the public names."""

import ast
from itertools import groupby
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


class Docstrings(griffe.Extension):
    """Mends what reading the source alone gets wrong."""

    def on_function_instance(self, *, func, **_):
        # The score models complete their docstrings on import.
        if func.module.name == "score_models" and func.docstring:
            func.docstring.value = griffe.dynamic_import(func.path).__doc__

    def on_object(self, *, obj, **_):
        if not obj.docstring:
            return
        obj.docstring.value = obj.docstring.value.replace("\n::\n", "")
        for section in obj.docstring.parsed:
            if section.kind.value in ("parameters", "attributes"):
                groups = groupby(section.value, key=lambda entry: entry.description)
                section.value = [joined(*entries) for _, entries in groups]


def joined(first, *others):
    """One entry for names that share a description. Griffe would give each the first one's default."""
    if others:
        first.name = ", ".join(entry.name for entry in (first, *others))
        first.annotation = first.value = None
    return first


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
