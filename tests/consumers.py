"""Other programs use rushlight's models: onnxruntime its exports, and PyTorch its plain weights."""

import json
import subprocess
from itertools import pairwise
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file

PROGRAM = Path(__file__).parents[1] / "target/release/rushlight"
ACTIVATIONS = [
    "relu",
    "leaky-relu",
    "elu",
    "selu",
    "gelu",
    "silu",
    "mish",
    "softplus",
    "tanh",
    "sigmoid",
    "sine",
]


def rushlight(line):
    command = [PROGRAM, *line.split(), "--json"]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def houses(rows, seed, towns):
    draw = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "area": draw.normal(80, 20, rows).round(1),
            "serial": 1e12 + draw.uniform(0, 1000, rows),
            "town": draw.choice(towns, rows),
            "garden": draw.choice(["yes", "No", "", "refused"], rows),
            "floor": draw.choice(["1", "2", "3", "4+"], rows),
            "prediction": draw.choice([-999, 0.5, 1.5, 2.5], rows),
        }
    )
    table["price"] = (table.area - 50).clip(0) * 1000 + (table.town == "Malmö") * 9000
    table["kind"] = np.where(
        table.price > 40000, "dear", np.where(table.garden == "", "odd", "fair")
    )
    table.loc[draw.uniform(size=rows) < 0.1, "area"] = np.nan
    return table


def check_export(data, columns):
    rushlight("export run --onnx model.onnx")
    onnx.checker.check_model("model.onnx", full_check=True)
    session = onnxruntime.InferenceSession("model.onnx")
    expected = rushlight(f"predict run {data}")
    for rows in [slice(None), slice(1)]:
        feed = {x.name: np.asarray(columns[x.name])[rows] for x in session.get_inputs()}
        prediction, *probabilities = session.run(None, feed)
        if probabilities:
            labels = json.loads(session.get_modelmeta().custom_metadata_map["labels"])
            theirs = np.array([expected[f"p_{label}"][rows] for label in labels]).T
            assert np.abs(probabilities[0] - theirs).max() < 1e-5
            assert list(prediction) == expected["prediction"][rows]
        else:
            error = np.abs(prediction - expected["prediction"][rows]).max()
            assert error < 1e-5 * np.std(expected["prediction"])


@pytest.mark.parametrize("recipe", ["table", "plain"])
@pytest.mark.parametrize("goal", ["--target price --drop kind", "--target kind --drop price"])
def test_a_table_with_categories_and_blanks(recipe, goal):
    houses(1200, 0, ["Malmö", "new york", "NA", ""]).to_csv("train.csv", index=False)
    new = houses(300, 1, ["Malmö", "MALMÖ", "New York", "Oslo", "NA", "?", ""])
    new.to_csv("new.csv", index=False)
    rushlight(
        f"train train.csv --out run --recipe {recipe} {goal} --na=-999 --na=refused --epochs 10"
    )
    check_export("new.csv", new)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_images(activation):
    x = np.random.default_rng(0).integers(0, 256, (200, 5, 4), np.uint8)
    np.savez("data.npz", x=x, y=x[:, 0, :3].argmax(1))
    rushlight(f"train data.npz --out run --activation {activation} --epochs 5")
    check_export("data.npz", {"x": x.astype(np.float32)})


@pytest.mark.parametrize("shape", [(200, 6), (200, 3, 2)])
def test_an_array_with_gaps_far_from_0(shape):
    x = np.random.default_rng(0).normal(1e6, 1, (200, 6))
    y, x[::7, 2] = x[:, 0] - x[:, 1], np.nan
    x = x.reshape(shape)
    np.savez("data.npz", x=x, y=y)
    rushlight("train data.npz --out run --epochs 5 --members 3")
    check_export("data.npz", {"x": x})


def test_dates_get_a_message():
    table = houses(50, 0, ["Malmö"]).assign(sold=pd.date_range("2024-01-01", periods=50))
    table.sample(frac=1, random_state=0).to_csv("train.csv", index=False)
    rushlight("train train.csv --out run --target price --epochs 1")
    done = subprocess.run([PROGRAM, "export", "run", "--onnx", "x"], capture_output=True, text=True)
    assert done.returncode == 1 and "`sold` holds dates" in done.stderr and not Path("x").exists()


def test_pytorch_loads_a_plain_models_weights_by_name():
    x = np.random.default_rng(0).normal(size=(200, 6)).astype(np.float32)
    np.savez("data.npz", x=x, y=x[:, :3].argmax(1))
    rushlight("train data.npz --out run --hidden 16,8 --no-scale --epochs 5")
    with safe_open("run/model.safetensors", "pt") as file:
        hidden = json.loads(file.metadata()["rushlight"])["hidden"]
    layers = torch.nn.ModuleList(torch.nn.Linear(*ends) for ends in pairwise([6, *hidden, 3]))
    torch.nn.ModuleDict({"layers": layers}).load_state_dict(load_file("run/model.safetensors"))
    output = layers[2](layers[1](layers[0](torch.tensor(x)).relu()).relu()).softmax(1)
    expected = rushlight("predict run data.npz")["p_1"]
    assert np.abs(output[:, 1].detach().numpy() - expected).max() < 1e-5
