// Puts the numbers that Python computed into Bokeh's charts.

const GREY = "#aab2ba";

class Chart {
  static async embed(name, item) {
    const views = await Bokeh.embed.embed_item(item, name);
    return new Chart(views.roots[0].model);
  }

  constructor(plot) {
    this.plot = plot;
  }

  part(name) {
    return this.plot.document.get_model_by_name(name);
  }

  fill(name, columns) {
    this.part(name).data = columns;
  }

  lines(name, curves) {
    this.fill(name, { xs: curves.map(([xs]) => xs), ys: curves.map(([, ys]) => ys) });
  }

  frame([left, right], [bottom, top]) {
    this.plot.x_range.setv({ start: left, end: right });
    this.plot.y_range.setv({ start: bottom, end: top });
  }

  // The plotting area in pixels, which Bokeh knows only once it has laid the chart out.
  get size() {
    const known = this.plot.properties.inner_width.is_unset ? [] : [this.plot.inner_width, this.plot.inner_height];
    return [known[0] || 400, known[1] || 270];
  }

  onResize(redraw) {
    this.plot.properties.inner_width.change.connect(redraw);
  }
}

// A function from pixels beyond the last lambda to the axis's units, when `margin` pixels are kept free there.
function beyond(chart, positions, margin) {
  const last = positions.at(-1);
  const span = Math.log(positions[0] / last) || 1;
  return (pixels) => last * Math.exp((-span * pixels) / Math.max(chart.size[0] - margin - 8, 50));
}

function leftEdge(positions) {
  return positions[0] * Math.exp(0.015 * (Math.log(positions[0] / positions.at(-1)) || 1));
}

// Round lambdas for the axis, where Bokeh's own would be only one or two powers of ten, or run on under the labels.
function setTicks(chart, { positions, lambdas }) {
  const [high, low] = [positions[0], lambdas.findLast(Boolean) ?? positions[0]];
  const decades = Math.log10(high / low);
  const room = Math.max(2, chart.size[0] / 70);
  const steps = 3 * decades <= room + 1 ? [1, 2, 5] : [1];
  const stride = Math.max(1, Math.ceil(decades / room));
  const ticks = [];
  for (let power = Math.floor(Math.log10(high)); power >= Math.log10(low) - 1; power -= stride) {
    ticks.push(...steps.map((step) => Number(`${step}e${power}`)).filter((tick) => tick >= low && tick <= high));
  }
  const shown = ticks.length > 1 ? ticks : [high, low].map((tick) => Number(tick.toPrecision(3)));
  const zero = lambdas.at(-1) === 0 ? [positions.at(-1)] : [];
  const axis = chart.plot.below[0];
  axis.ticker.ticks = [...shown, ...zero];
  // Bokeh complains if overrides are replaced while it builds the last ones, so only lambda 0 gets one.
  if (zero.length) axis.major_label_overrides = new Map([[zero[0], "0"]]);
}

function drawPaths(chart, data, method, sample) {
  const { positions, colors } = method;
  const label = (key) => data.labels[key][Number(chart.size[0] > 420)];
  const longest = Math.max(0, ...sample.labels.map(([key]) => label(key).length));
  const margin = longest ? 24 + 7.6 * longest : 8;
  const at = beyond(chart, positions, margin);
  chart.frame([leftEdge(positions), at(margin)], method.limits);
  setTicks(chart, method);
  chart.plot.left[0].axis_label = data.scale;

  const keys = [...sample.series.keys()].sort((a, b) => (a in colors) - (b in colors));
  const thick = data.truth ? 3.5 : 2;
  chart.fill("lines", {
    xs: keys.map(() => positions),
    ys: keys.map((key) => sample.series.get(key).values),
    color: keys.map((key) => colors[key] ?? GREY),
    width: keys.map((key) => (key in colors ? thick : 0.9)),
    name: keys.map((key) => data.names[key]),
  });
  const [low, high] = sample.band ?? [[], []];
  chart.fill("band", { x: sample.band ? positions : [], low, high });
  const level = (value) => [[positions[0], positions.at(-1)], [value, value]];
  chart.lines("zero", [level(0)]);
  chart.lines("truth", (data.truth ?? []).filter(Boolean).map(level));
  chart.fill("leaders", {
    xs: sample.labels.map(() => [at(2), at(11), at(16)]),
    ys: sample.labels.map(([, end, place]) => [end, place, place]),
    color: sample.labels.map(([key]) => colors[key]),
  });
  chart.fill("labels", {
    x: sample.labels.map(() => at(19)),
    y: sample.labels.map(([, , place]) => place),
    text: sample.labels.map(([key]) => label(key)),
  });
}

function markPaths(chart, method, sample, index) {
  const x = method.positions[index];
  const keys = sample.labels.map(([key]) => key);
  chart.part("cursor").location = x;
  chart.fill("now", {
    x: keys.map(() => x),
    y: keys.map((key) => sample.series.get(key)?.values[index] ?? 0),
    color: keys.map((key) => method.colors[key]),
  });
}

// A half of the rows has no cross-validation of its own, and is drawn beside that of all rows.
const validated = (method, sample) => (sample.se ? sample : method.samples[0]);

function drawCurve(chart, data, method, sample) {
  const { positions } = method;
  const [bottom, top] = method.scoreLimits;
  const { scores, se, rules, rule } = validated(method, sample);
  const at = beyond(chart, positions, 16);
  chart.frame([leftEdge(positions), at(16)], [bottom, top]);
  setTicks(chart, method);
  chart.plot.left[0].axis_label = data.metric;

  // Far outside the frame a canvas loses lines, so they stop a little beyond it.
  const near = (value) => Math.min(Math.max(value ?? NaN, 3 * bottom - 2 * top), 3 * top - 2 * bottom);
  const known = [...positions.keys()].filter((i) => scores[i] !== null && se[i] !== null);
  chart.fill("band", {
    x: known.map((i) => positions[i]),
    low: known.map((i) => near(scores[i] - se[i])),
    high: known.map((i) => near(scores[i] + se[i])),
  });
  chart.lines("mean", [[positions, scores.map(near)]]);
  chart.lines("half", sample.se ? [] : [[positions, sample.scores.map(near)]]);
  const marked = [rule, "min"].map((name) => positions[rules[name]]);
  chart.lines("rules", marked.map((x) => [[x, x], [bottom, top]]));
  const inside = (x) => Math.min(x, positions[0] * (at(10) / at(0)));
  const heights = [0.96, 0.89].map((share) => bottom + share * (top - bottom));
  chart.fill("labels", { x: marked.map(inside), y: heights, text: [rule, "min"] });
  chart.fill("uncertified", {
    x: sample.uncertified.map((i) => positions[i]),
    y: sample.uncertified.map(() => bottom + 0.02 * (top - bottom)),
  });
}

function markCurve(chart, method, sample, index) {
  chart.part("cursor").location = method.positions[index];
  chart.fill("now", { x: [method.positions[index]], y: [sample.scores[index] ?? NaN] });
}

// The closed curve at `radius(cos, sin)` from a centre. Its angles include the axes, where the corners are.
function ring([x, y], radius) {
  const angles = Array.from({ length: 241 }, (_, i) => (i * Math.PI) / 120);
  const radii = angles.map((angle) => radius(Math.cos(angle), Math.sin(angle)));
  return [angles.map((angle, i) => x + radii[i] * Math.cos(angle)), angles.map((angle, i) => y + radii[i] * Math.sin(angle))];
}

function drawGeometry(chart, method, { x, y, best, shape }, index) {
  const [correlation, l1, l2] = shape;
  const [width, height] = chart.size;
  const anchor = (method.samples[0].geometry ?? { best }).best;
  const reach = 1.45 * Math.hypot(...anchor) || 1;
  const unit = reach / Math.min(width, height);
  const around = (center, pixels) => [center / 2 - unit * pixels * 0.8, center / 2 + unit * pixels * 0.8];
  chart.frame(around(anchor[0], width), around(anchor[1], height));

  // With standardised columns the loss exceeds its minimum by half of this.
  const excess = (u, v) => u * u + 2 * correlation * u * v + v * v;
  const contour = (level) => ring(best, (c, s) => Math.sqrt(level / excess(c, s)));
  const budget = l1 * (Math.abs(x[index]) + Math.abs(y[index])) + l2 * (x[index] ** 2 + y[index] ** 2);
  const region = ring([0, 0], (c, s) => {
    const slope = l1 * (Math.abs(c) + Math.abs(s));
    return budget && (2 * budget) / (slope + Math.sqrt(slope ** 2 + 4 * l2 * budget));
  });
  chart.lines("contours", [0.25, 0.5, 0.75, 1].map((share) => contour(share ** 2 * excess(...best))));
  chart.lines("touching", [contour(excess(x[index] - best[0], y[index] - best[1]))]);
  chart.lines("region", [region]);
  chart.lines("trail", [[x, y]]);
  chart.fill("best", { x: [best[0]], y: [best[1]] });
  chart.fill("now", { x: [x[index]], y: [y[index]] });
}
