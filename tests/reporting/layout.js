// What a reader would see as cut off or overprinted, as a list of faults.
() => {
  const faults = [];
  const seen = (selector, root = document) => [...root.querySelectorAll(selector)].filter((own) => own.getClientRects().length);
  const box = (own) => own.getBoundingClientRect();
  const width = document.documentElement.clientWidth;
  if (document.documentElement.scrollWidth > width) faults.push("the page scrolls sideways");

  for (const chart of seen(".chart > svg")) {
    const [frame, texts] = [box(chart), seen("text", chart)];
    if (seen(".tick", chart).length < 4) faults.push(`${chart.id} lacks ticks`);
    texts.forEach((text, i) => {
      const own = box(text);
      if (own.left < frame.left - 1 || own.right > frame.right + 1 || own.top < frame.top - 1 || own.bottom > frame.bottom + 1) {
        faults.push(`${text.textContent} leaves ${chart.id}`);
      }
      // A text's box is taller than its letters.
      const apart = (other) => other.left >= own.right || other.right <= own.left || Math.abs(other.top - own.top) > 0.7 * own.height;
      if (!texts.slice(0, i).map(box).every(apart)) faults.push(`${text.textContent} overprints in ${chart.id}`);
    });
    const names = seen(".name", chart).map((text) => text.textContent);
    if (new Set(names).size < names.length) faults.push("two lines have one label");
  }
  for (const cell of seen("td, th, .readout dd, .readout dt, .axis, pre, img")) {
    const outer = cell.closest(".scroll");
    if (cell.scrollWidth > cell.clientWidth + 1 || box(cell).right > (outer ? box(outer).right : width) + 1) {
      faults.push(`${cell.textContent} is cut`);
    }
  }
  return faults;
}
