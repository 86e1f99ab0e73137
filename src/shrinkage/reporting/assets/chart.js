// Axes and marks as SVG. It is drawn at once and styled by CSS, so it follows print and the reader's colours.

const element = (id) => document.getElementById(id);
const ruler = Object.assign(document.createElement("canvas").getContext("2d"), { font: "12px system-ui, sans-serif" });
const widest = (texts) => Math.max(0, ...texts.map((text) => ruler.measureText(text).width));

function format(value, digits = 4) {
  if (typeof value !== "number") return value ?? "undefined";
  const size = Math.abs(value);
  if (size >= 1e7 || (size > 0 && size < 1e-3)) return Number(value.toPrecision(digits)).toExponential();
  return String(size >= 10 ** digits ? Math.round(value) : Number(value.toPrecision(digits)));
}

// At most about `count` multiples of 1, 2 or 5 times a power of ten.
function evenTicks([low, high], count) {
  const least = (high - low) / count;
  const step = [1, 2, 5, 10].map((own) => own * 10 ** Math.floor(Math.log10(least))).find((own) => own >= least);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, i) => [(first + i) * step, format((first + i) * step, 10)]);
}

function add(parent, tag, attributes) {
  const node = parent.appendChild(document.createElementNS("http://www.w3.org/2000/svg", tag));
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

// Paper has another width than the screen, and scales the picture to it.
const paper = { printing: false, size: [370, 270] };

class Chart {
  constructor(id) {
    this.svg = element(id);
  }

  get size() {
    const width = Math.max(200, this.svg.parentNode.clientWidth);
    return paper.printing ? paper.size : [width, width < 420 ? 270 : 310];
  }

  // Empty the chart and give it a frame. `left` and `right` are the margins, in pixels.
  begin([x0, x1], [y0, y1], left, right, scale = (x) => x) {
    const [width, height] = this.size;
    const box = (this.box = { left, right: width - right, top: 7, bottom: height - 22 });
    this.x = (x) => box.left + ((box.right - box.left) * (scale(x) - scale(x0))) / (scale(x1) - scale(x0));
    this.y = (y) => box.bottom + ((box.top - box.bottom) * (y - y0)) / (y1 - y0);
    this.svg.setAttribute("viewBox", `0 0 ${width} ${height}`);
    this.svg.replaceChildren();
    const frame = { x: box.left, y: box.top, width: box.right - box.left, height: box.bottom - box.top };
    this.area = add(this.svg, "svg", { ...frame, viewBox: Object.values(frame).join(" ") });
    this.marks = add(this.svg, "g", {});
  }

  // Ticks are [value, text]. One whose text would touch the last, or leave the chart, is left out.
  axes(across, up) {
    const { left, right, top, bottom } = this.box;
    let path = `M${left},${top}V${bottom}H${right}`;
    let free = 0;
    for (const [value, text] of across) {
      const [x, half] = [this.x(value), widest([text]) / 2];
      if (x - half < free || x + half > this.size[0]) continue;
      free = x + half + 10;
      path += `M${x},${bottom}v4`;
      this.text(x, bottom + 13, text, "middle", "tick");
    }
    for (const [value, text] of up) {
      path += `M${left},${this.y(value)}h-4`;
      this.text(left - 7, this.y(value), text, "end", "tick");
    }
    add(this.svg, "path", { d: path, class: "axes" });
  }

  text(x, y, text, anchor, kind) {
    add(this.svg, "text", { x, y, dy: "0.35em", "text-anchor": anchor, class: kind }).textContent = text;
  }

  // A line through points in the data's units, broken where a value is missing.
  line(xs, ys, kind, color, parent = this.area) {
    const near = (pixel) => Math.min(Math.max(pixel, -1e4), 1e4).toFixed(1);
    const step = (x, i) => (ys[i] === null ? "" : `${i && ys[i - 1] !== null ? "L" : "M"}${near(this.x(x))},${near(this.y(ys[i]))}`);
    return add(parent, "path", { d: xs.map(step).join(""), class: kind, ...tinted(color) });
  }

  band(xs, low, high, kind) {
    this.line([...xs, ...xs.toReversed()], [...low, ...high.toReversed()], kind);
  }

  upright(x, kind, parent = this.area) {
    add(parent, "path", { d: `M${this.x(x)},${this.box.top}V${this.box.bottom}`, class: kind });
  }

  // A dot among the `marks`, which follow the slider.
  dot(x, y, color) {
    const [cx, cy] = [this.x(x), this.y(y)];
    if (cy >= this.box.top && cy <= this.box.bottom) add(this.marks, "circle", { cx, cy, r: 4.5, class: "now", ...tinted(color) });
  }

  cross(x, y, kind) {
    add(this.area, "path", { d: `M${x - 4},${y}h8m-4,-4v8`, class: kind });
  }
}

// The palette is lightened on a dark page.
const tint = (color) => `color-mix(in oklab, ${color}, white var(--lift))`;
const tinted = (color) => (color ? { style: `--color: ${tint(color)}` } : {});
const marginFor = (ticks) => widest(ticks.map(([, text]) => text)) + 10;
