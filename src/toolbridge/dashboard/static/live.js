// Keeps a page's live region up to date. Everything else works without scripts.

const region = document.querySelector("[data-live]");
const button = document.querySelector("#live");
let paused = false;

function tell(state) {
  button.textContent = button.dataset.state = state;
}

// What someone is reading or has reached by keyboard must not move.
function isInUse(part) {
  const selection = getSelection();
  return part.querySelector(":focus-visible") || (!selection.isCollapsed && part.contains(selection.anchorNode));
}

function update(old, fresh) {
  if (old.querySelector("details[open]")) fresh.querySelector("details")?.setAttribute("open", "");
  if (old.isEqualNode(fresh) || isInUse(old)) return;
  const scrolled = old.querySelector(".scroll")?.scrollLeft;
  old.replaceWith(fresh);
  fresh.querySelector(".scroll")?.scrollTo(scrolled ?? 0, 0);
}

async function refresh() {
  const response = await fetch(location.href);
  if (paused) return;
  if (!response.ok) return tell(response.status === 401 ? "Signed out" : "Offline");
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const parts = [...page.querySelector("[data-live]").children];
  if (parts.length !== region.children.length) region.replaceChildren(...parts);
  else [...region.children].forEach((old, at) => update(old, parts[at]));
  tell("Live");
}

async function poll() {
  if (!paused && !document.hidden) await refresh().catch(() => tell("Offline"));
  setTimeout(poll, 2000);
}

if (region) {
  button.hidden = false;
  button.addEventListener("click", () => tell((paused = !paused) ? "Paused" : "Live"));
  tell("Live");
  setTimeout(poll, 2000);
}
