// Charts, sortable tables and other behaviour that pages enable with data- attributes.
"use strict";

const darkThemeQuery = matchMedia("(prefers-color-scheme: dark)");
let plotlyPromise;

function loadPlotly() {
  plotlyPromise ??= new Promise((resolve) => {
    const script = Object.assign(document.createElement("script"), { src: "/static/plotly/plotly.min.js" });
    script.addEventListener("load", resolve);
    document.head.append(script);
  });
  return plotlyPromise;
}

function parseWithThemeColors(json) {
  const theme = getComputedStyle(document.documentElement);
  return JSON.parse(json, (_, value) =>
    typeof value === "string" && /^var\(--[\w-]+\)$/.test(value)
      ? theme.getPropertyValue(value.slice(4, -1)).trim() || value
      : value,
  );
}

function buildChartTemplate() {
  const axis = {
    automargin: true, fixedrange: true, gridcolor: "var(--line)", zerolinecolor: "var(--line)",
    linecolor: "var(--line)", title: { standoff: 10, font: { size: 12 } },
  };
  return parseWithThemeColors(JSON.stringify({
    layout: {
      font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: "var(--muted)" },
      paper_bgcolor: "rgba(0,0,0,0)", plot_bgcolor: "rgba(0,0,0,0)",
      margin: { l: 8, r: 16, t: 24, b: 8 },
      colorway: [1, 2, 3, 4, 5, 6].map((n) => `var(--series-${n})`),
      legend: { orientation: "h", x: 0, y: 1.02, yanchor: "bottom" },
      hoverlabel: { bgcolor: "var(--surface)", bordercolor: "var(--line)", font: { color: "var(--text)" } },
      xaxis: { ...axis, showgrid: false, showline: true }, yaxis: { ...axis, ticklabelstandoff: 6 },
    },
  }));
}

async function drawCharts(selector = "[data-figure]:not([data-drawn])") {
  for (const element of document.querySelectorAll(selector)) {
    const { data, layout } = parseWithThemeColors(element.dataset.figure);
    element.style.height = `${layout.height}px`;
    loadPlotly().then(async () => {
      const options = { displayModeBar: false, responsive: true };
      await Plotly.react(element, data, { ...layout, template: buildChartTemplate() }, options);
      element.dataset.drawn = "";
    });
  }
}

function sortTable(headerCell) {
  const isAscending = headerCell.getAttribute("aria-sort") !== "ascending";
  for (const sibling of headerCell.parentElement.children) sibling.removeAttribute("aria-sort");
  headerCell.setAttribute("aria-sort", isAscending ? "ascending" : "descending");
  const isNumeric = headerCell.classList.contains("num");
  const collator = new Intl.Collator(undefined, { numeric: true });
  const getSortKey = (row) => {
    const cell = row.cells[headerCell.cellIndex];
    return isNumeric ? parseFloat(cell.dataset.order) : cell.dataset.order || cell.textContent;
  };
  const body = headerCell.closest("table").tBodies[0];
  const compare = (a, b) => (isNumeric ? a - b : collator.compare(a, b)) * (isAscending ? 1 : -1);
  // Missing values sort last in either direction.
  const isMissing = (row) => Number.isNaN(getSortKey(row));
  body.append(...[...body.rows].sort((a, b) => isMissing(a) - isMissing(b) || compare(getSortKey(a), getSortKey(b))));
}

function initializeWidgets() {
  drawCharts();
  for (const headerCell of document.querySelectorAll("table[data-sortable] thead th:not(:has(button))")) {
    const button = Object.assign(document.createElement("button"), { type: "button", className: "sort" });
    button.append(...headerCell.childNodes);
    headerCell.append(button);
  }
}

document.addEventListener("click", ({ target }) => {
  if (target.closest("button.sort")) sortTable(target.closest("th"));
  if (target.closest("[data-back]")) history.back();
  if (target.closest("[data-print]")) print();
  const menuButton = target.closest(".menu-button");
  menuButton?.setAttribute("aria-expanded", menuButton.getAttribute("aria-expanded") !== "true");
});
document.addEventListener("change", ({ target }) => target.closest("form[data-submit-on-change]")?.requestSubmit());
// Stop polling once a form is edited: the reload at the end of a refit would discard the input.
document.addEventListener("input", ({ target }) => {
  if (!target.closest("form[method=post]")) return;
  const text = "A refit is under way. Its figures will show when you next open a page.";
  const notice = Object.assign(document.createElement("p"), { className: "notice", textContent: text });
  document.querySelector("#refit")?.replaceWith(notice);
});
document.addEventListener("submit", (event) => {
  const question = event.submitter?.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});
document.addEventListener("htmx:after:settle", initializeWidgets);
darkThemeQuery.addEventListener("change", () => drawCharts("[data-figure]"));
initializeWidgets();
