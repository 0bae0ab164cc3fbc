// Fetches the page again and patches only what differs, so that scroll, focus and selection stay put.
const PERIOD_MS = 1000;
let figuresFrom = Date.now(); // when the figures last described the present

function patch(shown, fresh) {
  if (shown.isEqualNode(fresh)) return;
  if (shown.nodeName !== fresh.nodeName) return shown.replaceWith(fresh);
  if (shown.nodeType !== Node.ELEMENT_NODE) return void (shown.nodeValue = fresh.nodeValue);
  if (shown.nodeName === "DETAILS") fresh.open = shown.open;
  for (const name of shown.getAttributeNames()) if (!fresh.hasAttribute(name)) shown.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  if (fresh.firstElementChild?.dataset.key) return patchByKey(shown, fresh);
  const [old, next] = [[...shown.childNodes], [...fresh.childNodes]];
  next.forEach((child, place) => (old[place] ? patch(old[place], child) : shown.append(child)));
  old.slice(next.length).forEach((child) => child.remove());
}

// A node or a round keeps its element, so that the focus stays with it, and the browser can hold it still.
function patchByKey(shown, fresh) {
  const keys = new Set([...fresh.children].map((row) => row.dataset.key));
  for (const row of [...shown.children]) if (!keys.has(row.dataset.key)) row.remove();
  const old = new Map([...shown.children].map((row) => [row.dataset.key, row]));
  let next = shown.firstElementChild;
  for (const row of [...fresh.children]) {
    const kept = old.get(row.dataset.key);
    if (kept) patch(kept, row);
    if (kept && kept === next) next = kept.nextElementSibling;
    else shown.insertBefore(kept ?? row, next);
  }
}

async function fetchPage() {
  const url = new URL(location.href);
  const explained = document.querySelector("[data-explains]")?.dataset.explains;
  if (explained) url.searchParams.set("explain", explained); // it must not change while it is being read
  const response = await fetch(url, { signal: AbortSignal.timeout(10 * PERIOD_MS) });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!page.getElementById("outage")) throw new Error("this is a proxy's own page");
  return page;
}

// As `span` in formats.py gives it.
function describeAge() {
  const seconds = (Date.now() - figuresFrom) / 1000;
  const [unit, size] = [["day", 86400], ["hour", 3600], ["minute", 60]].find(([, size]) => seconds >= 2 * size) ?? ["second", 1];
  const count = Math.round(seconds / size);
  return `The figures are ${count.toLocaleString("en")} ${unit}${count === 1 ? "" : "s"} old.`;
}

// One outage may have several causes in a row, and outlast the coordinator. Only this page sees all of it.
function carryAge(page) {
  const { hidden, dataset } = page.getElementById("outage");
  figuresFrom = hidden ? Date.now() : Math.min(figuresFrom, Date.now() - 1000 * (dataset.age ?? 0));
  if (dataset.age) page.getElementById("age").textContent = describeAge();
}

function showUnreachable() {
  const textContent = `The coordinator cannot be reached. ${describeAge()}`;
  Object.assign(document.getElementById("outage"), { hidden: false, className: "", textContent });
  Object.assign(document.getElementById("health"), { className: "badge error", textContent: "down" });
  document.querySelector("main").className = "down";
}

async function refresh() {
  if (!document.hidden) {
    try {
      const fresh = await fetchPage();
      carryAge(fresh);
      const [focused, link] = [document.activeElement, document.activeElement.getAttribute("href")];
      for (const part of ["title", "header", "#outage", "main"]) patch(document.querySelector(part), fresh.querySelector(part));
      // Moving an element takes the focus from it. And where a link now leads elsewhere, the focus follows the old one.
      if (link && (document.activeElement !== focused || focused.getAttribute("href") !== link)) {
        const same = [focused, ...document.links].find((one) => one.isConnected && one.getAttribute("href") === link);
        same?.focus({ preventScroll: true });
      }
    } catch {
      showUnreachable();
    }
  }
  setTimeout(refresh, PERIOD_MS);
}

carryAge(document);
setTimeout(refresh, PERIOD_MS);
