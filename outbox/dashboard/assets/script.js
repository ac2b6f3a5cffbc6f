const refreshInterval = 2000, slowAnswer = 2500, longestAnswer = 10000;
const main = document.querySelector("main"), stale = document.getElementById("stale");

// An error page can be the answer to a form. With this, a reload gets a page and posts nothing.
if (document.getElementById("problem")) history.replaceState(null, "", location.origin + location.pathname + document.body.dataset.address);

// The browser can keep the page for Back.
addEventListener("pagehide", () => document.getElementById("notice")?.remove());

document.addEventListener("change", ({ target }) => {
  if (target.id !== "tick-all") return;
  for (const box of target.form.querySelectorAll("input[name=event]")) box.checked = target.checked;
});

const keyOf = (node) => `${node.nodeName} ${node.id ?? ""} ${node.dataset?.key ?? ""}`;

function isSelected(node) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.containsNode(node, true);
}

// patch makes a node like a fresh one. It keeps the nodes that it can, and with them focus, selection and scrolling.
function patch(node, fresh) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.data !== fresh.data && !isSelected(node)) node.data = fresh.data;
    return;
  }
  for (const name of node.getAttributeNames()) if (!fresh.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (node.getAttribute(name) !== value) node.setAttribute(name, value);

  const unused = [...node.childNodes];
  const children = [...fresh.childNodes].map((child) => {
    const index = unused.findIndex((old) => keyOf(old) === keyOf(child));
    if (index < 0) return child;
    const [old] = unused.splice(index, 1);
    patch(old, child);
    return old;
  });
  for (const old of unused) old.remove();

  // A node that moves loses focus, selection and scrolling. So elements move only when their order changes,
  // and then around the one in use.
  const inUse = (child) => child.contains(document.activeElement) || isSelected(child);
  let next = node.firstChild;
  for (const child of children) {
    const stays = child.parentNode === node && child.nodeType === Node.ELEMENT_NODE &&
      (inUse(child) || next.nextElementSibling === child && next.nodeType !== Node.ELEMENT_NODE);
    if (stays) {
      const skipped = [];
      for (; next !== child; next = next.nextSibling) skipped.push(next);
      child.after(...skipped);
    }
    if (child === next) next = next.nextSibling;
    else node.insertBefore(child, next);
  }
}

// update keeps the focused element where it is on the screen, when what is above it grows or shrinks.
function update(fresh) {
  const focused = document.activeElement, { top } = focused.getBoundingClientRect();
  patch(main, fresh);
  if (focused !== main && main.contains(focused) && scrollY > 0 && top >= 0 && top < innerHeight) {
    scrollBy(0, focused.getBoundingClientRect().top - top);
  }
}

function warn(text) {
  stale.hidden = false;
  if (stale.textContent !== text) stale.textContent = text;
}

async function refresh() {
  const address = location.origin + location.pathname + location.search;
  const slow = setTimeout(() => "live" in main.dataset && warn("Not up to date. The database or the server does not answer."), slowAnswer);
  try {
    const response = await fetch(address, { headers: { "Gormbox-Refresh": "1" }, signal: AbortSignal.timeout(longestAnswer) });
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
    if ("outage" in main.dataset) {
      if (response.headers.has("Content-Disposition")) location.replace(address.replace("view=payload", "view=event"));
      else if (response.status < 500) location.reload();
    } else if (response.ok && fresh.querySelector("main[data-live]")) {
      update(fresh.querySelector("main"));
      stale.hidden = true;
    } else {
      warn("Not up to date. " + (fresh.getElementById("problem")?.textContent ?? "The server does not give this page."));
    }
  } catch {
    warn("Not up to date. The server does not answer.");
  } finally {
    clearTimeout(slow);
  }
}

async function keepFresh() {
  if (!document.hidden) await refresh();
  setTimeout(keepFresh, refreshInterval);
}

if ("live" in main.dataset || "outage" in main.dataset) setTimeout(keepFresh, refreshInterval);
