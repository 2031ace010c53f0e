// Follows the campaign. Only the sections that changed are replaced, and the reader's place is kept.
"use strict";

const sleep = (seconds) => new Promise((resolve) => setTimeout(resolve, 1000 * seconds));

// Returns a function that restores the open details, the focus and the scroll positions.
function saveViewState() {
  const ids = (selector) => [...document.querySelectorAll(selector)].map((element) => element.id);
  const scrolls = ids("#tree, #node").map((id) => [id, find(`#${id}`).scrollTop]);
  const opened = ids("details[open]");
  const treeHadFocus = find("#tree :focus");
  const wasScrolled = scrollY !== 0;
  // What is above the reader may grow, so the place is measured from the first section in view.
  const anchor = [...find("main").children].find((section) => section.getBoundingClientRect().bottom > innerHeight / 3);
  const offset = anchor?.getBoundingClientRect().top;
  return () => {
    for (const id of opened) find(`#${id}`)?.setAttribute("open", "");
    for (const [id, scroll] of scrolls) find(`#${id}`).scrollTop = scroll;
    if (treeHadFocus) treeRow(selected).focus({ preventScroll: true });
    const newAnchor = anchor && document.getElementById(anchor.id);
    if (wasScrolled && newAnchor) scrollBy(0, newAnchor.getBoundingClientRect().top - offset);
  };
}

function update(html) {
  const restore = saveViewState();
  const main = find("main");
  const arrived = document.createElement("template");
  arrived.innerHTML = html;
  const changed = [...arrived.content.children].filter((section) => sectionHtml.get(section.id) !== section.outerHTML);
  const wanted = [...arrived.content.children].map((section) =>
    changed.includes(section) ? section : document.getElementById(section.id),
  );
  for (const section of [...main.children].filter((old) => !wanted.includes(old))) {
    eraseCharts(section);
    sectionHtml.delete(section.id);
    section.remove();
  }
  for (const [index, section] of wanted.entries()) {
    if (changed.includes(section)) main.insertBefore(section, main.children[index]);
  }
  for (const section of changed) {
    sectionHtml.set(section.id, section.outerHTML);
    drawCharts(section);
    if (section.id === "search") select(selected);
  }
  restore();
}

async function awaitNextVersion(version) {
  // A browser has few connections to one server, so a hidden tab closes its connection.
  const hiding = new AbortController();
  document.onvisibilitychange = () => hiding.abort();
  const response = await fetch(`?after=${version}`, { signal: hiding.signal });
  if (!response.ok) throw new Error(response.statusText);
  if (response.status === 204) return version;
  update(await response.text());
  return response.headers.get("Arbor-Version");
}

async function follow(link) {
  for (let version = link.dataset.version; ; await sleep(1)) {
    if (document.hidden) await new Promise((resolve) => (document.onvisibilitychange = resolve));
    try {
      version = await awaitNextVersion(version);
    } catch (error) {
      if (error.name === "AbortError") continue;
      link.className = "notice";
      link.textContent = "No longer live: reload, or start arbor ui again and open its new address";
      return;
    }
  }
}

follow(find("#link"));
