// Brings the page up to date in place, so that what is open, typed or focused stays so.
"use strict";
const byId = (id) => document.getElementById(id);
let latest = 0; // so that an older answer never overwrites a newer one
let acting = false;

function patch(old, next) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== next.data) old.data = next.data;
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (name !== "open" && !next.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of next.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  // Moving a node would drop its focus, so the others move round the one that has it.
  const key = (node) => `${node.nodeName} ${node.getAttribute?.("id") ?? ""}`;
  const spare = [...old.childNodes];
  const wanted = [...next.childNodes].map((child) => {
    const at = spare.findIndex((node) => key(node) === key(child));
    if (at < 0) return child;
    patch(spare[at], child);
    return spare.splice(at, 1)[0];
  });
  for (const node of spare) node.remove();
  let after = null;
  for (const node of wanted.reverse()) {
    const placed = node.parentNode === old && node.nextSibling === after;
    if (!placed && node.contains(document.activeElement)) {
      while (node.nextSibling !== after) old.insertBefore(node.nextSibling, node);
    } else if (!placed) old.insertBefore(node, after);
    after = node;
  }
}

function show(text, whole) {
  const next = new DOMParser().parseFromString(text, "text/html");
  if (!next.getElementById("summary")) throw new Error("not this page");
  for (const id of ["top", "summary", ...(whole ? ["main"] : [])]) patch(byId(id), next.getElementById(id));
  document.title = next.title;
  document.body.className = "";
}

function unreached() {
  document.title = "Stopped · rfprint watch";
  document.body.className = "unreached";
  byId("state").className = "tag stopped";
  byId("state").textContent = "stopped";
  byId("summary").className = "summary stopped";
  byId("summary").textContent = "The watch cannot be reached, so what follows is out of date.";
}

// Without a user's name and password, which fetch refuses in an address.
const here = (path) => new URL(path, location.origin + location.pathname);

async function update() {
  const turn = ++latest;
  const still = "still" in byId("main").dataset;
  try {
    const answer = await fetch(here(still ? "./" : location.search), { signal: AbortSignal.timeout(10000) });
    const text = await answer.text();
    if (turn === latest) show(text, !still && !acting);
  } catch {
    if (turn === latest) unreached();
  }
  setTimeout(update, 1000 * byId("main").dataset.everyS);
}

document.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (acting) return;
  const form = event.target;
  const body = new URLSearchParams(new FormData(form));
  acting = true;
  form.setAttribute("aria-busy", "true");
  try {
    const answer = await fetch(here("act"), { method: "POST", body });
    const text = await answer.text();
    latest++;
    if (answer.redirected) history.replaceState(null, "", "./");
    show(text, true);
    if (!answer.redirected) scrollTo(0, 0);
    if (document.activeElement === document.body) byId("main").focus({ preventScroll: true });
  } catch {
    unreached();
  }
  form.removeAttribute("aria-busy");
  acting = false;
});

setTimeout(update, 1000);
