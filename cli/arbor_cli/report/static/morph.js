// Edits a part of the page until it matches a newer version, and keeps each element that is in both.
"use strict";

const READERS_ATTRIBUTES = ["open", "tabindex", "aria-selected"]; // the server does not know these

function identity(node) {
  if (node.nodeType !== Node.ELEMENT_NODE) return node.nodeName;
  const name = node.id || node.dataset.node || node.dataset.name || node.getAttribute("aria-label") || node.getAttribute("href");
  return `${node.nodeName} ${name ?? ""}`;
}

// `wanted` is used up. A node is never moved, since that would take its focus away.
function morphChildren(parent, wanted) {
  let next = parent.firstChild;
  for (const child of [...wanted.childNodes]) {
    const match = findMatch(next, child);
    if (!match) {
      parent.insertBefore(child, next);
      continue;
    }
    removeSiblings(next, match);
    morph(match, child);
    next = match.nextSibling;
  }
  removeSiblings(next, null);
}

// Only a node with a name is worth removing others to reach. One without could be any of them.
function findMatch(first, wanted) {
  const key = identity(wanted);
  const hasName = / ./.test(key);
  for (let node = first; node; node = hasName && node.nextSibling) {
    if (identity(node) === key) return node;
  }
  return null;
}

function removeSiblings(first, end) {
  for (let node = first; node !== end; ) {
    const following = node.nextSibling;
    if (node.nodeType === Node.ELEMENT_NODE) eraseCharts(node);
    node.remove();
    node = following;
  }
}

function morph(node, wanted) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.data !== wanted.data) node.data = wanted.data;
    return;
  }
  if (node.localName === "template") return node.content.replaceChildren(wanted.content);
  if (node.matches(".chart")) return morphChart(node, wanted);
  for (const name of new Set([...node.getAttributeNames(), ...wanted.getAttributeNames()])) {
    if (READERS_ATTRIBUTES.includes(name) || node.getAttribute(name) === wanted.getAttribute(name)) continue;
    if (wanted.hasAttribute(name)) node.setAttribute(name, wanted.getAttribute(name));
    else node.removeAttribute(name);
  }
  if (node.id !== "node") morphChildren(node, wanted); // the server sends that panel empty
}

// What is inside a chart is plotly's.
function morphChart(chart, wanted) {
  Object.assign(chart.dataset, wanted.dataset);
  chart.style.height = wanted.style.height;
}
