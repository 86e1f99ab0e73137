// The controls, the read-out and the table. A user's names reach the page only as `textContent`.

const element = (id) => document.getElementById(id);
const data = JSON.parse(element("panel-data").textContent);
const state = { method: data.methods[0], sample: 0, index: data.methods[0].start };
const charts = {};

const unpack = (text) => Uint8Array.from(atob(text), (character) => character.charCodeAt(0));

function format(value, digits = 4) {
  if (value === null) return "undefined";
  const size = Math.abs(value);
  if (size >= 1e9 || (size > 0 && size < 1e-4)) return value.toExponential(digits - 1);
  return String(size >= 10 ** digits ? Math.round(value) : Number(value.toPrecision(digits)));
}

// A sample's coefficients are unpacked when it is first shown.
function currentSample() {
  const { samples, lambdas, limits } = state.method;
  const sample = samples[state.sample];
  if (!sample.series) {
    const values = Float64Array.from(new Float32Array(unpack(sample.values).buffer), (share) => share * (limits[1] - limits[0]));
    const series = (i) => ({ unit: sample.units[i], values: values.slice(i * lambdas.length, (i + 1) * lambdas.length) });
    sample.series = new Map(sample.keys.map((key, i) => [key, series(i)]));
  }
  return sample;
}

function timesKept(key) {
  const { method, index } = state;
  method.unpackedCounts ??= unpack(method.counts);
  return method.unpackedCounts[method.keys.indexOf(key) * method.lambdas.length + index] ?? 0;
}

function tableRow(key, series) {
  const { method, index } = state;
  const value = series?.values[index] ?? 0;
  const row = document.createElement("tr");
  row.classList.toggle("zero", value === 0);
  const name = row.appendChild(document.createElement("th"));
  name.scope = "row";
  name.textContent = data.names[key];

  const track = row.insertCell().appendChild(document.createElement("div"));
  track.className = "track";
  track.title = format(value);
  const length = (50 * Math.abs(value)) / Math.max(-method.limits[0], method.limits[1]);
  Object.assign(track.appendChild(document.createElement("div")).style, {
    left: `${value < 0 ? 50 - length : 50}%`,
    width: value ? `max(${length}%, 2px)` : 0,
    background: method.colors[key] ?? GREY,
  });

  row.insertCell().textContent = format(value && value / series.unit);
  if (data.truth) row.insertCell().textContent = data.truth[key];
  if (method.counts) row.insertCell().textContent = `${timesKept(key)}/${method.samples.length - 1}`;
  return row;
}

function showTable(sample) {
  const size = (key) => Math.abs(sample.series.get(key).values[state.index]);
  const nonzero = sample.keys.filter(size).sort((a, b) => size(b) - size(a));
  const keys = data.listed ?? nonzero.slice(0, data.tableRows);
  element("coefficients").tBodies[0].replaceChildren(...keys.map((key) => tableRow(key, sample.series.get(key))));
  const cut = nonzero.length > keys.length || sample.nonzero[state.index] > keys.length;
  element("table-caption").textContent = !nonzero.length
    ? "Every coefficient is zero."
    : cut ? `The ${keys.length} largest per standard deviation.` : "";
}

function showReadout(sample) {
  const { method, index } = state;
  const lambda = format(method.lambdas[index], 3);
  element("lambda").textContent = lambda;
  element("nonzero").textContent = sample.nonzero[index].toLocaleString("en");
  element("score").textContent = format(sample.scores[index]);
  element("se").textContent = sample.se ? `± ${format(sample.se[index], 2)}` : "other half";
  element("uncertified").hidden = !sample.uncertified.includes(index);
  element("slider").value = index;
  element("slider").setAttribute("aria-valuetext", `lambda ${lambda}, ${sample.nonzero[index]} non-zero`);
}

function showGeometry({ geometry }) {
  if (!charts.geometry) return;
  element("geometry-figure").hidden = !geometry;
  if (!geometry) return;
  drawGeometry(charts.geometry, state.method, geometry, state.index);
  const zeros = !geometry.x[state.index] + !geometry.y[state.index];
  element("geometry-caption").textContent = [
    geometry.shape[1] ? "Here they touch a side, so neither is zero." : "A circle has no corners, so neither is ever zero.",
    "Here they touch a corner, so one is exactly zero.",
    "Here the region has shrunk to a point: both are zero.",
  ][zeros];
}

// What follows the slider.
function showLambda() {
  const sample = currentSample();
  showReadout(sample);
  showTable(sample);
  markPaths(charts.paths, state.method, sample, state.index);
  markCurve(charts.curve, state.method, sample, state.index);
  showGeometry(sample);
}

// What follows the switch and the re-sample button.
function showSample() {
  const { method } = state;
  const sample = currentSample();
  const first = data.truth ? "first" : "all rows";
  element("slider").max = method.lambdas.length - 1;
  element("sample").textContent = state.sample ? `${state.sample} of ${method.samples.length - 1}` : first;
  element("half-caption").hidden = Boolean(sample.se);
  element("paths-caption").textContent = data.truth
    ? "Thick: the three true predictors, with their true values dotted. Thin: the seven that are truly zero."
    : `The largest coefficients${method.counts ? " on all rows" : ""} are named; point at a line for its name.${sample.band ? " The band spans the smaller ones." : ""}`;
  drawPaths(charts.paths, data, method, sample);
  drawCurve(charts.curve, data, method, sample);
  showLambda();
}

function on(selector, event, change, show) {
  for (const control of document.querySelectorAll(selector)) {
    control.addEventListener(event, () => {
      change(control.value);
      show();
    });
  }
}

function switchTo(position) {
  const method = data.methods[position];
  // Penalties on one grid keep the slider where it is; otherwise each starts at its own choice.
  if (String(method.lambdas) !== String(state.method.lambdas)) state.index = method.start;
  state.method = method;
}

async function start() {
  Bokeh.set_log_level("warn");
  for (const [name, item] of Object.entries(data.charts)) {
    if (element(name)) charts[name] = await Chart.embed(name, item);
  }
  on("#slider", "input", (value) => (state.index = Number(value)), showLambda);
  on(".rule", "click", (rule) => (state.index = validated(state.method, currentSample()).rules[rule]), showLambda);
  on(".switch input", "change", switchTo, showSample);
  on("#resample", "click", () => (state.sample = (state.sample + 1) % state.method.samples.length), showSample);
  on("#reset", "click", () => Object.assign(state, { sample: 0, index: state.method.start }), showSample);
  for (const chart of Object.values(charts)) chart.onResize(() => requestAnimationFrame(showSample));
  showSample();
  document.body.dataset.ready = "true";
}

start();
