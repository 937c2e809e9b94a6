"""The bare command on a healthy environment, beside importing its frameworks."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Iterator
from importlib.metadata import distributions
from pathlib import Path

from comparison import OPDOCTOR, Comparison

UV = str(Path(sys.executable).with_name("uv"))
FRAMEWORKS = ("torch==2.7.1", "torchvision==0.22.1", "torchaudio==2.7.1")
# With what they require, more than 200. Many are compiled, as in a data scientist's environment.
OTHERS = """
accelerate aiohttp albumentations altair boto3 bokeh dask datasets duckdb fastapi flask grpcio h5py
jupyterlab librosa lightgbm lxml matplotlib mypy networkx numba opencv-python-headless pandas plotly
polars psycopg2-binary pyarrow pytest scikit-image scikit-learn scipy seaborn sentencepiece
sqlalchemy statsmodels tensorboard timm transformers uvicorn wandb
"""


def comparisons(folder: Path, environments: Path) -> Iterator[Comparison]:
    place = folder / "crowded"
    python = str(place / "bin/python")
    subprocess.run([UV, "venv", "-q", "--python", sys.executable, place], check=True)
    install = [UV, "pip", "install", "-q", "--python", python, *FRAMEWORKS, *OTHERS.split()]
    subprocess.run(install, check=True)
    imports = "import sys; sys.dont_write_bytecode = False; import torch, torchvision, torchaudio"
    subprocess.run([python, "-c", imports], check=True)  # Leaves the bytecode.
    count = len(list(distributions(path=list(map(str, place.glob("lib/*/site-packages"))))))
    title = f"`opdoctor`: torch, torchvision, torchaudio and {count - 3} others, healthy"
    ours = [OPDOCTOR, "--strict", "--fail-on", "warning", "--python", python]
    yield Comparison(title, ours, "importing the three", [python, "-c", imports], 1, 300)
