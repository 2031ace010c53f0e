// Follows the campaign. Only the sections that changed are replaced, and the reader's place is kept.
"use strict";

const pause = (seconds) => new Promise((wake) => setTimeout(wake, 1000 * seconds));

function remember() {
  const ids = (selector) => [...document.querySelectorAll(selector)].map((element) => element.id);
  const scrolls = ids("#tree, #node").map((id) => [id, one(`#${id}`).scrollTop]);
  const [opened, inTree, top] = [ids("details[open]"), one("#tree :focus"), scrollY];
  // What is above the reader may grow, so the place is measured from the first section in view.
  const anchor = [...one("main").children].find((section) => section.getBoundingClientRect().bottom > innerHeight / 3);
  const offset = anchor?.getBoundingClientRect().top;
  return () => {
    for (const id of opened) one(`#${id}`)?.setAttribute("open", "");
    for (const [id, scroll] of scrolls) one(`#${id}`).scrollTop = scroll;
    if (inTree) row(selected).focus({ preventScroll: true });
    const now = top && anchor && document.getElementById(anchor.id);
    if (now) scrollBy(0, now.getBoundingClientRect().top - offset);
  };
}

function update(html) {
  const [restore, main, arrived] = [remember(), one("main"), document.createElement("template")];
  arrived.innerHTML = html;
  const changed = [...arrived.content.children].filter((section) => sent.get(section.id) !== section.outerHTML);
  const wanted = [...arrived.content.children].map((s) => (changed.includes(s) ? s : document.getElementById(s.id)));
  for (const section of [...main.children].filter((old) => !wanted.includes(old))) {
    erase(section);
    sent.delete(section.id);
    section.remove();
  }
  wanted.forEach((section, index) => changed.includes(section) && main.insertBefore(section, main.children[index]));
  for (const section of changed) {
    sent.set(section.id, section.outerHTML);
    draw(section);
    if (section.id === "search") select(selected);
  }
  restore();
}

async function next(version) {
  // A browser has few connections to one server, so a hidden tab gives its own up.
  const hiding = new AbortController();
  document.onvisibilitychange = () => hiding.abort();
  const response = await fetch(`?after=${version}`, { signal: hiding.signal });
  if (!response.ok) throw new Error(response.statusText);
  if (response.status === 204) return version;
  update(await response.text());
  return response.headers.get("Arbor-Version");
}

async function follow(link) {
  for (let version = link.dataset.version; ; await pause(1)) {
    if (document.hidden) await new Promise((wake) => (document.onvisibilitychange = wake));
    try {
      version = await next(version);
    } catch (error) {
      if (error.name === "AbortError") continue;
      link.className = "notice";
      link.textContent = "No longer live: reload, or start arbor ui again and open its new address";
      return;
    }
  }
}

follow(one("#link"));
