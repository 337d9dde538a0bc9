/** The three kinds of chart, on uPlot. */

import * as format from "./format.js";

/** @typedef {(value: number) => string} Format */

/** Points that a chart over time keeps. */
const KEPT = 900;
/** The seconds that it spans while it has few. */
const LEAST_SPAN = 60;
const COLOURS = ["--first", "--second", "--faint"];
const FONT = "12px system-ui, sans-serif";

/**
 * Read at each drawing, so that charts follow the light or dark theme.
 * @type {(name: string) => () => string}
 */
const colour = (name) => () => getComputedStyle(document.body).getPropertyValue(name);

/** @type {(show: Format) => uPlot.Series.Value} */
const legendValue = (show) => (_, value) => (value === null ? "–" : show(value));

/** @type {(show: Format, options: uPlot.Axis) => uPlot.Axis} */
const axis = (show, options) => ({
  font: FONT,
  stroke: colour("--faint"),
  grid: { stroke: colour("--line"), width: 1 },
  ticks: { show: false },
  values: (_, splits) => splits.map(show),
  ...options,
});

/** @type {(show: Format) => uPlot.Axis} */
function valueAxis(show) {
  // Sizes are round in powers of two.
  const steps =
    show === format.bytes ? { incrs: Array.from({ length: 60 }, (_, bit) => 2 ** bit) } : {};
  return axis(show, { size: 58, ...steps });
}

/** @type {(least: number, most?: number) => uPlot.Scale} */
const fromZero = (least, most = Infinity) => ({
  range: (_plot, _min, max) => [0, Math.min(Math.max((max ?? 0) * 1.12, least), most)],
});

/**
 * A chart that is as wide as its box, and whose legend shows the point `resting` while the pointer is elsewhere.
 * @type {(box: HTMLElement, options: Omit<uPlot.Options, "width">, resting: (plot: uPlot) => number) => uPlot}
 */
function chart(box, options, resting) {
  /** @type {(plot: uPlot) => void} */
  const rest = (plot) => {
    if ((plot.cursor.left ?? -1) < 0 && plot.data[0].length > 0) {
      plot.setLegend({ idx: resting(plot) });
    }
  };
  const plot = new uPlot(
    {
      width: box.clientWidth,
      cursor: { y: false, drag: { x: false } },
      padding: [10, 24, 0, 0],
      plugins: [{ hooks: { setCursor: rest, draw: (plot) => queueMicrotask(() => rest(plot)) } }],
      ...options,
    },
    [[], ...options.series.slice(1).map(() => [])],
    box,
  );
  new ResizeObserver(() =>
    plot.setSize({ width: box.clientWidth, height: options.height }),
  ).observe(box);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => plot.redraw());
  return plot;
}

/**
 * Lines over time. Returns the function that adds a moment, with null for a value that it lacks.
 * @param {HTMLElement} box
 * @param {string[]} labels
 * @param {Format} show
 * @param {number} [most] The top of the scale, if it has one.
 * @returns {(second: number, values: (number | null)[]) => void}
 */
export function timeChart(box, labels, show, most) {
  /** @type {Format} */
  const clock = (second) => new Date(second * 1000).toLocaleTimeString("en-GB");
  const lines = labels.map((label, index) => ({
    label,
    stroke: colour(COLOURS[index]),
    width: 2,
    dash: index === 2 ? [6, 5] : [],
    points: { show: false },
    value: legendValue(show),
  }));
  const plot = chart(
    box,
    {
      height: 160,
      series: [{ label: "At", value: legendValue(clock) }, ...lines],
      scales: {
        x: { range: (_, min, max) => [Math.min(min, max - LEAST_SPAN), max] },
        y: fromZero(most ?? 4, most),
      },
      axes: [axis(clock, { size: 26, space: 80 }), valueAxis(show)],
    },
    (plot) => plot.data[0].length - 1,
  );
  /** @type {{second: number, values: (number | null)[]}[]} */
  let moments = [];
  return (second, values) => {
    moments = [
      ...moments.filter((moment) => moment.second < second).slice(1 - KEPT),
      { second, values },
    ];
    const column = (/** @type {number} */ index) => moments.map((moment) => moment.values[index]);
    plot.setData([
      moments.map((moment) => moment.second),
      ...labels.map((_, index) => column(index)),
    ]);
  };
}

/**
 * Miss ratio by memory. Sizes double from point to point, and the middle one is the present.
 * @type {(box: HTMLElement) => (points: [number, number][]) => void}
 */
export function curveChart(box) {
  /** @type {[number, number][]} */
  let curve = [];
  /** @type {Format} */
  const size = (index) => (curve[index] ? format.bytes(curve[index][0]) : "");
  const middle = () => Math.floor(curve.length / 2);
  /** @type {(plot: uPlot) => void} */
  const markPresent = (plot) => {
    if (curve.length === 0) return;
    const { ctx, bbox } = plot;
    const [x, y] = [
      plot.valToPos(middle(), "x", true),
      plot.valToPos(curve[middle()][1], "y", true),
    ];
    const unit = uPlot.pxRatio;
    ctx.save();
    ctx.fillStyle = colour("--second")();
    ctx.fillRect(x - unit / 2, bbox.top, unit, bbox.height);
    ctx.beginPath();
    ctx.arc(x, y, 6 * unit, 0, 2 * Math.PI);
    ctx.fill();
    ctx.font = `600 ${13 * unit}px system-ui, sans-serif`;
    ctx.textAlign = "left";
    ctx.fillText(
      `Now: ${format.percent(curve[middle()][1])}`,
      x + 10 * unit,
      Math.max(y - 14 * unit, bbox.top + 8 * unit),
    );
    ctx.restore();
  };
  const line = {
    stroke: colour("--first"),
    width: 2,
    points: { show: true, size: 7, fill: colour("--first") },
  };
  const plot = chart(
    box,
    {
      height: 230,
      series: [
        { label: "Memory", value: legendValue(size) },
        { label: "Miss ratio", value: legendValue(format.percent), ...line },
      ],
      scales: { x: { time: false }, y: fromZero(0.01, 1) },
      axes: [axis(size, { size: 26, incrs: [1, 3], space: 62 }), valueAxis(format.percent)],
      hooks: { draw: [markPresent] },
    },
    middle,
  );
  return (points) => {
    curve = points;
    plot.setData([points.map((_, index) => index), points.map(([, ratio]) => ratio)]);
  };
}

/**
 * Keys by how soon they expire.
 * @type {(box: HTMLElement) => (bars: {label: string, keys: number}[]) => void}
 */
export function barChart(box) {
  /** @type {string[]} */
  let labels = [];
  /** @type {Format} */
  const label = (index) => labels[index] ?? "";
  const bars = {
    fill: colour("--first"),
    width: 0,
    paths: uPlot.paths.bars?.({ size: [0.7] }),
    points: { show: false },
  };
  const plot = chart(
    box,
    {
      height: 160,
      padding: [10, 0, 0, 0],
      series: [
        { label: "Within", value: legendValue(label) },
        { label: "Keys", value: legendValue(format.count), ...bars },
      ],
      scales: {
        x: { time: false, range: (_, min, max) => [min - 0.5, max + 0.5] },
        y: fromZero(4),
      },
      axes: [
        axis(label, { size: 26, incrs: [1, 2], space: 26, grid: { show: false } }),
        valueAxis(format.count),
      ],
    },
    (plot) => {
      const keys = Array.from(plot.data[1], Number);
      return keys.indexOf(Math.max(...keys));
    },
  );
  return (data) => {
    labels = data.map((bar) => bar.label);
    plot.setData([data.map((_, index) => index), data.map((bar) => bar.keys)]);
  };
}
