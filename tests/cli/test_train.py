import json
from pathlib import Path

import pytest

from tagloom.cli.train import MODELS, train
from tagloom.common.errors import InputError
from tagloom.learning.weights import read_weights

TINY = "steps=2 validations=1 blocks=1 batch=8 instances=10 validation_networks=1 unlabelled_batch=1"


@pytest.mark.parametrize("model", MODELS)
def test_every_model_has_a_recipe(model, capsys):
    train(model, settings=["steps=7"], show=True)
    assert json.loads(capsys.readouterr().out)["steps"] == 7


def test_set_wins_over_paper(capsys):
    train("deepgantt", settings=["heads=4", "instances=99"], paper=True, show=True)
    recipe = json.loads(capsys.readouterr().out)
    assert [recipe[key] for key in ("head_width", "heads", "instances", "warmup_steps")] == [200, 4, 99, 0]


def test_it_trains_on_a_users_network(tmp_path, capsys):
    links, out = tmp_path / "links.csv", tmp_path / "new" / "w"
    links.write_text("src,dst,rssi_dbm\na,b,-60\nb,a,-60\nb,c,-60\nc,b,-60\n")
    train("deepgantt", out, TINY.split(), network=[links], seed=3)
    assert "step 2" in capsys.readouterr().out
    notes = read_weights(out, "deepgantt").notes
    assert (notes["seed"], notes["data"].partition("-")[0]) == (3, "networks")


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("gantt", {}, "there is no model 'gantt'"),
        ("deepgantt", {"settings": ["haeds=2"]}, "no 'haeds'"),
        ("deepgantt", {"settings": ["heads=two"]}, "heads=two: .* integer"),
        ("deepgantt", {"settings": ["learning_rate=nan"]}, "learning_rate is nan"),
        ("deepgantt", {"settings": ["max_tags=16"]}, "use 1 to 15"),
        ("deepgantt", {"device": "tpu"}, "no device 'tpu'"),
        ("gnn", {"paper": True}, "--paper is for"),
        ("gnn", {"refine": "first"}, "--refine is for"),
        ("deepgantt", {"refine": Path("absent")}, "there is no file absent"),
    ],
)
def test_mistakes_are_named_before_any_work(tmp_path, model, options, message):
    with pytest.raises(InputError, match=message):
        train(model, tmp_path / "w", **options)
    assert not list(tmp_path.iterdir())
