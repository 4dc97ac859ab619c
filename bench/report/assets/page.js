// Shared by both pages: loading the embedded data, rendering charts and maps, and sorting tables.

const LAYER_OFFSET = "0".charCodeAt(0); // as in maps.py
const SECONDS_PER_UNIT = { min: 60, h: 3600 };

const queryAll = (selector, root = document) => [...root.querySelectorAll(selector)];

async function loadData() {
  const bytes = Uint8Array.from(atob(document.getElementById("data").textContent), (byte) => byte.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

async function renderChart(element, spec, horizon, selectedEntries) {
  const hasRows = (name) => spec.data.values.some((row) => row.entry === name);
  const params = [
    { name: "horizon", value: horizon },
    { name: "selectedEntries", value: [...selectedEntries, "observed"].filter(hasRows) },
  ];
  const boundSpec = { ...spec, params, width: element.clientWidth || spec.width, background: "transparent" };
  const options = { mode: "vega-lite", renderer: "none", actions: false, defaultStyle: false, logLevel: 1 };
  const { view } = await vegaEmbed(document.createElement("div"), boundSpec, options);
  const svg = new DOMParser().parseFromString(await view.toSVG(), "image/svg+xml").documentElement;
  // Vega's default colours follow the page's theme, on screen and in print.
  for (const text of queryAll('text[fill="#000"], text[fill="black"]', svg)) text.style.fill = "var(--text)";
  for (const line of queryAll('line[stroke="#ddd"]', svg)) line.style.stroke = "var(--border)";
  element.replaceChildren(svg);
  view.finalize();
}

function addMap(element, templateId, regionTitles, onRegionClick) {
  element.append(document.getElementById(templateId).content.cloneNode(true));
  const paths = queryAll(".regions path", element);
  element.addEventListener("mousemove", (event) => {
    element.title = regionTitles[paths.indexOf(event.target)] ?? "";
  });
  element.addEventListener("click", (event) => {
    const regionIndex = paths.indexOf(event.target);
    if (regionIndex >= 0) onRegionClick?.(regionIndex);
  });
}

const getLayerValue = (layer, regionIndex) => layer.charCodeAt(regionIndex) - LAYER_OFFSET;

function colourMap(element, layer, colours) {
  queryAll(".regions path", element).forEach((path, regionIndex) => {
    path.setAttribute("fill", colours[getLayerValue(layer, regionIndex)] ?? "#ccc");
  });
}

// Returns the number in a table cell, with durations in seconds, or null if the cell has none.
function parseCellNumber(text) {
  const value = parseFloat(text.replace(/[*†,<>]/g, ""));
  return Number.isNaN(value) ? null : value * (SECONDS_PER_UNIT[text.split(" ")[1]] ?? 1);
}

function sortTable(heading) {
  const sign = heading.ariaSort === "ascending" ? -1 : 1;
  const body = heading.closest("table").tBodies[0];
  const getText = (row) => row.cells[heading.cellIndex].textContent;
  const compareRows = (leftRow, rightRow) => {
    const left = parseCellNumber(getText(leftRow));
    const right = parseCellNumber(getText(rightRow));
    if (left === null && right === null) return sign * getText(leftRow).localeCompare(getText(rightRow));
    if (left === null) return 1;
    if (right === null) return -1;
    return sign * (left - right);
  };
  body.append(...[...body.rows].sort(compareRows));
  for (const cell of heading.parentElement.cells) cell.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
}

for (const heading of queryAll("th[tabindex]")) {
  heading.addEventListener("click", () => sortTable(heading));
  heading.addEventListener("keydown", (event) => {
    if (event.key === "Enter") sortTable(heading);
  });
}
addEventListener("beforeprint", () => {
  for (const details of queryAll("details.open-in-print")) details.open = true;
});
