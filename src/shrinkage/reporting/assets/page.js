// What any part of a page may use: searching and saving a table, and copying a call.

const data = JSON.parse(element("page-data").textContent);
const matches = (text, search) => text.toLowerCase().includes(search.value.trim().toLowerCase());

function on(selector, event, act) {
  for (const control of document.querySelectorAll(selector)) control.addEventListener(event, () => act(control));
}

function download(name, rows) {
  // An apostrophe keeps a spreadsheet from running a name as a formula.
  const quoted = (text) => `"${text.replace(/^(?=\s*[=+\-@]|[\t\r])/, "'").replaceAll('"', '""')}"`;
  const lines = rows.map((row) => row.map((cell) => (typeof cell === "string" ? quoted(cell) : cell)).join(","));
  const href = URL.createObjectURL(new Blob(["\ufeff", lines.join("\n"), "\n"], { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
}

on(".download[value]", "click", ({ value }) => download(`${value}.csv`, data.tables[value]));
on(".search[name]", "input", (search) => {
  for (const body of element(search.name).tBodies) {
    const name = body.querySelector("th[scope=rowgroup]")?.textContent ?? "";
    for (const row of body.rows) row.hidden = !matches(`${name} ${row.cells[0].textContent}`, search);
    if (name) body.rows[0].hidden = [...body.rows].every((row) => row.hidden);
  }
});
on(".copy", "click", (button) => {
  const code = button.closest(".call").querySelector("code");
  getSelection().selectAllChildren(code);
  // Where the clipboard is closed to pages, the text is left selected.
  navigator.clipboard?.writeText(code.textContent).catch(() => {});
});
