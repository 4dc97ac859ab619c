// The report's controls: the board, the horizon and the entries to plot.

// Returns the selected entries that a chart would plot, but has no rows for.
function findMissingEntries(spec, horizon, selectedEntries) {
  const filters = JSON.stringify(spec.transform);
  if (!filters.includes("selectedEntries")) return [];
  const rows = spec.data.values.filter((row) => !filters.includes("datum.horizon") || row.horizon === horizon);
  return selectedEntries.filter((name) => !rows.some((row) => row.entry === name));
}

async function renderBoard(section, board) {
  const horizon = Number(section.querySelector(".horizon")?.value);
  const selectedEntries = queryAll(".entry-selector input:checked", section).map((checkbox) => checkbox.value);
  for (const element of queryAll("[data-horizon]", section)) element.hidden = Number(element.dataset.horizon) !== horizon;
  for (const element of queryAll(".selected-count", section)) element.textContent = selectedEntries.length;
  for (const figure of queryAll("[data-figure]", section)) {
    const { spec, missingReason } = board.figures[figure.dataset.figure];
    const missingEntries = findMissingEntries(spec, horizon, selectedEntries);
    const note = missingEntries.length ? `Not shown (${missingReason}): ${missingEntries.join("; ")}.` : "";
    figure.querySelector(".missing-entries").textContent = note;
    await renderChart(figure.firstElementChild, spec, horizon, selectedEntries);
    await new Promise((resolve) => setTimeout(resolve)); // lets the browser paint each chart before the next
  }
  const map = section.querySelector(".map");
  if (map) {
    if (!map.firstElementChild) addMap(map, map.dataset.template, board.regionTitles);
    const layer = board.layers[horizon][section.querySelector(".map-entry").value];
    colourMap(map, layer ?? "", board.colours);
    section.querySelector(".missing-layer").hidden = layer !== undefined;
  }
}

loadData().then((boards) => {
  const boardSelect = document.getElementById("board");
  let renderQueue = Promise.resolve();

  function scheduleRender(section) {
    section.dataset.ready = "";
    renderQueue = renderQueue.then(async () => {
      await renderBoard(section, boards[section.id]);
      section.dataset.ready = "yes";
    });
  }

  function showSelectedBoard() {
    for (const section of queryAll(".board")) section.classList.toggle("inactive", section.id !== boardSelect.value);
    scheduleRender(document.getElementById(boardSelect.value));
  }

  boardSelect.addEventListener("change", showSelectedBoard);
  showSelectedBoard();
  for (const section of queryAll(".board")) section.addEventListener("change", () => scheduleRender(section));
  for (const section of queryAll(".board.inactive")) scheduleRender(section); // for printing
});
