from kneeml.reporting.search import draw_search


def trial(number, state, auc, alpha, candidates, stem):
    params = {"loss.alpha": alpha, "exchange.candidates": candidates, "network.stem": stem}
    return {"number": number, "state": state, "auc": auc, "params": params}


def points(axes):
    return {line.get_label(): list(zip(*line.get_data(), strict=True)) for line in axes.lines}


def test_each_parameter_stands_against_the_score():
    trials = [
        trial(0, "complete", 0.8, 0.3, 2, None),
        trial(1, "complete", 0.7, 0.5, 0, "resnet18"),
        trial(2, "fail", None, 0.6, 1, None),
        trial(3, "pruned", 0.6, 0.9, 4, None),
        trial(4, "complete", 0.9, 0.2, 1, None),
    ]
    search = {
        "trials": trials,
        "importances": {"loss.alpha": 0.75, "exchange.candidates": 0.25},
        "recipe": trials[0]["params"],
        "beta_follows_alpha": True,
        "fresh": {"winner": [0.85, 0.81], "recipe": [0.82, 0.83]},
    }
    history, alpha, candidates, stem, importances, fresh = draw_search(search, "AUC", True).axes
    assert points(history)["best so far"] == [(0, 0.8), (1, 0.8), (4, 0.9)]
    # Without exchange, alpha weighs nothing.
    assert points(alpha) == {
        "complete": [(0.2, 0.9)],
        "pruned, so less trained": [(0.9, 0.6)],
        "the recipe's values": [(0.3, 0.8)],
    }
    assert "= 1 - " in alpha.child_axes[0].get_xlabel()
    assert points(candidates)["complete"] == [(0, 0.7), (1, 0.9)]
    assert points(stem)["complete"] == [("resnet18", 0.7), ("None", 0.9)]
    assert "from 3 complete trials:\ntoo few" in importances.get_xlabel()
    assert [list(line.get_ydata()) for line in fresh.lines] == [[0.82, 0.85], [0.83, 0.81]]


def test_a_search_whose_trials_all_failed_has_an_empty_history():
    search = {"trials": [trial(0, "fail", None, 0.3, 2, None)], "importances": {}}
    (history,) = draw_search(search, "AUC", False).axes
    assert points(history) == {"best so far": []}
