// Draws the charts, and shows the selected node. Markup comes only from the templates, which escape the log's text.
"use strict";

const find = (selector) => document.querySelector(selector);
const treeRow = (node) => find(`#tree [data-node="${Number(node)}"]`);
const detailsOf = (node) => find(`#about-${Number(node)}`).content;
const darkScheme = matchMedia("screen and (prefers-color-scheme: dark)");
const drawnAs = new WeakMap(); // each chart's figure as text, so that only a changed one is drawn again
let selected = null;

// Plotly does not know the variables in which page.css keeps the colours.
function resolveColour(key, value) {
  if (!key.endsWith("color")) return value;
  const resolve = (colour) => colour.replace(/^var\((.+)\)$/, (_, name) => getComputedStyle(document.body).getPropertyValue(name));
  return Array.isArray(value) ? value.map(resolve) : resolve(value);
}

function plot(chart, { data, layout }) {
  const axis = { automargin: true, fixedrange: true, gridcolor: "var(--line)", zerolinecolor: "var(--edge)" };
  const styled = {
    ...layout,
    xaxis: { ...axis, ...layout.xaxis },
    yaxis: { ...axis, ...layout.yaxis },
    font: { family: getComputedStyle(chart).fontFamily, color: "var(--slate)" },
    paper_bgcolor: "var(--paper)",
    plot_bgcolor: "var(--paper)",
    margin: { l: 8, r: 24, t: 8, b: 8 },
    showlegend: true,
    legend: { orientation: "h", traceorder: "normal", x: 0, y: 1.04, yanchor: "bottom" },
    hovermode: "closest",
  };
  const figure = JSON.stringify({ data, layout: styled, config: { displayModeBar: false, responsive: true } }, resolveColour);
  if (drawnAs.get(chart) === figure) return;
  drawnAs.set(chart, figure);
  Plotly.newPlot(chart, JSON.parse(figure));
  chart.on("plotly_click", ({ points: [point] }) => point.customdata && goToNode(point.customdata));
}

function drawCharts() {
  for (const chart of document.querySelectorAll("[data-figure]")) plot(chart, JSON.parse(chart.dataset.figure));
  for (const chart of document.querySelectorAll("[data-requests]")) plotRequests(chart, selected);
}

function eraseCharts(element) {
  for (const chart of [element, ...element.querySelectorAll(".chart")]) {
    if (drawnAs.delete(chart)) Plotly.purge(chart);
  }
}

function requestTraces(node, name, marker) {
  const chart = detailsOf(node).querySelector("[data-requests]");
  return chart ? [{ ...JSON.parse(chart.dataset.requests), name, marker, mode: "markers", opacity: 0.7 }] : [];
}

function plotRequests(chart, node) {
  const axis = (text) => ({ title: { text }, rangemode: "tozero" });
  const original = requestTraces(0, "original", { color: "var(--grey)", symbol: "square" });
  const selectedNode = node ? requestTraces(node, `#${node}`, { color: "var(--blue)" }) : [];
  plot(chart, { data: [...original, ...selectedNode], layout: { xaxis: axis("TTFT, ms"), yaxis: axis("TPOT, ms") } });
}

function markSelected() {
  find("#tree [aria-selected]")?.setAttribute("tabindex", -1);
  find("#tree [aria-selected]")?.removeAttribute("aria-selected");
  treeRow(selected).setAttribute("tabindex", 0);
  treeRow(selected).setAttribute("aria-selected", true);
}

function select(node) {
  const panel = find("#node");
  selected = Number(node);
  markSelected();
  eraseCharts(panel);
  panel.replaceChildren(detailsOf(selected).cloneNode(true));
  panel.scrollTop = 0;
  drawCharts();
}

// A run of arrow keys is one entry in the history, so that Back need not retrace each row.
function goToNode(node, byKey = false) {
  const address = `#node-${Number(node)}`;
  if (location.hash === address || (byKey && history.state?.byKey)) history.replaceState({ byKey }, "", address);
  else history.pushState({ byKey }, "", address);
  select(node);
  treeRow(node).focus();
}

function followAddress() {
  const linked = treeRow(location.hash.match(/^#node-(\d+)$/)?.[1]);
  const treeHadFocus = find("#tree :focus");
  // The address of a section, such as #final, leaves the selection alone.
  if (linked || !location.hash || selected === null) select(linked?.dataset.node ?? find("#tree").dataset.first);
  find("#tree").scrollTop = treeRow(selected).offsetTop - find("#tree").clientHeight / 2;
  if (linked) find(".explorer").scrollIntoView({ block: "nearest" });
  if (linked || (treeHadFocus && !location.hash)) treeRow(selected).focus({ preventScroll: !linked });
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
  if (moves[event.key]) goToNode(moves[event.key].dataset.node, true);
});

darkScheme.addEventListener("change", drawCharts);
if (find("#tree")) {
  addEventListener("hashchange", followAddress);
  followAddress();
}
drawCharts();
