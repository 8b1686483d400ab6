import ast
import graphlib
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parent.parent
LAYERS = "core datasets capture cues models evaluation training workflows cli".split()  # noqa: SIM905
SOURCES = [path for layer in LAYERS for path in (ROOT / layer).rglob("*.py")]


def imported_layers(source):
    package = source.relative_to(ROOT).parts[:-1]
    for node in ast.walk(ast.parse(source.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.level > len(package):
            names = [node.module] if node.module else [alias.name for alias in node.names]
            yield from (name.partition(".")[0] for name in names)


def test_a_package_imports_only_those_above_it():
    edges = {(s.relative_to(ROOT).parts[0], to) for s in SOURCES for to in imported_layers(s)}
    assert ("training", "models") in edges
    assert not {(a, b) for a, b in edges if LAYERS.index(b) > LAYERS.index(a)}
    assert ("cues", "capture") not in edges


def runtime_imports(node):
    """Imports inside functions count too. Those for the type checker alone do not."""
    if isinstance(node, ast.ImportFrom) and node.level:
        yield node
    elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from runtime_imports(child)


def imported_modules(source):
    for node in runtime_imports(ast.parse(source.read_text(encoding="utf-8"))):
        base = source.parents[node.level - 1].joinpath(*(node.module or "").split("."))
        for alias in node.names:  # each is either a submodule, or a name inside `base`
            paths = (base / alias.name, base)
            files = (file for p in paths for file in (p.with_suffix(".py"), p / "__init__.py"))
            yield next(file for file in files if file in SOURCES)


def test_no_modules_import_each_other_in_a_circle():
    graph = {source: set(imported_modules(source)) for source in SOURCES}
    assert ROOT / "models/saving.py" in graph[ROOT / "models/auto.py"]  # inside a function
    graphlib.TopologicalSorter(graph).prepare()  # raises a CycleError that lists the circle


def test_every_package_is_installed():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    found = {".".join(["depthcue", *source.relative_to(ROOT).parent.parts]) for source in SOURCES}
    assert set(project["tool"]["setuptools"]["packages"]) == found


def test_scores_and_pictures_do_not_wait_for_torch(tmp_path):
    script = "import sys, depthcue.workflows.scores, depthcue.workflows.show; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert "torch" not in modules.split()


def test_the_command_line_starts_without_the_heavy_libraries(tmp_path):
    script = "import sys, depthcue.cli.main; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert not {"torch", "dask", "numba", "cv2", "zarr"} & set(modules.split())
