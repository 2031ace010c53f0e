// Draws the charts, and shows the selected node. Markup comes only from the templates, which escape the log's text.
"use strict";

const find = (selector) => document.querySelector(selector);
const treeRow = (node) => find(`#tree [data-node="${Number(node)}"]`);
const detailsOf = (node) => find(`#about-${Number(node)}`).content;
let selected = null;

function plot(chart, { data, layout }) {
  const axis = { automargin: true, fixedrange: true, gridcolor: "#eaecf0", zerolinecolor: "#cfd4dc" };
  Plotly.newPlot(chart, data, {
    ...layout,
    xaxis: { ...axis, ...layout.xaxis },
    yaxis: { ...axis, ...layout.yaxis },
    font: { family: getComputedStyle(chart).fontFamily, color: "#344054" },
    margin: { l: 8, r: 24, t: 8, b: 8 },
    showlegend: true,
    legend: { orientation: "h", traceorder: "normal", x: 0, y: 1.04, yanchor: "bottom" },
    hovermode: "closest",
  }, { displayModeBar: false, responsive: true });
  chart.on("plotly_click", ({ points: [point] }) => point.customdata && goToNode(point.customdata));
}

function drawCharts(section) {
  for (const chart of section.querySelectorAll("[data-figure]")) plot(chart, JSON.parse(chart.dataset.figure));
}

function eraseCharts(section) {
  for (const chart of section.querySelectorAll(".js-plotly-plot")) Plotly.purge(chart);
}

function requestTraces(node, name, marker) {
  const chart = detailsOf(node).querySelector("[data-requests]");
  return chart ? [{ ...JSON.parse(chart.dataset.requests), name, marker, mode: "markers", opacity: 0.7 }] : [];
}

function plotRequests(chart, node) {
  const axis = (text) => ({ title: { text }, rangemode: "tozero" });
  const original = requestTraces(0, "original", { color: "#98a2b3", symbol: "square" });
  const selectedNode = node ? requestTraces(node, `#${node}`, { color: "#1b64c8" }) : [];
  plot(chart, { data: [...original, ...selectedNode], layout: { xaxis: axis("TTFT, ms"), yaxis: axis("TPOT, ms") } });
}

function select(node) {
  const panel = find("#node");
  treeRow(selected)?.setAttribute("tabindex", -1);
  treeRow(selected)?.removeAttribute("aria-selected");
  selected = Number(node);
  treeRow(selected).setAttribute("tabindex", 0);
  treeRow(selected).setAttribute("aria-selected", true);
  eraseCharts(panel);
  panel.replaceChildren(detailsOf(selected).cloneNode(true));
  panel.scrollTop = 0;
  for (const chart of panel.querySelectorAll("[data-requests]")) plotRequests(chart, selected);
}

function goToNode(node) {
  select(node);
  treeRow(node).focus();
  history.replaceState(null, "", `#node-${selected}`);
}

async function copy(button) {
  getSelection().selectAllChildren(button.previousElementSibling);
  try {
    await navigator.clipboard.writeText(button.previousElementSibling.textContent);
    button.textContent = "Copied";
  } catch {
    button.textContent = "Selected";
  }
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

document.addEventListener("click", (event) => {
  const target = event.target.closest("[data-node], [data-copy]");
  if (!target) return;
  event.preventDefault();
  if (target.dataset.node) goToNode(target.dataset.node);
  else copy(target);
});

document.addEventListener("keydown", (event) => {
  const current = event.target.closest("#tree [data-node]");
  if (!current || event.altKey || event.ctrlKey || event.metaKey) return;
  const moves = {
    ArrowDown: current.nextElementSibling,
    ArrowUp: current.previousElementSibling,
    ArrowLeft: treeRow(current.dataset.parent),
    ArrowRight: find(`#tree [data-parent="${current.dataset.node}"]`),
    Home: current.parentNode.firstElementChild,
    End: current.parentNode.lastElementChild,
  };
  if (event.key in moves) event.preventDefault();
  if (moves[event.key]) goToNode(moves[event.key].dataset.node);
});

// Each section's HTML as the server sent it, before any chart was drawn. live.js compares updates with it.
const sectionHtml = new Map([...find("main").children].map((section) => [section.id, section.outerHTML]));
drawCharts(document);
if (find("#tree")) {
  const linked = location.hash.match(/^#node-(\d+)$/)?.[1];
  select(treeRow(linked) ? linked : find("#tree").dataset.first);
  find("#tree").scrollTop = treeRow(selected).offsetTop - find("#tree").clientHeight / 2;
}
