// The outlook's controls: the horizon, and a region that is selected by name or on a map.

loadData().then(async (data) => {
  const horizonSelect = document.getElementById("horizon");
  const searchInput = document.getElementById("search");
  const regionPanel = document.getElementById("region");
  let selectedRegionIndex = null;
  const getClassLabel = (layer, regionIndex) => data.classLabels[getLayerValue(layer, regionIndex)];

  async function showSelectedHorizon() {
    const forecast = data.forecasts[horizonSelect.selectedIndex];
    const layers = { ...forecast.layers, current: data.currentLayer };
    for (const map of queryAll(".map")) colourMap(map, layers[map.dataset.layer], data.colours[map.dataset.palette]);
    for (const element of queryAll(".valid-date")) element.textContent = `week ${forecast.horizon}, ${forecast.validDate}`;
    showDrivers();
    await renderChart(document.getElementById("reliability"), data.charts.reliability, forecast.horizon, [data.model]);
  }

  function showDrivers() {
    const { horizon, drivers } = data.forecasts[horizonSelect.selectedIndex];
    const description = drivers[selectedRegionIndex];
    regionPanel.querySelector(".drivers").textContent = description
      ? `Week ${horizon}, compared with a typical region in the same class. ${description}`
      : "";
  }

  function fillRegionTable(regionIndex) {
    data.forecasts.forEach((forecast, rowIndex) => {
      const texts = [
        forecast.validDate,
        getClassLabel(forecast.layers.forecast, regionIndex),
        forecast.worseningProbabilities[regionIndex],
        ...forecast.classProbabilities.map((probabilities) => probabilities[regionIndex]),
        ...data.terciles.map((tercile) => getClassLabel(forecast.layers[tercile], regionIndex)),
        forecast.areaSkill[data.areas[regionIndex]],
      ];
      const { cells } = regionPanel.querySelector("tbody").rows[rowIndex];
      for (const [columnIndex, text] of texts.entries()) cells[columnIndex].textContent = text;
    });
  }

  async function renderRegionChart(regionIndex) {
    const history = data.history[regionIndex];
    const observedRows = data.historyDates.map((date, index) => ({ entry: "observed", date, value: history[index] }));
    const forecastRows = data.forecasts.map(({ validDate, values }) => ({
      entry: data.model,
      date: validDate,
      value: values[regionIndex],
    }));
    // The forecast's line starts at the last observation.
    const values = [...observedRows, { ...observedRows.at(-1), entry: data.model }, ...forecastRows];
    await renderChart(regionPanel.querySelector("figure div"), { ...data.charts.region, data: { values } }, 0, [data.model]);
  }

  async function showRegion(regionIndex) {
    const staleNote = data.staleNotes[regionIndex];
    searchInput.value = data.regionTitles[regionIndex];
    regionPanel.hidden = false;
    regionPanel.querySelector("h2").textContent = data.regionTitles[regionIndex];
    regionPanel.querySelector(".current-class").textContent = getClassLabel(data.currentLayer, regionIndex);
    regionPanel.querySelector(".stale").textContent = staleNote ? `Stale inputs: ${staleNote}.` : "";
    regionPanel.querySelector(".area").textContent = data.areas[regionIndex];
    selectedRegionIndex = regionIndex;
    showDrivers();
    fillRegionTable(regionIndex);
    for (const map of queryAll(".map")) {
      const path = queryAll(".regions path", map)[regionIndex];
      map.querySelector(".highlight").setAttribute("d", path.getAttribute("d"));
    }
    await renderRegionChart(regionIndex);
    regionPanel.scrollIntoView({ block: "nearest" });
  }

  // While the user types, only a full title matches. A submitted query may also be an identifier or a unique prefix.
  function searchRegion({ isSubmitted }) {
    const query = searchInput.value.trim().toLowerCase();
    const titles = data.regionTitles.map((title) => title.toLowerCase());
    let regionIndex = titles.indexOf(query);
    let status = "";
    if (regionIndex < 0 && isSubmitted && query) {
      const normalizeId = (id) => id.toLowerCase().replace(/^0+/, "");
      const prefixMatches = titles.flatMap((title, index) => (title.startsWith(query) ? [index] : []));
      regionIndex = data.regionIds.map(normalizeId).indexOf(normalizeId(query));
      if (regionIndex < 0 && prefixMatches.length === 1) regionIndex = prefixMatches[0];
      if (regionIndex < 0) {
        status = prefixMatches.length ? `${prefixMatches.length} regions match. Select one.` : "No region has that name.";
      }
    }
    document.getElementById("search-status").textContent = status;
    if (regionIndex >= 0) showRegion(regionIndex);
  }

  for (const map of queryAll(".map")) addMap(map, "map-template", data.regionTitles, showRegion);
  horizonSelect.addEventListener("change", showSelectedHorizon);
  searchInput.addEventListener("input", () => searchRegion({ isSubmitted: false }));
  searchInput.addEventListener("change", () => searchRegion({ isSubmitted: true }));
  await showSelectedHorizon();
  document.body.dataset.ready = "yes";
});
