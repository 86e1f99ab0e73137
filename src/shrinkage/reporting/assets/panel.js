// The controls, the read-out and the table. A user's names reach the page only as `textContent`.

const MOST_ROWS = 100;
const state = { method: data.methods[0], sample: 0, index: data.methods[0].start, rule: data.rule };
const charts = { paths: new Chart("paths"), curve: new Chart("curve"), geometry: new Chart("geometry") };

const unpack = (text) => Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

function write(id, text) {
  if (element(id)) element(id).textContent = text;
}

// Of the children of an element, show the one of that name. The others keep their room, so that nothing jumps.
function choose(id, name) {
  for (const child of element(id)?.children ?? []) child.classList.toggle("shown", child.dataset.name === String(name));
}

// A sample's coefficients are unpacked when it is first shown. Each series is stored from its first non-zero on.
function currentSample() {
  const { samples, lambdas, limits } = state.method;
  const sample = samples[state.sample];
  if (!sample.series) {
    const shares = new Float32Array(unpack(sample.values).buffer);
    let next = 0;
    const series = (i) => lambdas.map((_, index) => (index < sample.firsts[i] ? 0 : shares[next++] * (limits[1] - limits[0])));
    sample.series = new Map(sample.keys.map((key, i) => [key, { unit: sample.units[i], values: series(i) }]));
  }
  return sample;
}

function timesKept(key) {
  const { method, index } = state;
  method.unpackedCounts ??= unpack(method.counts);
  method.places ??= new Map(method.keys.map((own, place) => [own, place]));
  return method.unpackedCounts[method.places.get(key) * method.lambdas.length + index] ?? 0;
}

// The series that are not zero at this lambda, the largest first, as far as the page holds them.
function kept(sample) {
  const size = (key) => Math.abs(sample.series.get(key).values[state.index]);
  return sample.keys.filter(size).sort((a, b) => size(b) - size(a)).slice(0, sample.depth ?? Infinity);
}

// The value that is drawn, and the coefficient in the user's units; a curve has none, and says what it is.
function numbersOf(key, sample) {
  const series = sample.series.get(key);
  const value = series?.values[state.index] ?? 0;
  return [value, value && (series.unit ? value / series.unit : data.shapes[key])];
}

function tableRow(key, sample) {
  const { method } = state;
  const [value, coefficient] = numbersOf(key, sample);
  const row = document.createElement("tr");
  row.classList.toggle("zero", value === 0);
  row.append(Object.assign(document.createElement("th"), { scope: "row", textContent: data.names[key] }));

  const bar = Object.assign(row.insertCell(), { className: "bar" }).appendChild(document.createElement("div"));
  const length = Math.min(50, (50 * Math.abs(value)) / Math.max(-method.limits[0], method.limits[1]));
  Object.assign(bar.style, {
    marginLeft: `${value < 0 ? 50 - length : 50}%`,
    width: value ? `max(${length}%, 2px)` : 0,
    background: key in method.colors ? tint(method.colors[key]) : "",
  });

  const cells = data.truth ? [format(coefficient), data.truth[key]] : [format(value, 3), format(coefficient)];
  if (method.counts) cells.push(`${timesKept(key)}/${method.samples.length - 1}`);
  for (const cell of cells) row.insertCell().textContent = cell;
  return row;
}

function showTable(sample) {
  const [keys, search] = [kept(sample), element("search")];
  const [total, variables] = [sample.nonzero[state.index], sample.variables[state.index]];
  const found = (data.listed ?? keys).filter((key) => matches(data.names[key], search));
  element("coefficients").tBodies[0].replaceChildren(...found.slice(0, MOST_ROWS).map((key) => tableRow(key, sample)));
  const count = total === variables ? counted(total, "variable") : `${counted(total, "coefficient")} of ${counted(variables, "variable")}`;
  const held = keys.length < total ? `; the page holds the largest ${keys.length.toLocaleString("en")}` : "";
  const shown = search.value ? `; ${found.length.toLocaleString("en")} found` : "";
  const cut = found.length > MOST_ROWS ? `; ${MOST_ROWS} are listed` : "";
  write("table-caption", total ? `Kept: ${count}${held}${shown}${cut}.` : "No variable is kept.");
}

function saveTable() {
  const sample = currentSample();
  const short = (value) => (typeof value === "number" ? Number(value.toPrecision(6)) : value);
  const row = (key) => [state.method.lambdas[state.index], data.names[key], ...numbersOf(key, sample).map(short)];
  download("coefficients.csv", [["lambda", "variable", data.truth ? "size" : "per_sd", "coefficient"], ...kept(sample).map(row)]);
}

function showReadout(sample) {
  const { method, index } = state;
  const [lambda, failed] = [format(method.lambdas[index], 3), sample.uncertified.includes(index)];
  write("lambda", lambda);
  write("status", failed ? "not certified" : ruleHere() ?? "");
  element("status").classList.toggle("warning", failed);
  write("nonzero", sample.variables[index].toLocaleString("en"));
  write("score", format(scoreAt(sample, index)));
  write("se", index < sample.nulls ? "null model" : sample.se ? `± ${format(sample.se[index], 2)}` : "other half");
  element("slider").value = index;
  element("slider").setAttribute("aria-valuetext", `lambda ${lambda}, ${counted(sample.variables[index], "variable")} kept`);
  for (const button of document.querySelectorAll(".rule")) button.setAttribute("aria-pressed", button.value === ruleHere());
  // JavaScript writes the shortest text that reads back as the same number.
  for (const place of document.querySelectorAll("code .lambda")) place.textContent = method.lambdas[index];
}

const rules = () => validated(state.method, currentSample()).rules;
const ruleHere = () => (rules()[state.rule] === state.index ? state.rule : null);

// What follows the slider.
function showLambda() {
  const sample = currentSample();
  showReadout(sample);
  showTable(sample);
  markPaths(charts.paths, state.method, sample, state.index);
  markCurve(charts.curve, state.method, sample, state.index);
  if (!charts.geometry.svg) return;
  element("geometry-figure").hidden = !sample.geometry;
  if (!sample.geometry) return;
  drawGeometry(charts.geometry, sample.geometry, state.index);
  sample.geometry.points[state.index].forEach((value, axis) => write(`pair-${axis}`, format(value, data.truth ? 4 : 3)));
  choose("contact", contact(sample.geometry, state.index));
}

// What follows the switch, the resample and the size of the page.
function showSample() {
  const { method } = state;
  const sample = currentSample();
  element("slider").max = method.lambdas.length - 1;
  write("sample", state.sample ? `${state.sample} of ${method.samples.length - 1}` : data.truth ? "first" : "all rows");
  write("penalty", method.title);
  choose("curve-caption", sample.se ? "all" : "half");
  for (const part of document.querySelectorAll("[data-method]")) part.hidden = data.methods[part.dataset.method] !== method;
  drawPaths(charts.paths, data, method, sample);
  drawCurve(charts.curve, method, sample, data.rule ?? "1se");
  nameLine(null);
  showLambda();
}

function nameLine(key) {
  for (const line of charts.paths.area.querySelectorAll("[data-key]")) line.classList.toggle("picked", line.dataset.key === String(key));
  write("picked", data.names[key] ?? "");
}

// A rule stays in force under another penalty. Without one, the slider stays where it is.
function switchTo({ value }) {
  const [rule, share] = [ruleHere(), state.index / Math.max(1, state.method.lambdas.length - 1)];
  state.method = data.methods[value];
  state.index = rule ? rules()[rule] : Math.round(share * (state.method.lambdas.length - 1));
}

function stepSample({ value }) {
  const count = state.method.samples.length;
  state.sample = value === "0" ? 0 : (state.sample + Number(value) + count) % count;
}

function start() {
  const control = (selector, event, change, show) => on(selector, event, (own) => (change(own), show()));
  control("#slider", "input", ({ value }) => (state.index = Number(value)), showLambda);
  control(".rule", "click", ({ value }) => Object.assign(state, { rule: value, index: rules()[value] }), showLambda);
  control(".switch input", "change", switchTo, showSample);
  control(".step", "click", stepSample, showSample);
  on("#search", "input", () => showTable(currentSample()));
  on("#save", "click", saveTable);
  for (const event of ["pointerdown", "pointermove"]) {
    charts.paths.svg.addEventListener(event, (own) => nameLine(lineAt(charts.paths, state.method, currentSample(), own)));
  }

  const layOut = (printing) => {
    paper.printing = printing;
    showSample();
    // So that whatever gets the keyboard's focus is scrolled clear of the controls.
    document.documentElement.style.scrollPaddingTop = `${element("controls").offsetHeight + 12}px`;
  };
  addEventListener("beforeprint", () => layOut(true));
  addEventListener("afterprint", () => layOut(false));
  let width = innerWidth;
  addEventListener("resize", () => width !== (width = innerWidth) && layOut(paper.printing));
  layOut(false);
  document.body.dataset.ready = "true";
}

start();
