"use strict";
const FIRST_ROWS = Number(document.currentScript.dataset.firstRows);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const make = (tag, properties) => Object.assign(document.createElement(tag), properties);

// Links. MLflow shows the page from a blob in a sandbox, where a fragment leads nowhere.

function reveal(target) {
  for (let parent = target; (parent = parent.parentElement.closest("details")); ) parent.open = true;
  all(".found").forEach((each) => each.classList.remove("found"));
  target.classList.add("found");
  target.scrollIntoView({ block: target.tagName === "TR" ? "center" : "start" });
}

addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#']");
  if (!link) return;
  event.preventDefault();
  reveal(document.getElementById(link.getAttribute("href").slice(1)));
});

// `tensorbench ui` answers with the workload of the run that led here.
addEventListener("message", ({ source, data }) => {
  const section = all("section[data-workload]").find((each) => each.dataset.workload === data?.workload);
  if (source === parent && section) reveal(section);
});
if (parent !== window) parent.postMessage("tensorbench report", "*");

// Tables.

const SCALES = { ns: 1e-9, µs: 1e-6, ms: 1e-3, KiB: 2 ** 10, MiB: 2 ** 20, GiB: 2 ** 30, TiB: 2 ** 40, "TFLOP/s": 1e3, "TB/s": 1e3 };
const collator = new Intl.Collator(undefined, { numeric: true });

function valueOf(text) {
  const [, sign, digits, unit] = text.match(/^(±|×÷|<)?([+-]?\d[\d,]*\.?\d*(?:e[+-]?\d+)?)(?:[%×]|$| (\S+))/) ?? [];
  const number = Number(digits?.replaceAll(",", ""));
  return sign === "×÷" ? 100 * (number - 1) : number * (SCALES[unit] ?? 1);
}

function equip(table) {
  const body = table.tBodies[0];
  let rows = [...body.rows]; // the page has only those that are shown
  let limit = FIRST_ROWS;
  const filter = make("input", { type: "search", placeholder: "filter", ariaLabel: "filter the rows" });
  const [count, more] = [make("span"), make("button", { textContent: "show all" })];

  function show() {
    const words = filter.value.toLowerCase().split(/\s+/).filter(Boolean);
    const textOf = (row) => (row.text ??= [...row.cells].map((cell) => cell.textContent).join(" ").toLowerCase());
    const found = rows.filter((row) => words.every((word) => textOf(row).includes(word)));
    const shown = document.createDocumentFragment();
    for (const row of found.slice(0, limit)) shown.append(Object.assign(row, { hidden: false }));
    body.replaceChildren(shown);
    count.textContent = body.rows.length < rows.length ? `${body.rows.length} of ${rows.length} rows` : "";
    more.hidden = found.length <= limit;
  }

  function sort(heading) {
    const way = heading.ariaSort === "ascending" ? -1 : 1;
    all("th", table).forEach((each) => (each.ariaSort = null));
    heading.ariaSort = way > 0 ? "ascending" : "descending";
    const keyed = rows.map((row) => {
      const text = row.cells[heading.cellIndex].textContent.trim();
      const value = valueOf(text);
      return { row, text, value, kind: isNaN(value) ? (text ? 1 : 2) : 0 }; // figures come first, either way
    });
    keyed.sort((a, b) => a.kind - b.kind || way * (a.kind ? collator.compare(a.text, b.text) : a.value - b.value));
    rows = keyed.map((each) => each.row);
    show();
    table.classList.add("rearranged");
  }

  for (const heading of all("th", table)) {
    heading.tabIndex = 0;
    heading.onclick = () => sort(heading);
    heading.onkeydown = (event) => event.key === "Enter" && sort(heading);
  }
  filter.oninput = show;
  more.onclick = () => ((limit = Infinity), show());
  if (rows.length > (table.matches(".results") ? 1 : 8)) {
    const tools = make("div", { className: "tools" });
    tools.append(filter, count, more);
    table.parentElement.before(tools);
    show();
  }
}

all("table.data").forEach(equip);

// Charts.

function draw(figure) {
  const { data, layout } = JSON.parse(figure.querySelector("script").textContent);
  const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);
  const hidden = all("[aria-pressed=false]", figure).map((each) => each.textContent.trim());
  const axis = { gridcolor: colour("faint"), linecolor: colour("rule"), zeroline: false, automargin: true, minorloglabels: "complete", ticklabeloverflow: "allow" };
  return Plotly.react(
    figure.querySelector(".plot"),
    data.map((trace) => ({ ...trace, visible: !trace.meta.some((key) => hidden.includes(key.trim())) })),
    {
      ...layout,
      xaxis: { ...axis, ...layout.xaxis },
      yaxis: { ...axis, ...layout.yaxis },
      font: { family: "system-ui, sans-serif", size: 12, color: colour("soft") },
      hoverlabel: { bgcolor: colour("well"), font: { color: colour("text") }, align: "left" },
      margin: { l: 50, r: 28, t: 20, b: 40 },
      paper_bgcolor: "transparent",
      plot_bgcolor: "transparent",
      hovermode: "closest",
      showlegend: false,
      dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom", // a finger is for scrolling
    },
    { responsive: true, displayModeBar: false, typesetMath: false },
  );
}

async function drawAll() {
  const distance = (figure) => Math.abs(figure.getBoundingClientRect().top);
  for (const figure of all("figure").sort((a, b) => distance(a) - distance(b))) {
    await draw(figure);
    await new Promise((resolve) => setTimeout(resolve)); // the page answers meanwhile
  }
}

async function start(packed) {
  const text = atob(packed.textContent);
  const bytes = new Uint8Array(text.length);
  for (let place = 0; place < text.length; place++) bytes[place] = text.charCodeAt(place);
  const unpacked = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  document.head.append(make("script", { textContent: await new Response(unpacked).text() }));
  for (const button of all(".legend button")) {
    button.onclick = () => {
      button.ariaPressed = button.ariaPressed === "false";
      draw(button.closest("figure"));
    };
  }
  matchMedia("(prefers-color-scheme: dark)").onchange = drawAll;
  await drawAll();
}

Promise.all(all("#plotly").map(start)).then(() => (document.body.dataset.ready = "true"));
