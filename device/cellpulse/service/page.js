// Draws page.json. Text goes in through textContent only, so a cell's name stays text.
"use strict";

const byId = (id) => document.getElementById(id);
const known = Number.isFinite;

function element(tag, text) {
  return Object.assign(document.createElement(tag), { textContent: text });
}

function shape(tag, attributes, text = "") {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.textContent = text;
  return made;
}

function list(id, lines) {
  const shown = [...byId(id).children].map((item) => item.textContent);
  if (String(shown) !== String(lines)) byId(id).replaceChildren(...lines.map((l) => element("li", l)));
}

// A range with round ticks, at least `least` wide so that noise does not fill the chart.
function axis(values, least, from, to) {
  let low = Math.min(...values), high = Math.max(...values);
  const margin = Math.max((least - (high - low)) / 2, 0.04 * (high - low));
  low -= margin;
  high += margin;
  const power = 10 ** Math.floor(Math.log10((high - low) / 5));
  const step = [1, 2, 5, 10].map((k) => k * power).find((s) => (high - low) / s <= 6);
  const ticks = [];
  for (let k = Math.ceil(low / step); k * step <= high; k++) ticks.push(+(k * step).toPrecision(10));
  return { ticks, place: (value) => from + ((value - low) / (high - low)) * (to - from) };
}

// Each series is [class, points]. A point that is not a pair of numbers breaks the line.
function chart(id, series, leastX, leastY, empty) {
  const sound = (point) => known(point[0]) && known(point[1]);
  const points = series.flatMap(([, each]) => each).filter(sound);
  if (!points.length) return byId(id).replaceChildren(Object.assign(element("p", empty), { className: "empty" }));
  const width = byId(id).clientWidth, height = 170;
  const x = axis(points.map((p) => p[0]), leastX, 42, width - 8);
  const y = axis(points.map((p) => p[1]), leastY, height - 20, 6);
  const svg = shape("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": id });
  for (const tick of y.ticks) {
    svg.append(shape("path", { class: "grid", d: `M42 ${y.place(tick)}H${width}` }));
    svg.append(shape("text", { x: 37, y: y.place(tick) + 4, "text-anchor": "end" }, tick));
  }
  for (const tick of x.ticks) {
    svg.append(shape("text", { x: x.place(tick), y: height - 4, "text-anchor": "middle" }, tick));
  }
  for (const [kind, each] of series) {
    const steps = each.map((point, k) => {
      if (!sound(point)) return "";
      const at = `${x.place(point[0]).toFixed(1)} ${y.place(point[1]).toFixed(1)}`;
      return k && kind !== "dots" && sound(each[k - 1]) ? `L${at}` : `M${at}h0`;
    });
    svg.append(shape("path", { class: kind, d: steps.join("") }));
  }
  byId(id).replaceChildren(svg);
}

function tile(r, label, key, factor, digits, unit, needs, note) {
  const shown = (end) => (r[key + end] * factor).toFixed(digits);
  const box = element("div", label), has = known(r[key]);
  const range = has && [`${shown("_low")} to ${shown("_high")}`, note].filter(Boolean).join(", ");
  box.append(element("strong", has ? `${shown("")} ${unit}` : "unknown"), element("small", range || needs));
  return box;
}

function capacitySeries({ reading: r, cycles, end_ah }) {
  const series = [
    ["range", cycles.flatMap(([cycle, , low, high]) => [[cycle, low], [cycle, high], []])],
    ["dots", cycles],
  ];
  if (r.rul_cycles > 0 && known(r.capacity_ah) && known(end_ah)) {
    const now = [r.cycles, r.capacity_ah], end = (key) => [r.cycles + r[key], end_ah];
    series.push(["band", [now, end("rul_cycles_low"), end("rul_cycles_high")]]);
    series.push(["forecast", [now, end("rul_cycles")]]);
  }
  return series;
}

function circuitText(r) {
  const parts = [["R0", "r0_ohm", 1e3, " mΩ"], ["R1", "r1_ohm", 1e3, " mΩ"], ["Q1", "q1", 1, ""], ["α", "alpha", 1, ""], ["W", "w", 1, ""]];
  const shown = ([label, key, factor, unit]) =>
    `${label} ${r.circuit_undetermined.includes(key) ? "?" : +(r.circuit[key] * factor).toPrecision(3) + unit}`;
  return r.circuit ? parts.map(shown).join(" · ") + (r.circuit_undetermined.length ? " (?: not resolved)" : "") : "";
}

function draw(data) {
  const { reading: r, needs, trace, pulse } = data;
  document.title = `${r.cell_id} · cellpulse`;
  document.body.classList.toggle("stale", r.stale);
  byId("name").textContent = r.cell_id;
  const sample = [["voltage_v", 3, "V"], ["current_a", 3, "A"], ["temperature_c", 1, "°C"], ["cycles", 0, "discharges seen"]];
  byId("sample").textContent = sample
    .filter(([key]) => known(r[key]))
    .map(([key, digits, unit]) => `${+r[key].toFixed(digits)} ${r[key] === 1 ? unit.replace("ges", "ge") : unit}`)
    .join(" · ");
  list("alerts", data.alerts);
  list("notes", data.notes);
  byId("tiles").replaceChildren(
    tile(r, "Charge", "soc", 100, 0, "%", needs[0]),
    tile(r, "Capacity", "capacity_ah", 1, 3, "Ah", needs[1], r.capacity_source),
    tile(r, "Health", "soh", 100, 1, "%", needs[2]),
    tile(r, "Life left", "rul_cycles", 1, 0, "cycles", needs[3]),
    tile(r, "Resistance", "r10_ohm", 1e3, 1, "mΩ", "needs a 10 s current step"),
  );
  const column = (k) => trace.map((row) => [(row[0] - trace[trace.length - 1][0]) / 60, row[k]]);
  chart("voltage", [["line", column(1)]], 1, 0.02, "No samples yet.");
  chart("current", [["line", column(2)]], 1, 0.02, "No current is measured.");
  chart("capacity", capacitySeries(data), 4, 0.02 * (r.capacity_ah || 1), "No discharge has given a capacity yet.");
  const curve = (key) => (pulse ? pulse.time_s.map((time, k) => [time, pulse[key][k]]) : []);
  chart("pulse", [["dots", curve("measured_v")], ["fit", curve("fitted_v")]], 1, 0.005, "No current step from rest yet.");
  byId("circuit").textContent = circuitText(r);
}

async function refresh() {
  const giveUp = new AbortController();
  setTimeout(() => giveUp.abort(), 8000);
  try {
    draw(await (await fetch("page.json", { signal: giveUp.signal })).json());
  } catch {
    document.body.classList.add("stale");
    list("alerts", ["The daemon does not answer, so these values are old."]);
  }
  setTimeout(refresh, 2000);
}

refresh();
