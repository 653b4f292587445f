"""The figures of a leaderboard, as renderer-independent scenes."""

import math
from collections.abc import Iterator, Mapping
from statistics import fmean, median

from hdsbench.analysis.dataset_results import DatasetResults, get_signed_mean
from hdsbench.analysis.graph_effect import compare_graph_use, uses_graph
from hdsbench.analysis.ranking import Ranking
from hdsbench.analysis.result_table import ResultTable
from hdsbench.formatting import format_number
from hdsbench.report.scene import (
    CHARACTER_WIDTH,
    Axes,
    Dot,
    Line,
    Scale,
    Scene,
    Text,
    space_labels,
    truncate_middle,
)
from hdsbench.results.labels import format_score_cell
from hdsbench.results.record import Record
from hdsbench.results.summary import compute_sample_std, get_costs, get_scores, is_one_class_pair

MAX_LABELS = 40
MAX_CURVES = 10
MAX_CURVE_POINTS = 50
_TRADE_OFFS = {
    "time": ("run_seconds", "Seconds for one run"),
    "memory": ("peak_memory_mb", "Peak memory, MB"),
}


def find_pareto_front(points: Mapping[str, tuple[float, float]]) -> list[str]:
    """Return the names of the non-dominated (cost, signed mean) points, by ascending cost."""
    front: list[str] = []
    for name in sorted(points, key=lambda name: (points[name][0], -points[name][1])):
        if not front or points[name][1] > points[front[-1]][1] or points[name] == points[front[-1]]:
            front.append(name)
    return front


def create_trade_off_figures(results: DatasetResults, hardware: str) -> Iterator[tuple[str, Scene]]:
    """Yield the name and the figure of the main metric against time, and against memory."""
    records, metric = results.records_by_hardware[hardware], results.dataset.metric
    for name, (cost_name, cost_label) in _TRADE_OFFS.items():
        points = {
            model: (cost, signed_mean)
            for model, record in records.items()
            if (signed_mean := get_signed_mean(record, metric)) is not None
            and (cost := get_costs(record).get(cost_name))
        }
        if len(points) < 2:
            continue
        caption = f"Filled points are the Pareto front. On {hardware}."
        scene = Scene(f"{results.label}: {metric} against {name}", caption)
        scores = {model: get_scores(records[model], metric) for model in points}
        costs = {model: cost for model, (cost, _) in points.items()}
        means = {model: fmean(scores[model]) for model in points}
        # The y axis spans at least the median standard deviation, so that noise is not magnified.
        center = fmean(means.values())
        median_std = median(compute_sample_std(scores[model]) or 0 for model in points)
        y_values = [*means.values(), center - median_std / 2, center + median_std / 2]
        x_axis = (f"{cost_label} (log scale)", list(costs.values()))
        axes = Axes(scene, x_axis, (f"Test {metric}", y_values), log_x=True)
        positions = {model: axes(costs[model], means[model]) for model in points}
        front = find_pareto_front(
            {m: p for m, p in points.items() if not is_one_class_pair(records[m])}
        )
        if front:
            steps = [positions[front[0]]]
            for model in front[1:]:
                steps += [(positions[model][0], steps[-1][1]), positions[model]]
            scene.lines.append(Line([*steps, (axes.box.right, steps[-1][1])], "front"))
        roles = dict.fromkeys(front, "strong") | {m: "plain" for m in points if m not in front}
        for model, role in roles.items():
            score = format_score_cell(records[model])
            tooltip = f"{model}: {score} at {format_number(costs[model])}"
            scene.dots.append(Dot(*positions[model], role, tooltip))
        labels = [(positions[model], model, role) for model, role in roles.items()]
        scene.add_labels(labels[:MAX_LABELS], axes.box)
        yield name, scene


def _compute_graph_gains(table: ResultTable) -> dict[DatasetResults, dict[str, float]]:
    """Return each graph model's gain over the best model without the graph, by dataset."""
    gains = {}
    for results in table.dataset_results:
        if results.dataset.statistics.get("homophily") is None or results.unranked_reason:
            continue
        means = results.compare_models().signed_means
        models = [model for model in means if uses_graph(results.records[model])]
        if models and (reference := compare_graph_use(results).without_graph):
            gains[results] = {model: means[model] - means[reference] for model in models}
    return gains


def create_homophily_figure(table: ResultTable) -> Scene | None:
    gains = _compute_graph_gains(table)
    if len(gains) < 2:
        return None
    homophily = {results: results.dataset.statistics["homophily"] for results in gains}
    dataset_results = sorted(gains, key=homophily.__getitem__)
    caption = (
        "Zero is each dataset's best model without the graph. "
        "Lines follow the leading models, and dots are the rest."
    )
    scene = Scene("Gain from the graph against homophily", caption)
    labels = [truncate_middle(results.label, 24) for results in dataset_results]
    top = 36 + round(CHARACTER_WIDTH * max(map(len, labels)))
    scene.height = top + 270
    metrics = " or ".join(dict.fromkeys(results.dataset.metric for results in dataset_results))
    y_values = [0.0, *(gain for model_gains in gains.values() for gain in model_gains.values())]
    x_axis = ("Share of edges inside a class", list(homophily.values()))
    axes = Axes(scene, x_axis, (f"Gain in {metrics}", y_values), top=top)
    scene.lines.append(Line([(axes.box.left, axes.y(0)), (axes.box.right, axes.y(0))], "axis"))
    plotted_models = {model for model_gains in gains.values() for model in model_gains}
    candidates = dict.fromkeys(filter(None, [table.baseline, *table.models]))
    top_models = [model for model in candidates if model in plotted_models][:3]
    xs = [axes.x(homophily[results]) for results in dataset_results]
    label_xs = space_labels(xs, min(14, 400 / len(xs)), axes.box.right)
    for results, label, x, label_x in zip(dataset_results, labels, xs, label_xs, strict=True):
        scene.texts.append(Text(label_x, top - 12, label, anchor="start", is_horizontal=False))
        scene.lines.append(Line([(label_x, top - 10), (x, top), (x, axes.box.bottom)], "leader"))
        for model, gain in gains[results].items():
            role = f"series{top_models.index(model)}" if model in top_models else "faint"
            tooltip = f"{model} on {results.label}: {gain:+.1f}"
            scene.dots.append(Dot(*axes(homophily[results], gain), role, tooltip))
    scene.dots.sort(key=lambda dot: dot.role != "faint")
    for index, model in enumerate(top_models):
        role, left = f"series{index}", 14 + 148 * index
        points = [axes(homophily[r], gains[r][model]) for r in dataset_results if model in gains[r]]
        scene.lines += [Line(points, role), Line([(left, 9), (left + 26, 9)], role)]
        scene.texts.append(Text(left + 31, 9, truncate_middle(model, 17), "label", "start"))
    return scene


def create_critical_difference_diagram(ranking: Ranking) -> Scene | None:
    """Return Demšar's diagram, with bars from Wilcoxon-Holm tests, not one critical distance."""
    models, ranks = ranking.tested_models, ranking.mean_ranks
    if len(ranking.dataset_results) < 2 or not 2 <= len(models) <= MAX_LABELS:
        return None
    if ranking.p_values:
        title, caption = "Critical differences", "A bar joins models that are not shown to differ"
        caption += f" from {ranking.baseline}." if ranking.baseline else "."
    else:
        reason = "too few datasets"
        if not ranking.comparison_count:
            reason = "the baseline lacks some datasets"
        title, caption = "Mean ranks", f"No pair of models was tested: {reason}."
    labels = {model: f"{truncate_middle(model, 20)} {ranks[model]:.1f}" for model in models}
    margin = CHARACTER_WIDTH * max(map(len, labels.values())) + 16
    cliques, left_count = ranking.cliques, math.ceil(len(models) / 2)
    first_row_y = 62 + 9 * len(cliques)
    width = round(max(460, 2 * margin + 220))
    scene = Scene(title, caption, width, first_row_y + 20 * left_count)
    scale = Scale([1, len(ranks)], margin, width - margin, padding=0)
    heading = "Mean rank" + ("" if ranking.p_values else " (pairs not tested)")
    scene.texts.append(Text(width / 2, 8, heading, "label"))
    scene.lines.append(Line([(margin, 42), (width - margin, 42)], "axis"))
    for tick in range(1, len(ranks) + 1, math.ceil(len(ranks) / 10)):
        scene.lines.append(Line([(scale(tick), 37), (scale(tick), 42)], "axis"))
        scene.texts.append(Text(scale(tick), 28, str(tick)))
    for index, model in enumerate(models):
        is_left = index < left_count
        x, y = scale(ranks[model]), first_row_y + 20 * min(index, len(models) - 1 - index)
        edge_x = margin - 6 if is_left else width - margin + 6
        scene.lines.append(Line([(x, 42), (x, y), (edge_x, y)], "axis"))
        is_strong = model == (ranking.baseline or models[0]) and ranking.is_eligible_for_best(model)
        role = "strong" if is_strong else "label"
        if is_left:
            scene.texts.append(Text(edge_x - 4, y, labels[model], role, "end"))
        else:
            scene.texts.append(Text(edge_x + 4, y, labels[model], role, "start"))
    for index, clique in enumerate(cliques):
        points = [(scale(ranks[model]), 53.0 + 9 * index) for model in clique]
        scene.lines.append(Line(points, "bar"))
        scene.dots += [Dot(*point, "member") for point in points]
    return scene


def create_learning_curve_figure(record: Record) -> Scene | None:
    histories = [run.training for run in record.runs[:MAX_CURVES] if run.training]
    histories = [history for history in histories if history.curves.get("val_loss")]
    if not histories:
        return None
    scope = f", of the first {MAX_CURVES} runs" if len(record.runs) > MAX_CURVES else ""
    caption = f"Validation (solid) and training (dashed) loss{scope}. Dots are the tested epochs."
    scene = Scene("Learning curves", caption, height=230)
    losses = [loss for history in histories for curve in history.curves.values() for loss in curve]
    # Clip the y axis: a loss that diverges after the best epoch would flatten the other curves.
    max_loss = min(max(losses), 2 * max(history.curves["val_loss"][0] for history in histories))
    x_axis = ("Epoch", [0, max(history.epochs for history in histories)])
    axes = Axes(scene, x_axis, ("Loss", [0, max_loss]), padding=0)
    for name, role in [("train_loss", "training"), ("val_loss", "validation")]:
        for curve in filter(None, (history.curves.get(name) for history in histories)):
            epochs = [*range(1, len(curve), math.ceil(len(curve) / MAX_CURVE_POINTS)), len(curve)]
            points = [axes(epoch, min(curve[epoch - 1], max_loss)) for epoch in epochs]
            scene.lines.append(Line(points, role))
    for history in histories:
        best_point = axes(history.best_epoch, min(history.selected_val_loss, max_loss))
        scene.dots.append(Dot(*best_point, "member"))
    return scene
