"""A figure must not mislead."""

import numpy as np
import pytest
from scipy.optimize import isotonic_regression

from polyak_exp import InputError
from polyak_exp.plotting import guides
from polyak_exp.plotting.legends import divide, entry
from tests.helpers import GMM, SEPARABLE, budget, run

STEPS = {
    "model": "glm",
    "theta_star": [0, 0],
    "n": 200,
    "seeds": 6,
    "optimizers": "gd",
    "stop": {"rule": "excess_loss", "max_iterations": 3000},
    "sweep": {"optimizers.gd.step": [1e-6, 0.05, 0.1, 1e3]},
    "figure": {"metric": "iterations", "against": "optimizers.gd.step"},
}
POOLED = GMM | {"theta_star": {"norm": 0}, "optimizers": "em", "sweep": {"theta_star.dimension": [2, 4]}}
RATIO = {"metric": "radius", "against": "n/theta_star.dimension"}


def legend_of(figure):
    return [text.get_text() for legend in figure.legends for text in legend.get_texts()]


def curves_of(axes):
    return [line for line in axes.lines if line.get_transform() is axes.transData and line.get_marker() != "None"]


def band_of(axes):
    return np.concatenate([path.vertices for path in axes.collections[0].get_paths()])


def test_a_step_that_always_diverges_is_not_drawn_as_the_fastest():
    result = run("out", STEPS)
    statuses = result.runs.groupby("optimizers.gd.step").status.unique().map(list).tolist()
    assert statuses == [["max_iterations"], ["converged"], ["converged"], ["diverged"]]
    figure = result.figure()
    (axes,) = figure.axes
    line, opened = curves_of(axes)
    assert np.isfinite(line.get_ydata()).tolist() == [False, True, True, False]
    assert opened.get_xydata().tolist() == [[1e-6, 3000]] and opened.get_markerfacecolor() == "white"
    (cross,) = (line for line in axes.lines if line.get_marker() == "X")
    assert cross.get_xdata().tolist() == [1e3] and axes.get_xlim()[1] > 1e3
    assert {"most runs diverged or failed", "open marker: has unfinished runs"} < set(legend_of(figure))
    assert not axes.texts, "a slope through those runs means nothing"

    clean = run("clean", STEPS | {"sweep": {"optimizers.gd.step": [0.025, 0.05, 0.1]}}).figure()
    assert legend_of(clean) == ["Fixed-step GD", "mean and 95% interval"] and clean.axes[0].texts


def test_runs_that_diverge_do_not_lower_a_points_mean():
    result = run("out", STEPS | {"seeds": 20, "init": {"radius": [0.5, 2]}, "sweep": {"optimizers.gd.step": [0.1]}})
    kept = result.runs[result.runs.status != "diverged"]
    assert 10 < len(kept) < 20
    assert curves_of(result.figure().axes[0])[-1].get_ydata() == pytest.approx([kept.iterations.mean()])

    result = run("worse", STEPS | {"seeds": 20, "init": {"radius": [0.5, 3]}, "sweep": {"optimizers.gd.step": [0.3]}})
    assert 0 < (result.runs.status != "diverged").sum() < 10
    assert np.isnan(curves_of(result.figure().axes[0])[0].get_ydata()).all()


def test_a_diverging_trace_is_marked_and_does_not_flatten_the_others():
    methods = [{"name": "gd", "step": 0.05}, {"name": "gd", "step": 1e3, "label": "wild"}]
    config = {"model": "glm", "theta_star": [0, 0], "n": 200, "optimizers": methods, "stop": budget(30), "trace": True}
    result = run("out", config | {"figure": {"metric": "radius", "against": "iteration"}})
    figure = result.figure()
    assert result.traces.radius.max() > 1e10 and figure.axes[0].get_ylim()[1] < 1e3
    assert legend_of(figure) == ["Fixed-step GD", "wild", "a run diverged or failed"]


def test_a_stochastic_trace_shows_its_median_and_band():
    panel = {"metric": "radius", "against": "iteration"}
    result = run(
        "out", GMM | {"n": 200, "seeds": 9, "optimizers": "em", "stop": budget(12), "trace": True, "figure": panel}
    )
    (axes,) = result.figure().axes
    radii = result.traces.groupby("iteration").radius
    assert curves_of(axes)[0].get_ydata() == pytest.approx(radii.median().to_numpy())
    last = band_of(axes)[band_of(axes)[:, 0] == 12, 1]
    assert [last.min(), last.max()] == pytest.approx([radii.quantile(0.1)[12], radii.quantile(0.9)[12]])


def test_a_probabilitys_band_stays_between_0_and_1():
    config = STEPS | {"sweep": {"optimizers.gd.step": [0.02, 0.1, 1e3]}, "init": {"radius": [0.5, 2]}}
    (axes,) = run("out", config | {"figure": STEPS["figure"] | {"metric": "finished"}}).figure().axes
    (line,) = curves_of(axes)
    assert 0 < line.get_ydata()[1] < 1 and line.get_ydata()[2] == 0 and axes.get_yscale() == "linear"
    assert band_of(axes)[:, 1].min() == 0 and line.get_ydata().max() <= band_of(axes)[:, 1].max() <= 1


def test_a_key_inside_the_axis_can_split_panels_or_curves():
    result = run("out", POOLED | {"figure": [RATIO | {key: "theta_star.dimension"} for key in ("split", "by")]})
    figure, means = result.figure(), result.runs.groupby(["theta_star.dimension", "n"]).radius.mean()
    assert [axes.get_title("left") for axes in figure.axes] == ["(a) d = 2", "(b) d = 4", "(c) EM"]
    lines = [line for axes in figure.axes for line in curves_of(axes)]
    for line, dimension in zip(lines, [2, 4, 2, 4], strict=True):
        assert line.get_xdata().tolist() == [n / dimension for n in GMM["n"]]
        assert line.get_ydata() == pytest.approx(means[dimension].to_numpy())
    with pytest.raises(InputError, match="'depth' is not an axis"):
        run("never", POOLED | {"figure": RATIO | {"by": "depth"}})


def test_pooled_axes_are_not_joined_by_a_zigzag():
    claim = RATIO | {"slope": -0.25, "tolerance": 1}
    (cloud,) = curves_of(run("claimed", POOLED | {"expect": claim, "figure": RATIO}).figure().axes[0])
    assert len(cloud.get_xdata()) == 6 and cloud.get_linestyle() == "None"
    assert legend_of(run("plain", POOLED | {"figure": RATIO}).figure())[:2] == ["d = 2", "d = 4"]


def test_an_optimizer_without_the_swept_option_is_drawn_once():
    config = STEPS | {"optimizers": ["gd", "polyak"], "n": [200, 400], "sweep": {"optimizers.gd.step": [0.05, 0.1]}}
    panels = [STEPS["figure"] | {"where": {"n": 200}}, {"metric": "iterations"}]
    result = run("out", config | {"figure": [*panels, {"metric": "iterations", "split": "optimizers.gd.step"}]})
    along_step, along_n, *split = result.figure().axes
    (level,) = (line for line in along_step.lines if line.get_markevery() == [1])
    mean = result.runs.query("optimizer == 'polyak' and n == 200").iterations.mean()
    assert level.get_ydata() == pytest.approx([mean] * 3) and len(curves_of(along_step)) == 1
    assert len(curves_of(along_n)) == 3 and [len(curves_of(axes)) for axes in split] == [2, 2]


def test_minibatches_are_drawn_against_epochs_and_a_ratio_against_its_limit():
    methods = [{"name": "sgd", "batch": 50, "step": 0.1}, "em"]
    result = run("out", GMM | {"n": 200, "optimizers": methods, "stop": budget(12), "trace": True})
    assert {axes.get_xlabel() for axes in result.figure().axes} == {"epoch"}
    claim = {"metric": "iterations", "optimizer": "polyak", "versus": "em", "at_most": 2}
    axes = run("ratio", GMM | {"expect": claim}).figure().axes[-1]
    assert axes.get_ylabel() == "iterations, relative to EM" and [2, 2, 2] in [list(x.get_ydata()) for x in axes.lines]


def test_a_logarithms_guide_is_a_logarithm():
    claims = [
        {"metric": "iterations", "optimizer": "polyak", "growth": "log"},
        {"metric": "iterations", "optimizer": "em", "slope": 0.5, "tolerance": 0.2},
    ]
    axes = run("out", GMM | {"n": [200, 1000, 5000], "seeds": 20, "expect": claims}).figure().axes[0]
    root, logarithm = (line.get_xydata().T for line in axes.lines if line.get_marker() == "None")
    assert np.diff(np.log(root[1])) == pytest.approx(np.diff(np.log(root[0])) / 2)
    rises = np.diff(logarithm[1]) / np.diff(np.log(logarithm[0]))
    assert rises == pytest.approx(rises[0]) and rises[0] > 0
    assert [text.get_text() for text in axes.texts[:2]] == [r"${\sqrt{n}}$", r"${\log\,n}$"]


def test_a_bound_is_the_same_statistic_as_the_runs_under_it():
    panel = {"metric": "log_risk_average", "against": "iteration", "bound": "theorem_2_1"}
    model = {"name": "linear_classifier", "loss": "exp"}
    result = run("out", SEPARABLE | {"model": model, "seeds": 5, "stop": budget(9), "trace": True, "figure": panel})
    s = result.runs.margin.to_numpy()[:, None] ** 2 * np.arange(2, 11)
    assert result.figure().axes[0].lines[1].get_ydata() == pytest.approx(np.median(-(s**2 - 1) / (4 * s), axis=0))


def test_a_users_label_wins_over_the_papers_name():
    methods = [{"name": "em", "label": "em"}, "polyak", {"name": "gd", "step": 1, "label": "mine"}]
    assert legend_of(run("out", GMM | {"optimizers": methods}).figure())[:3] == ["em", "Polyak", "mine"]


def test_an_entry_that_means_two_things_stays_under_its_panel():
    common, first, second = entry("EM", color="red"), entry("bound 1", color="0"), entry("bound 2", color="0")
    assert divide([[common, first], [common, first]]) == ([common, first], [[], []])
    assert divide([[common, first], [common, second]]) == ([common], [[first], [second]])
    assert divide([[first], [first], [second]]) == ([first], [[], [], [second]])


def test_labels_are_spread_by_isotonic_regression():
    for values in np.random.default_rng(0).standard_normal((20, 7)):
        np.testing.assert_allclose(guides._rising(values), isotonic_regression(values).x)
