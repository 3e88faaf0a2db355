import ast
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

from helpers import QUICK, ROOT

# A package may import those after it, and no others.
LAYERS = [
    *("cli", "api", "sweep", "inference", "estimation", "lessons", "analysis", "run", "config"),
    *("algorithms", "evaluation", "backend", "networks", "replay", "envs", "games", "rules", "core"),
]


def test_imports_go_down_the_layers():
    upward = []
    for file in [*ROOT.glob("rlx/*/**/*.py"), ROOT / "rlx/api.py"]:
        layer = file.relative_to(ROOT / "rlx").parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(file.read_text())):
            module = node.module if isinstance(node, ast.ImportFrom) else ""
            if module.startswith("rlx.") and LAYERS.index(module.split(".")[1]) < LAYERS.index(layer):
                upward.append(f"{file.name} imports {module}")
    assert upward == []


def test_the_wheel_is_whole_and_trains_in_an_empty_directory(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH")
    for name in ("rlx", "conf"):
        shutil.copytree(ROOT / name, f"source/{name}", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, "source")
    pip = [sys.executable, "-m", "pip", "-q"]
    subprocess.run([*pip, "wheel", "--no-deps", "--no-build-isolation", "./source"], check=True)
    (wheel,) = Path().glob("*.whl")
    expected = {f"rlx/conf/{file.relative_to(ROOT / 'conf')}" for file in ROOT.glob("conf/**/*.yaml")}
    expected |= {str(file.relative_to(ROOT)) for file in ROOT.glob("rlx/**/*.py")}
    assert expected - set(zipfile.ZipFile(wheel).namelist()) == set()

    # The dependencies are borrowed as a plain path, which leaves out the hook of the editable install.
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "clean"], check=True)
    subprocess.run([*pip, "--python", "clean/bin/python", "install", "--no-deps", wheel], check=True)
    (packages,) = Path("clean").glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    shutil.rmtree("source")
    Path("empty").mkdir()
    subprocess.run([tmp_path / "clean/bin/rlx", "train", *QUICK], cwd="empty", check=True)
    assert list(Path("empty").glob("outputs/cartpole_dqn_*/seed_0/summary.json"))
