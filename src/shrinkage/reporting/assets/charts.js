// The three pictures: the paths, the held-out score, and the constraint.

// Round lambdas, as many as `width` pixels hold.
function lambdaTicks({ positions, lambdas }, width) {
  const [high, low] = [positions[0], lambdas.findLast(Boolean) ?? positions[0]];
  const [decades, room] = [Math.log10(high / low), Math.max(2, width / 48)];
  const steps = 3 * decades <= room + 1 ? [5, 2, 1] : [1];
  const ticks = [];
  for (let power = Math.floor(Math.log10(high)); power >= Math.log10(low) - 1; power -= Math.max(1, Math.ceil(decades / room))) {
    ticks.push(...steps.map((step) => Number(`${step}e${power}`)).filter((tick) => tick >= low && tick <= high));
  }
  const labelled = (ticks.length > 1 ? ticks : [high, low]).map((tick) => [tick, format(tick, 2)]);
  return lambdas.at(-1) === 0 ? [...labelled, [positions.at(-1), "0"]] : labelled;
}

function beginAlongLambda(chart, method, limits, right) {
  const [first, last, up] = [method.positions[0], method.positions.at(-1), evenTicks(limits, 7)];
  const slack = Math.exp(0.015 * (Math.log(first / last) || 1));
  chart.begin([first * slack, last / slack], limits, marginFor(up), right, Math.log);
  chart.axes(lambdaTicks(method, chart.box.right - chart.box.left), up);
}

function drawPaths(chart, data, method, sample) {
  const { positions, colors } = method;
  // Names come in several lengths; the longest that leave two thirds of the width to the lines are shown.
  const widthOf = (labels) => widest(sample.labels.map(([key]) => labels[key]));
  const labels = data.labels.findLast((own) => widthOf(own) < chart.size[0] / 3 - 16) ?? data.labels[0];
  beginAlongLambda(chart, method, method.limits, widthOf(labels) + 18);

  if (sample.band) chart.band(positions, ...sample.band, "rest");
  const ends = [positions[0], positions.at(-1)];
  chart.line(ends, [0, 0], "axes");
  for (const value of (data.truth ?? []).filter(Boolean)) chart.line(ends, [value, value], "dotted");
  for (const key of sample.keys.slice(0, sample.drawn).toReversed()) {
    const kind = key in colors ? (data.truth ? "series true" : "series named") : "series";
    chart.line(positions, sample.series.get(key).values, kind, colors[key]).dataset.key = key;
  }
  const edge = chart.box.right;
  for (const [key, end, place] of sample.labels) {
    const d = `M${edge},${chart.y(end)}L${edge + 9},${chart.y(place)}h4`;
    add(chart.svg, "path", { d, class: "series", ...tinted(colors[key]) });
    chart.text(edge + 16, chart.y(place), labels[key], "start", "name");
  }
}

function markPaths(chart, method, sample, index) {
  chart.marks.replaceChildren();
  chart.upright(method.positions[index], "cursor", chart.marks);
  for (const [key] of sample.labels) chart.dot(method.positions[index], sample.series.get(key)?.values[index] ?? 0, method.colors[key]);
}

// The key of the line nearest to the pointer, if one is within a fingertip of it.
function lineAt(chart, method, sample, { clientX, clientY }) {
  const { x, y } = new DOMPoint(clientX, clientY).matrixTransform(chart.svg.getScreenCTM().inverse());
  const least = (items, distance) => items.reduce((best, item) => (distance(item) < distance(best) ? item : best), items[0]);
  const index = least([...method.positions.keys()], (i) => Math.abs(chart.x(method.positions[i]) - x));
  const heights = x > chart.box.right
    ? sample.labels.map(([key, , place]) => [key, place])
    : sample.keys.slice(0, sample.drawn).map((key) => [key, sample.series.get(key).values[index]]).filter(([, value]) => value);
  const distance = ([, value]) => Math.abs(chart.y(value) - y);
  const nearest = least(heights, distance);
  return nearest && distance(nearest) < 22 ? nearest[0] : null;
}

// A half of the rows has no cross-validation of its own, and is drawn beside that of all rows.
const validated = (method, sample) => (sample.se ? sample : method.samples[0]);

function drawCurve(chart, method, sample, rule) {
  const { positions } = method;
  const { scores, se, rules, nullScore } = validated(method, sample);
  beginAlongLambda(chart, method, method.scoreLimits, 14);
  const { left, right, top, bottom } = chart.box;

  const known = [...positions.keys()].filter((i) => scores[i] !== null && se[i] !== null);
  const side = (sign) => known.map((i) => scores[i] + sign * se[i]);
  chart.band(known.map((i) => positions[i]), side(-1), side(1), "error");
  chart.line([positions[0], positions.at(-1)], [nullScore, nullScore], "null");
  chart.line(positions, scores, "mean");
  if (!sample.se) chart.line(positions, sample.scores, "half");
  for (const i of sample.uncertified) chart.cross(chart.x(positions[i]), bottom - 6, "failed");
  [...new Set([rule, "min"])].forEach((name, row) => {
    const half = widest([name]) / 2 + 3;
    chart.upright(positions[rules[name]], "dotted");
    chart.text(Math.min(Math.max(chart.x(positions[rules[name]]), left + half), right - half), top + 8 + 17 * row, name, "middle", "over");
  });
}

// Where the fit to all rows is the null model, some folds still keep a variable. The null model's own score counts.
const scoreAt = (sample, index) => (index < sample.nulls ? sample.nullScore : sample.scores[index]);

function markCurve(chart, method, sample, index) {
  chart.marks.replaceChildren();
  chart.upright(method.positions[index], "cursor", chart.marks);
  chart.dot(method.positions[index], scoreAt(sample, index) ?? NaN);
}

// These include the axes exactly, where the corners are.
const DIRECTIONS = Array.from({ length: 241 }, (_, i) => [Math.cos, Math.sin].map((own) => Number(own((i * Math.PI) / 120).toFixed(12))));

// The closed curve at `radius(direction)` from a centre.
function ring(center, radius, directions = DIRECTIONS) {
  const radii = directions.map(radius);
  return [0, 1].map((axis) => directions.map((direction, i) => center[axis] + radii[i] * direction[axis]));
}

// The coefficients that are within the bounds and cost no more penalty than `point`.
function region({ l1, l2, lower, upper }, point, directions) {
  const linear = ([u, v]) => l1[0] * Math.abs(u) + l1[1] * Math.abs(v);
  const square = ([u, v]) => l2[0] * u * u + l2[1] * v * v;
  const budget = linear(point) + square(point);
  return ring([0, 0], (direction) => {
    const toBounds = direction.map((part, axis) => (part ? ((part > 0 ? upper : lower)[axis] ?? part * Infinity) / part : Infinity));
    const slope = linear(direction);
    return Math.min(budget && (2 * budget) / (slope + Math.sqrt(slope ** 2 + 4 * square(direction) * budget)), ...toBounds);
  }, directions);
}

function drawGeometry(chart, geometry, index) {
  const { points, centers, hessian } = geometry;
  // One frame holds the region and the centre at every lambda, with equal units on both axes.
  geometry.extent ??= (() => {
    const regions = points.map((point) => region(geometry, point, [[1, 0], [0, 1], [-1, 0], [0, -1]]));
    const all = (axis) => [...regions.flatMap((own) => [Math.min(...own[axis]), Math.max(...own[axis])]), ...centers.map((own) => own[axis])];
    return [0, 1].map((axis) => [Math.min(...all(axis)), Math.max(...all(axis))]);
  })();
  const [left, right] = [62, 10];
  const pixels = [chart.size[0] - left - right, chart.size[1] - 29];
  const unit = 1.15 * Math.max(...geometry.extent.map(([low, high], axis) => (high - low) / pixels[axis])) || 0.01;
  const [across, up] = geometry.extent.map(([low, high], axis) => [-1, 1].map((side) => (low + high + side * unit * pixels[axis]) / 2));
  chart.begin(across, up, left, right);
  chart.axes(evenTicks(across, pixels[0] / 45), evenTicks(up, pixels[1] / 45));
  chart.line(across, [0, 0], "axes");
  chart.upright(0, "axes");

  // The loss exceeds its minimum by half of this.
  const excess = ([u, v]) => hessian[0] * u * u + 2 * hessian[1] * u * v + hessian[2] * v * v;
  const [point, center] = [points[index], centers[index]];
  const contour = (level) => ring(center, (direction) => Math.sqrt(level / excess(direction)));
  for (const step of [1, 2, 3]) chart.line(...contour(excess([35 * step * unit, 0])), "contour");
  chart.line(...region(geometry, point), "region");
  chart.line(...contour(excess([point[0] - center[0], point[1] - center[1]])), "touching");
  chart.cross(chart.x(center[0]), chart.y(center[1]), "touching");
  chart.dot(...point);
}

// Where the contours touch the region, as the name of a caption.
function contact({ points, l1, lower, upper }, index) {
  const point = points[index];
  if (!point[0] && !point[1]) return "point";
  if (point.some((value, axis) => value === lower[axis] || value === upper[axis])) return "bound";
  return point.includes(0) ? "corner" : l1.some(Boolean) ? "side" : "round";
}
