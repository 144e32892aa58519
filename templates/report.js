"use strict";
// Draws the timeline and the grid of tests by nights. Data reaches the page only as text nodes and attributes.

const PAGE_ROWS = 50;
const MOST_LANES = 16;
const NIGHTS_ON_A_PHONE = 4;
// In the order in which they deserve attention. The sign is for readers who cannot tell the colours apart.
const OUTCOMES = {
  f: { name: "failed", sign: "×" },
  y: { name: "flaky", sign: "~" },
  n: { name: "not run", sign: "" },
  k: { name: "known to fail", sign: "k" },
  p: { name: "passed", sign: "" },
  s: { name: "skipped", sign: "–" },
};

const data = JSON.parse(document.getElementById("data").textContent);
const phases = data.phases.map(([name, start, seconds, verdict]) => ({ name, start, seconds, verdict, tests: [] }));
const nights = data.nights.map(([date, verdict, url, marks]) => ({ date, verdict, url, marks }));
const tests = data.tests.map(([id, phase, mark, seconds, start, note], index) => {
  const test = { id, phase: phases[phase], mark, seconds, start, note, index };
  test.phase.tests.push(test);
  return test;
});

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter((child) => child != null));
  return node;
}

const number = (count) => count.toLocaleString("en");

function duration(seconds) {
  if (seconds > 0 && seconds < 0.1) return `${Math.max(Math.round(seconds * 1000), 1)} ms`;
  if (seconds < 10) return `${+seconds.toFixed(1)} s`;
  if (seconds < 120) return `${Math.round(seconds)} s`;
  const pair = (count, large, small) =>
    `${Math.floor(count / 60)} ${large}` + (count % 60 ? ` ${count % 60} ${small}` : "");
  return seconds < 3600 ? pair(Math.round(seconds), "min", "s") : pair(Math.round(seconds / 60), "h", "min");
}

// Tests that overlap go into lanes of their own. Neighbours too thin to see are drawn as one block.
function layOut(timed, thinnest) {
  const lanes = [];
  for (const test of timed.sort((a, b) => a.start - b.start)) {
    let lane = lanes.find((blocks) => blocks.at(-1).end <= test.start + 0.005);
    if (!lane && lanes.length < MOST_LANES) lanes.push((lane = []));
    lane ??= lanes.reduce((a, b) => (a.at(-1).end <= b.at(-1).end ? a : b));
    const last = lane.at(-1);
    const end = test.start + test.seconds;
    const thin = test.seconds < thinnest;
    const calm = "ps".includes(test.mark);
    const alike = last && (last.test.mark === test.mark || (calm && "ps".includes(last.test.mark)));
    if (thin && alike && last.thin && test.start - last.end < thinnest) {
      Object.assign(last, { end: Math.max(end, last.end), count: last.count + 1 });
      if (test.mark === "p") last.test = test;
    } else {
      lane.push({ test, start: test.start, end, thin, count: 1 });
    }
  }
  return lanes;
}

function drawTimeline(target, showTest) {
  const timed = (phase) => phase.tests.filter((test) => test.start != null && test.mark !== "n");
  const ends = phases.map((phase) =>
    timed(phase).reduce((end, test) => Math.max(end, test.start + test.seconds), phase.start + phase.seconds));
  const total = Math.max(...ends, 0.1);
  const place = (node, start, end) => {
    Object.assign(node.style, { left: `${(100 * start) / total}%`, width: `${(100 * (end - start)) / total}%` });
    return node;
  };
  const track = (label, content) => target.append(element("div", { className: "track" }, element("span", {}, label), content));

  for (const phase of phases) {
    const lanes = layOut(timed(phase), total / 300);
    const height = Math.max(5, Math.min(20, Math.floor(48 / lanes.length)));
    const box = element("div", { className: "lanes" });
    box.style.height = `${Math.max(lanes.length, 1) * (height + 1) + 2}px`;
    const title = `${phase.name}: ${phase.verdict}, ${duration(phase.seconds)}`;
    box.append(place(element("div", { className: `span is-${phase.verdict}`, title }), phase.start, phase.start + phase.seconds));
    lanes.forEach((blocks, lane) => blocks.forEach(({ test, start, end, count }) => {
      const block = element("i", count > 1
        ? { className: `${test.mark} many`, title: `${number(count)} short tests, ${duration(end - start)}` }
        : { className: test.mark, title: `${test.id}\n${OUTCOMES[test.mark].name}, ${duration(test.seconds)}`, onclick: () => showTest(test) });
      Object.assign(block.style, { top: `${lane * (height + 1)}px`, height: `${height}px` });
      box.append(place(block, start, end));
    }));
    track(phase.name, box);
  }

  const steps = [0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200];
  const step = steps.find((size) => total / size <= 8) ?? total / 8;
  const axis = element("div", { className: "lanes axis" });
  for (let at = 0; at < total * 0.93; at += step) axis.append(place(element("span", {}, duration(at)), at, at));
  track("", axis);
  const drawn = Object.keys(OUTCOMES).filter((mark) => target.querySelector(`i.${mark}`));
  track("", element("div", { className: "legend" },
    ...drawn.map((mark) => element("span", {}, element("i", { className: mark }), OUTCOMES[mark].name)),
    element("span", {}, element("i", { className: "between" }), "start-up and reruns")));
}

function markCell(mark, when) {
  if (!OUTCOMES[mark]) return null;
  const { name, sign } = OUTCOMES[mark];
  const label = when ? `${when}: ${name}` : name;
  return element("i", { className: `mark ${mark}`, title: label, role: "img", ariaLabel: label }, sign);
}

const nightClass = (index) => (index < nights.length - NIGHTS_ON_A_PHONE ? "night old" : "night");

function gridHead() {
  const label = (text, verdict, url) =>
    element(url ? "a" : "span", { className: `is-${verdict}`, title: `${text}: ${verdict}`, ...(url && { href: url }) }, text);
  return element("tr", {},
    element("th", {}, "Test"),
    element("th", { className: "number" }, "Time"),
    ...nights.map((night, i) => element("th", { className: nightClass(i) }, label(night.date, night.verdict, night.url))),
    element("th", { className: "night tonight" }, nights.length ? label("tonight", data.class) : null));
}

function gridRow(test) {
  const facts = [phases.length > 1 && test.phase.name, test.note].filter(Boolean).join(" · ");
  return element("tr", {},
    element("td", {}, element("code", {}, test.id), " ", facts ? element("span", { className: "facts" }, facts) : null),
    element("td", { className: "number" }, test.mark === "n" ? "" : duration(test.seconds)),
    ...nights.map((night, i) => element("td", { className: nightClass(i) }, markCell(night.marks[test.index], night.date))),
    element("td", { className: "night tonight" }, markCell(test.mark, "tonight")));
}

// Tonight's failures and flakes, then tests that had trouble on earlier nights, then the rest.
function attention(test) {
  const troubled = nights.filter((night) => "fy".includes(night.marks[test.index] ?? ".")).length;
  const rank = Object.keys(OUTCOMES).indexOf(test.mark);
  return rank > 1 && troubled ? 2 - troubled / (nights.length + 1) : rank;
}

function drawTests(target) {
  for (const test of tests) test.attention = attention(test);
  const orders = {
    "Trouble first": (a, b) => a.attention - b.attention || a.index - b.index,
    "Slowest first": (a, b) => b.seconds - a.seconds,
    "In order of running": (a, b) => a.index - b.index,
  };
  let chosen = null;
  let matching = [];

  const body = element("tbody");
  const status = element("span", { className: "facts", role: "status" });
  const more = element("button", { onclick: () => showMore(10 * PAGE_ROWS) }, "Show more");
  const search = element("input", { type: "search", placeholder: "Filter by name, phase or reason", ariaLabel: "Filter tests", oninput: refresh });
  const order = element("select", { ariaLabel: "Order", onchange: refresh }, ...Object.keys(orders).map((name) => new Option(name)));
  const chips = Object.entries(OUTCOMES).flatMap(([mark, { name }]) => {
    const count = tests.filter((test) => test.mark === mark).length;
    const onclick = () => { chosen = chosen === mark ? null : mark; refresh(); };
    return count ? [element("button", { value: mark, onclick }, markCell(mark), `${number(count)} ${name}`)] : [];
  });

  function showMore(count) {
    body.append(...matching.slice(body.children.length, body.children.length + count).map(gridRow));
    more.hidden = body.children.length >= matching.length;
    status.textContent = matching.length ? ` ${number(body.children.length)} of ${number(matching.length)} shown` : "No test matches.";
  }

  function refresh() {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const text = (test) => (test.text ??= `${test.id} ${test.phase.name} ${test.note ?? ""}`.toLowerCase());
    matching = tests
      .filter((test) => (!chosen || test.mark === chosen) && words.every((word) => text(test).includes(word)))
      .sort(orders[order.value]);
    for (const chip of chips) chip.setAttribute("aria-pressed", chip.value === chosen);
    body.replaceChildren();
    showMore(PAGE_ROWS);
  }

  target.append(
    element("div", { className: "controls" }, ...chips),
    element("div", { className: "controls" }, search, order),
    element("div", { className: "scroll" }, element("table", { className: "grid" }, element("thead", {}, gridHead()), body)),
    element("p", {}, more, status));
  refresh();
  return (test) => {
    [chosen, search.value] = [null, test.id];
    refresh();
    search.scrollIntoView({ block: "center" });
  };
}

const showTest = tests.length ? drawTests(document.getElementById("tests")) : null;
const timeline = document.getElementById("timeline");
if (timeline) drawTimeline(timeline, showTest);
