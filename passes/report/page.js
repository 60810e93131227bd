"use strict";
// Names come from the model, so they reach the page only as text nodes, never as markup.

const {report, graph, memory} = JSON.parse(document.getElementById("data").textContent);
const PALETTE = ["#3b82c4", "#e08a1e", "#3a9d5d", "#c9475a", "#8a63c7", "#1ba3a3", "#b5a01b", "#d568b0", "#8c6a4f"];
const GREY = "#9aa0a8";

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

function shape(tag, attributes) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

function show(id, ...children) {
  document.getElementById(id).append(...children);
}

function quantity(value, unit = "B") {
  if (value < 1000) return `${Math.round(value)} ${unit}`;
  const power = Math.min(6, Math.floor(Math.log10(value) / 3));
  const scaled = value / 1000 ** power;
  return `${scaled.toFixed(scaled < 10 ? 2 : 1)} ${"kMGTPE"[power - 1]}${unit}`;
}

function timeSpan(seconds) {
  const [scale, unit] = seconds >= 0.9995 ? [1, "s"] : seconds >= 0.9995e-3 ? [1e3, "ms"] : [1e6, "µs"];
  return `${Number((seconds * scale).toPrecision(3))} ${unit}`;
}

function sum(items, valueOf) {
  return items.reduce((total, item) => total + valueOf(item), 0);
}

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    if (!groups.has(keyOf(item))) groups.set(keyOf(item), []);
    groups.get(keyOf(item)).push(item);
  }
  return groups;
}

/** Gives each key a colour, in the order in which they are asked for. */
class Colours {
  assigned = new Map();

  of(key) {
    const count = this.assigned.size;
    if (!this.assigned.has(key)) this.assigned.set(key, PALETTE[count] ?? `hsl(${count * 137.5} 50% 50%)`);
    return this.assigned.get(key);
  }

  legend() {
    return [...this.assigned].map(([key, colour]) => legendEntry(colour, key));
  }
}

function legendEntry(colour, text) {
  const swatch = element("span", "swatch");
  swatch.style.background = colour;
  return element("span", "entry", swatch, text);
}

function showTotals() {
  const axes = Object.entries(report.mesh);
  const devices = axes.reduce((product, [, size]) => product * size, 1);
  const sizes = axes.map(([name, size]) => `${name}=${size}`).join(" × ");
  show("mesh", devices === 1 ? "one device" : `${sizes}, ${devices} devices`);
  const total = (value, label) => element("div", "", element("b", "", value), label);
  show("totals",
    total(quantity(report.bytes_sent_per_device), "sent per device and step"),
    total(String(sum(report.collectives, (each) => each.count)), report.stages ? "collectives per step, on all stages" : "collectives per step"),
    total(quantity(report.flops_per_device, "FLOP"), "of matrix products per device"),
    total(quantity(report.total_bytes_per_device), "of memory per device"));
}

function showEstimate() {
  if (!report.estimate) return;
  const {hardware, step_seconds: whole, parts, hidden_seconds: hidden} = report.estimate;
  document.getElementById("estimate").hidden = false;
  show("estimate-title", `: ${timeSpan(whole)} on ${hardware}`);
  for (const [index, [name, seconds]] of Object.entries(parts).entries()) {
    if (seconds <= 1e-4 * whole) continue;
    const part = element("div", "");
    part.style.width = `${100 * seconds / whole}%`;
    part.style.background = PALETTE[index];
    show("time", element("div", "", name), element("div", "bar", part), element("div", "number", timeSpan(seconds)));
  }
  if (hidden > 1e-4 * whole) show("time", element("p", "key dim", `Another ${timeSpan(hidden)} of communication runs beside these.`));
}

function showWaste() {
  const {idle_axes: idle = [], repeated_arithmetic: repeated = []} = report;
  document.getElementById("waste").hidden = !idle.length && !repeated.length;
  for (const {axis, size} of idle) show("waste", element("p", "", element("b", "", axis), ` is idle: its ${size} devices all do the same work.`));
  if (!repeated.length) return;
  const row = (tag, ...cells) => element("tr", "", ...cells.map((text, column) => element(tag, column < 2 ? "number" : "", text)));
  show("waste", element("table", "", row("th", "Of the products", "Times", "Over", "Module", "Source"),
    ...repeated.map((each) => row("td", `${(100 * each.share).toFixed(1)}%`, String(each.group_size), each.axes.join(", "), each.module, each.location.split("/").pop()))));
}

const bytesOf = (collectives) => sum(collectives, (each) => each.bytes_sent);

function showBars(id, keyOf, colours) {
  const groups = groupBy(report.collectives.filter((each) => each.kind !== "recv"), keyOf);
  const longest = Math.max(1, ...[...groups.values()].map(bytesOf));
  for (const [key, collectives] of groups) {
    const bar = element("div", "bar");
    for (const [kind, ofKind] of groupBy(collectives, (each) => each.kind)) {
      const part = element("div", "");
      part.style.width = `${100 * bytesOf(ofKind) / longest}%`;
      part.style.background = colours.of(kind);
      part.title = `${kind}: ${quantity(bytesOf(ofKind))}`;
      bar.append(part);
    }
    show(id, element("div", "", key), bar, element("div", "number", quantity(bytesOf(collectives))));
  }
  show(id, element("p", "key", ...(groups.size ? colours.legend() : ["Nothing is sent."])));
  if (report.stages) show(id, element("p", "key dim", "By one device of each stage, added up."));
}

function showSchedule() {
  if (!report.stages) return;
  document.getElementById("stages").hidden = false;
  const colours = new Colours();
  const duration = Math.max(1, ...report.stages.map((stage) => stage.schedule.at(-1)?.end ?? 0));
  report.stages.forEach((stage, position) => {
    const lane = element("div", "lane");
    for (const work of stage.schedule) {
      const box = element("div", "", String(work.microbatch ?? ""));
      box.style.left = `${100 * work.begin / duration}%`;
      box.style.width = `${100 * (work.end - work.begin) / duration}%`;
      box.style.background = colours.of(work.kind);
      box.title = `${work.kind} ${work.microbatch ?? "work"}: ${quantity(work.end - work.begin, "FLOP")}`;
      lane.append(box);
    }
    const name = element("div", "", `stage ${position}`);
    name.title = stage.layers.join("\n");
    const deferred = stage.deferred_microbatches ? `${stage.deferred_microbatches} deferred, ` : "";
    show("schedule", name, lane, element("div", "number", `${stage.live_microbatches} live, ${deferred}${quantity(stage.total_bytes_per_device)}`));
  });
  const idle = `${(100 * report.idle_share).toFixed(1)}% idle. Time is counted in the arithmetic of matrix products.`;
  show("schedule", element("p", "key", ...colours.legend(), element("span", "dim", idle)));
}

/** Maps `values` onto the range `from` to `to` by their logarithms, with about five round ticks. */
function logarithmicAxis(values, from, to) {
  const logs = values.filter((value) => value > 0).map(Math.log10);
  const least = logs.length ? Math.min(...logs) : 0, most = logs.length ? Math.max(...logs) : 0;
  const margin = 0.05 + 0.05 * (most - least), low = least - margin, high = most + margin;
  const ticks = [];
  if (high - low < 1) {
    const rough = (10 ** high - 10 ** low) / 6, power = 10 ** Math.floor(Math.log10(rough));
    const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
    for (let count = Math.ceil(10 ** low / step); count * step <= 10 ** high; ++count) ticks.push(count * step);
  } else {
    for (let power = Math.floor(low); power <= high; power += Math.ceil((high - low) / 7))
      for (const factor of high - low < 2.3 ? [1, 2, 5] : [1]) ticks.push(factor * 10 ** power);
  }
  const place = (value) => from + (to - from) * Math.max(0, (Math.log10(value) - low) / (high - low));
  return {place, ticks: ticks.filter((tick) => Math.log10(tick) >= low && Math.log10(tick) <= high)};
}

function plotSearch({points, best, memory_limit: limit}) {
  const WIDTH = 560, HEIGHT = 320, LEFT = 60, BOTTOM = HEIGHT - 36, RIGHT = WIDTH - 20, TOP = 20;
  const [BLUE, ORANGE, GREEN, RED] = PALETTE;
  const all = [...points, ...best];
  const x = logarithmicAxis([limit, ...all.map((each) => each.total_bytes_per_device)], LEFT, RIGHT);
  const y = logarithmicAxis(all.map((each) => each.step_seconds), BOTTOM, TOP);
  const chart = shape("svg", {viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": "Step time against memory"});
  const label = (text, across, down, anchor) => chart.appendChild(shape("text", {x: across, y: down, "text-anchor": anchor})).append(text);
  const line = (d, stroke = "#8883") => chart.append(shape("path", {d, stroke}));
  for (const tick of x.ticks) {
    line(`M${x.place(tick)} ${TOP}V${BOTTOM}`);
    label(quantity(tick), x.place(tick), BOTTOM + 15, "middle");
  }
  for (const tick of y.ticks) {
    line(`M${LEFT} ${y.place(tick)}H${RIGHT}`);
    label(timeSpan(tick), LEFT - 6, y.place(tick) + 4, "end");
  }
  label("step time", LEFT - 6, TOP - 9, "end");
  label("memory per device", (LEFT + RIGHT) / 2, HEIGHT - 4, "middle");
  const wall = x.place(limit);
  chart.append(shape("rect", {x: wall, y: TOP, width: RIGHT - wall, height: BOTTOM - TOP, fill: RED, opacity: 0.1}));
  line(`M${wall} ${TOP}V${BOTTOM}`, RED);
  label(`limit ${quantity(limit)}`, wall, TOP - 9, wall > (LEFT + RIGHT) / 2 ? "end" : "start");

  const mark = (plan, fill, r) => {
    const dot = shape("circle", {cx: x.place(plan.total_bytes_per_device), cy: y.place(plan.step_seconds), r, fill, stroke: "Canvas"});
    dot.appendChild(shape("title", {})).append(`${plan.summary}\n${timeSpan(plan.step_seconds)}, ${quantity(plan.total_bytes_per_device)}`);
    chart.append(dot);
  };
  for (const plan of points) mark(plan, plan.total_bytes_per_device > limit ? GREY : BLUE, 3.5);
  for (const plan of best.slice(1)) mark(plan, ORANGE, 4.5);
  for (const plan of best.slice(0, 1)) mark(plan, GREEN, 7);
  const legend = [[GREEN, "chosen"], [ORANGE, "runner-up"], [BLUE, "fits"], [GREY, "does not fit"]];
  show("plot", chart, element("p", "", ...legend.map((entry) => legendEntry(...entry))));
}

function showSearch() {
  const {search} = report;
  if (!search) return;
  document.getElementById("search").hidden = false;
  const ruledOut = Object.entries(search.ruled_out).map(([reason, count]) => `${count} ${reason}`).join(", ");
  show("search-summary", `Plans weighed for ${search.hardware}: ${search.considered}.`, ruledOut && ` Of those, ${ruledOut}.`);
  plotSearch(search);
  show("found", search.plan);
  const row = (tag, ...cells) => element("tr", "", ...cells.map((text, column) => element(tag, column < 2 ? "number" : "", text)));
  show("runners-up", element("table", "", row("th", "Step", "Memory", "Figures", "Verdict", "Plan"),
    ...search.best.map((plan) => row("td", timeSpan(plan.step_seconds), quantity(plan.total_bytes_per_device),
      plan.compiled ? "compiled" : "forecast", plan.verdict || "chosen", plan.summary))));
}

function showMemory() {
  const colours = new Colours();
  const fullest = report.stages?.findIndex((stage) => stage.total_bytes_per_device === report.total_bytes_per_device);
  if (report.stages) show("memory-title", `, on stage ${fullest}`);
  const held = report.tensors.filter((each) => each.stages?.includes(fullest) ?? true);
  const arena = (report.stages?.[fullest] ?? report).temporary_bytes_per_device;
  const peak = Math.max(1, report.total_bytes_per_device);
  const steps = Math.max(1, memory.length);
  const chart = shape("svg", {viewBox: `0 0 ${steps} 1`, preserveAspectRatio: "none"});
  const legend = element("p", "");
  let floor = 0;
  for (const [role, tensors] of groupBy(held, (each) => each.role)) {
    const bytes = sum(tensors, (each) => each.bytes_per_device);
    floor += bytes;
    chart.append(shape("rect", {y: 1 - floor / peak, width: steps, height: bytes / peak, fill: colours.of(role), opacity: 0.7}));
    legend.append(legendEntry(colours.of(role), `${role} ${quantity(bytes)}`));
  }
  const outline = memory.map((point) => `V${1 - (floor + point.bytes) / peak}h1`).join("");
  chart.append(shape("path", {d: `M0 ${1 - floor / peak}${outline}V${1 - floor / peak}z`, fill: GREY}));
  legend.append(legendEntry(GREY, `temporaries, in an arena of ${quantity(arena)}`));

  const caption = element("p", "dim");
  const describe = (prefix, point) => {
    if (point) caption.textContent = `${prefix}${quantity(point.bytes)} of temporaries alive at ${point.source}`;
  };
  const describePeak = () => describe("Peak: ", memory.reduce((a, b) => (b.bytes > a.bytes ? b : a), memory[0]));
  chart.onmousemove = (event) => describe("", memory[Math.floor(steps * event.offsetX / chart.clientWidth)]);
  chart.onmouseleave = describePeak;
  describePeak();
  show("memory", chart, legend, caption);
}

function showCollectives() {
  if (!report.collectives.length) return show("collectives", "There are none.");
  const fold = (text) => text.replace(/(?<=^|\.)\d+(?=\.|$)/g, "*");
  const keyOf = (each) => JSON.stringify([each.kind, each.axes, each.location, fold(each.module), fold(each.cause), each.from, each.to]);
  const groups = [...groupBy(report.collectives, keyOf).values()].sort((a, b) => bytesOf(b) - bytesOf(a));
  const headings = ["Sent", "Count", "Collective", "Source", "Cause"];
  const table = element("table", "", element("tr", "", ...headings.map((text, column) => element("th", column < 2 ? "number" : "", text))));
  for (const group of groups) {
    const [first] = group;
    const common = (field) => (group.every((each) => each[field] === first[field]) ? first[field] : fold(first[field]));
    const line = element("div", "dim", first.location.split("/").pop());
    line.title = first.location;
    table.append(element("tr", "",
      element("td", "number", quantity(bytesOf(group))),
      element("td", "number", String(sum(group, (each) => each.count))),
      element("td", "", first.kind, element("div", "dim", `over ${first.axes.join(", ")}`)),
      element("td", "", element("div", "", common("module")), line),
      element("td", "", element("div", "", common("cause")), element("div", "code dim", first.from && `${first.from} → ${first.to}`))));
  }
  show("collectives", table);
}

/** Values are rows, and each use is an arc in the margin, wider the further it reaches. */
function showGraph() {
  const ROW = 22, MARGIN = 130;
  const colours = new Colours();
  colours.assigned.set("replicated", GREY);
  const rows = element("div", "rows");
  const margin = shape("svg", {width: MARGIN});
  const drawn = [];

  graph.forEach((node, index) => {
    if (node.block !== (graph[index - 1]?.block ?? "")) rows.append(element("div", "row heading", node.block || "outside the layers"));
    const colour = colours.of(node.layout);
    const row = element("div", `row ${node.kind}`, element("span", "", node.name), element("span", "code", node.type), element("span", "dim", node.source));
    row.title = `${node.name}\n${node.type}\n${node.source}`;
    row.style.background = `color-mix(in srgb, ${colour} 20%, transparent)`;
    const self = {row, colour, y: ROW * (rows.childElementCount + 0.5), related: [row]};
    rows.append(row);
    drawn.push(self);
    row.onmouseenter = () => self.related.forEach((each) => each.classList.add("lit"));
    row.onmouseleave = () => self.related.forEach((each) => each.classList.remove("lit"));
  });

  const x = MARGIN - 7;
  graph.forEach((node, index) => {
    const to = drawn[index];
    for (const from of node.inputs.map((input) => drawn[input])) {
      const bend = x - Math.min(1.3 * x, 16 * Math.log2(1 + Math.abs(to.y - from.y) / ROW));
      const arc = shape("path", {d: `M${x} ${from.y}C${bend} ${from.y} ${bend} ${to.y} ${x} ${to.y}`, stroke: from.colour});
      margin.append(arc);
      from.related.push(arc, to.row);
      to.related.push(arc, from.row);
    }
  });
  for (const {y, colour} of drawn) margin.append(shape("circle", {cx: x, cy: y, r: 4, fill: colour}));
  margin.setAttribute("height", ROW * rows.childElementCount);
  show("legend", ...colours.legend());
  show("graph", margin, rows);
}

const kindColours = new Colours();
showTotals();
showEstimate();
showWaste();
showSearch();
showBars("by-axis", (each) => each.axes.join(" × "), kindColours);
showBars("by-layer", (each) => each.layer || "outside the layers", kindColours);
showSchedule();
showMemory();
showCollectives();
showGraph();
