import ast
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
