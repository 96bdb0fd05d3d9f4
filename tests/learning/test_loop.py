import signal
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.numpy import save_file

from tagloom.common.errors import InputError, TagloomError
from tagloom.learning import weights as weight_files
from tagloom.learning.job import Job, Recipe
from tagloom.learning.loop import choose_device, fit, learning_rate
from tagloom.learning.weights import Weights, read_weights, write_weights

RECIPE = Recipe(steps=60, learning_rate=0.3, validations=3)


def line():
    return torch.nn.Linear(1, 1)


def squared_error(model, rng):
    x = torch.tensor(rng.normal(size=(16, 1)), dtype=torch.float32)
    return (model(x) - (2 * x + 1) - 0.01 * torch.randn(16, 1)).square().mean()


def failing_at(call, fail):
    calls = iter(range(1, 1000))

    def loss(model, rng):
        if next(calls) == call:
            fail()
        return squared_error(model, rng)

    return loss


def test_it_learns_a_line_and_leaves_only_the_weights(tmp_path):
    fit("line", Job(tmp_path / "w"), RECIPE, line, squared_error)
    found = read_weights(tmp_path / "w", "line")
    assert found.arrays["weight"].item() == pytest.approx(2, abs=0.05)
    assert found.arrays["bias"].item() == pytest.approx(1, abs=0.05)
    assert Recipe(**found.recipe) == RECIPE
    assert [path.name for path in tmp_path.iterdir()] == ["w"]


@pytest.mark.parametrize(
    ("fail", "error", "every_s"),
    [(lambda: signal.raise_signal(signal.SIGINT), TagloomError, 1e9), (lambda: 1 / 0, ZeroDivisionError, 0)],
)
def test_a_resumed_run_repeats_an_unbroken_one(tmp_path, fail, error, every_s):
    whole = fit("line", Job(tmp_path / "whole"), RECIPE, line, squared_error)
    job = Job(tmp_path / "w", checkpoint_every_s=every_s)
    with pytest.raises(error):
        fit("line", job, RECIPE, line, failing_at(25, fail))
    assert not job.out.exists()
    with pytest.raises(InputError, match="add --resume"):
        fit("line", job, RECIPE, line, squared_error)
    job = replace(job, resume=True)
    with pytest.raises(InputError, match="steps = 60, not 61"):
        fit("line", job, replace(RECIPE, steps=61), line, squared_error)
    resumed = fit("line", job, RECIPE, line, failing_at(37, lambda: pytest.fail("it started again")))
    np.testing.assert_equal(resumed.arrays, whole.arrays)
    with pytest.raises(InputError, match="exists already"):
        fit("line", job, RECIPE, line, squared_error)


def test_a_checkpoint_older_than_a_setting_resumes_at_its_default_only(tmp_path):
    job = Job(tmp_path / "w", resume=True, checkpoint_every_s=0)
    with pytest.raises(ZeroDivisionError):
        fit("line", job, RECIPE, line, failing_at(5, lambda: 1 / 0))
    saved = read_weights(job.checkpoint, "unfinished line")
    del saved.recipe["clip_norm"], saved.notes["start"]
    write_weights(job.checkpoint, saved)
    with pytest.raises(InputError, match=r"clip_norm = 1\.0, not 2"):
        fit("line", job, replace(RECIPE, clip_norm=2), line, squared_error)
    fit("line", Job(tmp_path / "other"), RECIPE, line, squared_error)
    with pytest.raises(InputError, match="start = None"):
        fit("line", replace(job, start=tmp_path / "other"), RECIPE, line, squared_error)
    assert fit("line", job, RECIPE, line, squared_error).notes["step"] == 60


def test_the_best_validated_weights_are_kept(tmp_path):
    scores, seen = [3.0, 1.0, 2.0], []

    def validate(model):
        seen.append(model.weight.item())
        return scores[len(seen) - 1]

    found = fit("line", Job(tmp_path / "w"), RECIPE, line, squared_error, validate)
    assert (found.notes["step"], found.notes["score"]) == (40, 1.0)
    assert found.arrays["weight"].item() == seen[1] != seen[2]


def test_a_diverged_run_writes_no_weights(tmp_path):
    with pytest.raises(TagloomError, match="the loss is nan"):
        fit("line", Job(tmp_path / "w"), RECIPE, line, lambda model, _: model.weight.sum() * np.nan)
    assert not list(tmp_path.iterdir())


def test_the_rate_warms_up_and_falls():
    constant = Recipe(steps=9000, warmup_steps=2000, final_rate=1)
    assert [learning_rate(constant, step) for step in (500, 2000, 9000)] == [0.00025, 0.001, 0.001]
    assert learning_rate(Recipe(steps=100, final_rate=0), 51) == pytest.approx(0.0005)


def test_bad_settings_are_named():
    with pytest.raises(InputError, match="no device 'cuda:99'"):
        choose_device("cuda:99")
    with pytest.raises(InputError, match="steps is 0"):
        Recipe(steps=0)


def test_foreign_weight_files_are_refused(tmp_path, monkeypatch):
    path, ones = tmp_path / "w", {"weight": np.ones(3)}
    save_file(ones, path)
    with pytest.raises(InputError, match="not made by"):
        read_weights(path, "line")
    write_weights(path, Weights("line", {}, ones, {}))
    with pytest.raises(InputError, match="is for line, not for gnn"):
        read_weights(path, "gnn")
    with pytest.raises(InputError, match="do not fit"):
        read_weights(path, "line").load_into(line())
    monkeypatch.setattr(weight_files, "FORMAT", 2)
    with pytest.raises(InputError, match="has format 1"):
        read_weights(path, "line")
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(InputError, match="damaged"):
        read_weights(path, "line")


def test_a_changed_byte_in_a_checkpoint_is_noticed(tmp_path):
    job = Job(tmp_path / "w", resume=True, checkpoint_every_s=0)
    with pytest.raises(ZeroDivisionError):
        fit("line", job, RECIPE, line, failing_at(3, lambda: 1 / 0))
    job.checkpoint.write_bytes(job.checkpoint.read_bytes()[:-4] + bytes(4))
    with pytest.raises(InputError, match="fail their checksum"):
        fit("line", job, RECIPE, line, squared_error)


def test_a_score_or_a_last_update_that_is_not_finite_writes_no_weights(tmp_path):
    job, scores = Job(tmp_path / "w"), iter([np.nan, 2.0, 1.0])
    with pytest.raises(TagloomError, match="validation score is nan"):
        fit("line", job, RECIPE, line, squared_error, lambda _: next(scores))
    with pytest.raises(TagloomError, match="weights are not finite"):
        fit("line", job, Recipe(steps=1), line, lambda model, _: (model.weight * 0).sqrt().sum())
    assert not list(tmp_path.iterdir())


def test_a_file_that_appears_during_training_is_kept_and_so_is_the_training(tmp_path):
    job = Job(tmp_path / "w", resume=True)
    with pytest.raises(TagloomError, match="appeared during training"):
        fit("line", job, RECIPE, line, failing_at(5, lambda: job.out.write_text("another run's")))
    assert job.out.rename(tmp_path / "other").read_text() == "another run's"
    assert fit("line", job, RECIPE, line, lambda *_: pytest.fail("it trained again")).notes["step"] == 60


def test_a_place_that_cannot_be_written_is_refused_before_any_work(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="no folder that can be written to"):
        Job(tmp_path / "file" / "deeper" / "w").check()
