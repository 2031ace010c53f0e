// Draws the charts, and shows the selected node. Markup comes only from the templates, which escape the log's text.
"use strict";

const one = (selector) => document.querySelector(selector);
const row = (node) => one(`#tree [data-node="${Number(node)}"]`);
const about = (node) => one(`#about-${Number(node)}`).content;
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
  chart.on("plotly_click", ({ points: [point] }) => point.customdata && visit(point.customdata));
}

function draw(section) {
  for (const chart of section.querySelectorAll("[data-figure]")) plot(chart, JSON.parse(chart.dataset.figure));
}

function erase(section) {
  for (const chart of section.querySelectorAll(".js-plotly-plot")) Plotly.purge(chart);
}

function requests(node, name, marker) {
  const chart = about(node).querySelector("[data-requests]");
  return chart ? [{ ...JSON.parse(chart.dataset.requests), name, marker, mode: "markers", opacity: 0.7 }] : [];
}

function plotRequests(chart, node) {
  const axis = (text) => ({ title: { text }, rangemode: "tozero" });
  const original = requests(0, "original", { color: "#98a2b3", symbol: "square" });
  const own = node ? requests(node, `#${node}`, { color: "#1b64c8" }) : [];
  plot(chart, { data: [...original, ...own], layout: { xaxis: axis("TTFT, ms"), yaxis: axis("TPOT, ms") } });
}

function select(node) {
  const panel = one("#node");
  row(selected)?.setAttribute("tabindex", -1);
  row(selected)?.removeAttribute("aria-selected");
  selected = Number(node);
  row(selected).setAttribute("tabindex", 0);
  row(selected).setAttribute("aria-selected", true);
  erase(panel);
  panel.replaceChildren(about(selected).cloneNode(true));
  panel.scrollTop = 0;
  for (const chart of panel.querySelectorAll("[data-requests]")) plotRequests(chart, selected);
}

function visit(node) {
  select(node);
  row(node).focus();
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
  if (target.dataset.node) visit(target.dataset.node);
  else copy(target);
});

document.addEventListener("keydown", (event) => {
  const here = event.target.closest("#tree [data-node]");
  if (!here || event.altKey || event.ctrlKey || event.metaKey) return;
  const moves = {
    ArrowDown: here.nextElementSibling,
    ArrowUp: here.previousElementSibling,
    ArrowLeft: row(here.dataset.parent),
    ArrowRight: one(`#tree [data-parent="${here.dataset.node}"]`),
    Home: here.parentNode.firstElementChild,
    End: here.parentNode.lastElementChild,
  };
  if (event.key in moves) event.preventDefault();
  if (moves[event.key]) visit(moves[event.key].dataset.node);
});

// Each section as it was sent, before anything was drawn in it.
const sent = new Map([...one("main").children].map((section) => [section.id, section.outerHTML]));
draw(document);
if (one("#tree")) {
  const linked = location.hash.match(/^#node-(\d+)$/)?.[1];
  select(row(linked) ? linked : one("#tree").dataset.first);
  one("#tree").scrollTop = row(selected).offsetTop - one("#tree").clientHeight / 2;
}
