// Shows the values of the round under the pointer or the finger, in a chart that `over_rounds` drew.
const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
const tip = make("div", { id: "tip", hidden: true });
const cursor = make("div", { id: "cursor", hidden: true });
document.body.append(cursor, tip);

function format(value, percent) {
  const isSmall = value !== 0 && Math.abs(value) < 0.001;
  const decimals = percent ? 1 : Math.abs(value) < 1000 ? 3 : 0;
  const digits = isSmall ? { maximumSignificantDigits: 3 } : { minimumFractionDigits: decimals, maximumFractionDigits: decimals };
  return value.toLocaleString("en", { style: percent ? "percent" : "decimal", ...digits }).replace("-", "−");
}

function showValues({ target, clientX }) {
  const area = target.closest?.(".over-rounds .area");
  tip.hidden = cursor.hidden = !area;
  if (!area) return;
  const { rounds, across, lines, percent } = JSON.parse(area.parentElement.dataset.hover);
  const box = area.getBoundingClientRect();
  const places = across.map((share) => box.left + (box.width * share) / 100);
  const distances = places.map((x) => Math.abs(x - clientX));
  const nearest = distances.indexOf(Math.min(...distances));
  tip.replaceChildren(make("strong", { textContent: `Round ${rounds[nearest].toLocaleString("en")}` }));
  for (const [name, style, values] of lines) {
    if (values[nearest] === null) continue;
    const row = tip.appendChild(make("p", { className: style }));
    row.append(make("bdi", { textContent: name }), make("b", { textContent: format(values[nearest], percent) }));
  }
  const [x, top] = [places[nearest], `${scrollY + box.top}px`];
  const left = x + tip.offsetWidth + 20 < innerWidth ? x + 12 : Math.max(4, x - 12 - tip.offsetWidth);
  Object.assign(tip.style, { top, left: `${scrollX + left}px` });
  Object.assign(cursor.style, { top, left: `${scrollX + x}px`, height: `${box.height}px` });
}

for (const event of ["pointermove", "pointerdown"]) document.addEventListener(event, showValues);
