// Elements are only ever built from text, never from markup, so a user's text stays text.

export const $ = (id) => document.getElementById(id);

/** createElement("input", {value: "1.4", "aria-label": "Mass"}): a key with a hyphen is an attribute. */
export function createElement(tag, properties = {}, ...children) {
  const element = document.createElement(tag);
  for (const [key, value] of Object.entries(properties)) {
    if (key.includes("-")) element.setAttribute(key, value);
    else element[key] = value;
  }
  element.append(...children);
  return element;
}

export function fillTable(table, [header, rows]) {
  table.replaceChildren(
    createElement("tr", {}, ...header.map((text) => createElement("th", { scope: "col" }, text))),
    ...rows.map(([first, ...rest]) =>
      createElement("tr", {}, createElement("th", { scope: "row" }, first), ...rest.map((text) => createElement("td", {}, text)))),
  );
}

export function saveAs(name, blob) {
  const href = URL.createObjectURL(blob);
  createElement("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
