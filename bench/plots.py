"""Draw a table."""

from matplotlib.figure import Figure

from bench.report import OURS, Lines, Table, cell

_BLUE, _GREY = "#0b5cad", "#9aa3ad"
_OTHERS = "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#666666"


def draw(table: Table) -> Figure:
    figure = _lines(table.lines) if table.lines else _bars(table)
    figure.suptitle(table.title)
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    return figure


def _lines(lines: Lines) -> Figure:
    figure = Figure((max(7, 4.5 * len(lines.panels)), 4.2), layout="constrained")
    (panels,) = figure.subplots(1, len(lines.panels), sharey=True, squeeze=False)
    for axes, (title, curves) in zip(panels, lines.panels.items(), strict=True):
        axes.set_prop_cycle(color=[_BLUE, *_OTHERS], marker=list("osD^vx"))
        for label, points in curves.items():
            axes.plot(
                list(points), list(points.values()), label=label, markersize=4 * lines.doubling
            )
        if lines.doubling:
            axes.set_xscale("log", base=2)
            axes.set_xticks(list(points), [cell(x) for x in points])
        axes.set(title=title, xlabel=lines.x)
        axes.grid(alpha=0.25)
    panels[0].set(ylabel=lines.y, ylim=(0, None))
    figure.legend(
        *panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False
    )
    return figure


def _bars(table: Table) -> Figure:
    rows = [row for row in table.rows if any(row.get(c) is not None for c in table.bars)]
    names = [str(next(iter(row.values()))) for row in rows]
    ours = [OURS in name for name in names]
    colours = [_BLUE if mine or not any(ours) else _GREY for mine in ours]
    figure = Figure((3.5 + 2.6 * len(table.bars), 1.2 + 0.35 * len(rows)), layout="constrained")
    (panels,) = figure.subplots(1, len(table.bars), sharey=True, squeeze=False)
    for axes, column in zip(panels, table.bars, strict=True):
        bars = axes.barh(names, [row.get(column) or 0 for row in rows], color=colours)
        axes.bar_label(bars, [cell(row.get(column)) for row in rows], padding=3, fontsize=9)
        axes.set(title=column, xmargin=0.25, xticks=[])
        axes.title.set_fontsize(10)
        axes.spines["bottom"].set_visible(False)
    panels[0].invert_yaxis()
    return figure
