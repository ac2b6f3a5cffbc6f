document.addEventListener("change", ({ target }) => {
  if (target.id !== "tick-all") return;
  for (const box of target.form.querySelectorAll("input[name=event]")) box.checked = target.checked;
});

async function refresh() {
  if (!document.hidden) {
    const address = location.origin + location.pathname + location.search;
    const text = await fetch(address, { signal: AbortSignal.timeout(10000) }).then((response) => response.text()).catch(() => "");
    const fresh = new DOMParser().parseFromString(text, "text/html").querySelector("main");
    if (fresh) document.querySelector("main").replaceWith(fresh);
    document.getElementById("stale").hidden = fresh !== null;
  }
  setTimeout(refresh, 2000);
}

if (document.querySelector("main[data-live]")) setTimeout(refresh, 2000);
