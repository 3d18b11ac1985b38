import json

import pytest

from tests.support.analysis import diagnose_files, diagnose_text, found, only

NAN, INF = float("nan"), float("inf")
FORMS = [
    "step {0}/9 loss={1}",
    "(Trainer pid=7) Step: {0}, Loss: {1}",
    "step:{0} - actor/kl:0.1 - actor/pg_loss:{1} - actor/lr:0.001",
    "{{'loss': {1}, 'grad_norm': 1.0, 'step': {0}}}",
    "step {0} | train loss {1} | lr 1e-3",
    "global_step={0} loss=tensor({1}, grad_fn=<MeanBackward0>)",
]


def log(values, form=FORMS[0]):
    return "".join(form.format(step, value) + "\n" for step, value in enumerate(values))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("value", "word"), [(NAN, "NaN"), (INF, "infinite")])
def test_the_first_step_of_a_lasting_divergence_is_given(form, value, word):
    finding = only(diagnose_text(log([0.9, NAN, 0.7, value, value, value], form)), "loss-not-finite")
    assert f"became {word} at step 3 and stayed so" in finding.title
    assert [cited.line for cited in finding.evidence] == [4, 3]


@pytest.mark.parametrize(
    "text",
    [
        log([NAN, NAN, NAN, 0.5, 0.4]),
        log([0.5, NAN, NAN, 0.4]),
        log([0.5, 0.4, NAN]),
        log([0.5, NAN, NAN, NAN, 0.4, NAN, NAN]),
        log([0.5, 0.4, 0.3, 0.2], "step {0} loss={1} val_loss=nan best_loss=inf"),
        log([0.5, INF, INF, INF], "step {0} loss_scale={1}"),
    ],
    ids=["late start", "recovered", "once", "evaluated now and then", "no value yet", "no loss"],
)
def test_a_loss_that_has_not_diverged_is_normal(text):
    assert not found(diagnose_text(text), "loss-not-finite")


def test_a_loss_that_never_had_a_value_is_reported():
    assert "was NaN at step 0" in only(diagnose_text(log([NAN] * 4)), "loss-not-finite").title


def test_a_trials_results_are_read():
    results = (
        json.dumps({"loss": loss, "training_iteration": number, "trial_id": "ab12c_00003", "pid": 7})
        for number, loss in enumerate([0.5, NAN, NAN], 1)
    )
    title = only(diagnose_files({"text/result.json": "\n".join(results)}), "loss-not-finite").title
    assert "trial ab12c_00003 became NaN at iteration 2" in title


def test_tunes_tables_are_kept_apart_by_trial():
    table = "Trial fit_ab12c_0000{} completed after 9 iterations at 2026-03-01\n│ loss      {} │\n"
    text = "".join(table.format(*each) for each in enumerate([0.5, NAN, 0.4]))
    title = only(diagnose_text(text), "loss-not-finite").title
    assert title == "The metric `loss` of trial ab12c_00001 was NaN in its last result, at iteration 9"


def test_one_process_among_several_is_named():
    text = log([NAN] * 4, "(train pid=7) [{0}] loss: {1}") + log([0.5, 0.4], "(train pid=8) [{0}] loss: {1}")
    assert "`loss` of process 7 was NaN" in only(diagnose_text(text), "loss-not-finite").title
