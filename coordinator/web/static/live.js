// Fetches the page again and patches only what differs, so that scroll, focus and selection stay put.
const PERIOD_MS = 1000;

function patch(shown, fresh) {
  if (shown.isEqualNode(fresh)) return;
  if (shown.nodeName !== fresh.nodeName) return shown.replaceWith(fresh);
  if (shown.nodeType !== Node.ELEMENT_NODE) return void (shown.nodeValue = fresh.nodeValue);
  if (fresh.firstElementChild?.dataset.key) return patchHistory(shown, fresh);
  for (const name of shown.getAttributeNames()) if (!fresh.hasAttribute(name)) shown.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  const [old, next] = [[...shown.childNodes], [...fresh.childNodes]];
  next.forEach((child, place) => (old[place] ? patch(old[place], child) : shown.append(child)));
  old.slice(next.length).forEach((child) => child.remove());
}

// A past round's row never changes. Keeping its element lets the browser hold it still as new ones arrive above.
function patchHistory(shown, fresh) {
  const old = new Map([...shown.children].map((row) => [row.dataset.key, row]));
  let next = shown.firstElementChild;
  for (const row of [...fresh.children]) {
    const kept = old.get(row.dataset.key);
    old.delete(row.dataset.key);
    if (kept) next = kept.nextElementSibling;
    else shown.insertBefore(row, next);
  }
  old.forEach((row) => row.remove());
}

async function refresh() {
  if (!document.hidden) {
    try {
      const response = await fetch(location.href, { signal: AbortSignal.timeout(10 * PERIOD_MS) });
      const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
      const focused = document.activeElement.getAttribute("href");
      for (const part of ["header", "main"]) patch(document.querySelector(part), fresh.querySelector(part));
      // Rows may have changed places: the focus follows its link.
      if (focused && document.activeElement.getAttribute("href") !== focused) {
        [...document.links].find((link) => link.getAttribute("href") === focused)?.focus({ preventScroll: true });
      }
    } catch {
      Object.assign(document.getElementById("health"), { className: "badge error", textContent: "not reachable" });
    }
  }
  setTimeout(refresh, PERIOD_MS);
}

setTimeout(refresh, PERIOD_MS);
