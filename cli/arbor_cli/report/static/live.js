// Follows the campaign. The page is edited in place, so the reader keeps the focus, the selection and the scroll.
"use strict";

const sleep = (seconds) => new Promise((resolve) => setTimeout(resolve, 1000 * seconds));

function update(html) {
  const arrived = document.createElement("template");
  arrived.innerHTML = html;
  const main = find("main");
  const restoreFocus = saveFocus(main);
  const restoreScroll = saveScroll(main);
  morphChildren(main, arrived.content);
  if (find("#tree")) {
    markSelected();
    morphChildren(find("#node"), detailsOf(selected).cloneNode(true));
  }
  drawCharts();
  restoreFocus();
  restoreScroll();
}

// An element that has moved is a new one. If it has gone, the focus stays in its section, so that Tab goes on from there.
function saveFocus(main) {
  const focused = document.activeElement;
  const sectionId = focused.closest("main > *")?.id;
  return () => {
    if (focused.isConnected) return;
    const section = document.getElementById(sectionId) ?? main;
    const twin = [...section.querySelectorAll(focused.localName)].find((other) => identity(other) === identity(focused));
    if (!twin) section.tabIndex = -1;
    (twin ?? section).focus({ preventScroll: true });
  };
}

// What is above the reader may grow, so the place is measured from the first section in view.
function saveScroll(main) {
  const anchor = [...main.children].find((section) => section.getBoundingClientRect().bottom > innerHeight / 3);
  const offset = anchor?.getBoundingClientRect().top;
  const wasScrolled = scrollY !== 0;
  return () => wasScrolled && anchor?.isConnected && scrollBy(0, anchor.getBoundingClientRect().top - offset);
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
