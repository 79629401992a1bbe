// A chart with one column for each request.

const short = new Intl.NumberFormat("en", { notation: "compact" }).format;
const LEFT = 56, RIGHT = 8, TOP = 14, BOTTOM = 28;

/**
 * Draw stacked `areas` and `lines`, each a [class, values] pair. Returns a function that marks the
 * chosen column, and the runs of columns that held the phrase.
 */
function drawChart(svg, { numbers, areas, lines, cuts, onPick, unit = "" }) {
  const { width, height } = svg.getBoundingClientRect();
  const step = (width - LEFT - RIGHT) / numbers.length, floor = height - BOTTOM;
  let sums = numbers.map(() => 0);
  const stacked = areas.map(([name, values]) => [name, (sums = sums.map((sum, i) => sum + values[i]))]);
  const most = Math.max(...sums, ...lines.flatMap(([, values]) => values)) || 1;
  const x = (i) => (LEFT + i * step).toFixed(1);
  const y = (value) => (floor - ((floor - TOP) * value) / most).toFixed(1);
  const steps = (values) => values.map((value, i) => `V${y(value)}H${x(i + 1)}`).join("");
  const add = (tag, attributes, text = "") => {
    const node = document.createElementNS(svg.namespaceURI, tag);
    for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
    node.textContent = text;
    return svg.appendChild(node);
  };

  svg.replaceChildren();
  for (const value of [0, most / 2, most]) {
    add("path", { class: "line grid", d: `M${LEFT} ${y(value)}H${width - RIGHT}` });
    add("text", { x: LEFT - 6, y: y(value), dy: 4, "text-anchor": "end" }, unit + short(value));
  }
  for (const [name, values] of stacked.reverse()) {
    add("path", { class: `area ${name}`, d: `M${LEFT} ${floor}${steps(values)}V${floor}Z` });
  }
  for (const [name, values] of lines) {
    add("path", { class: `line ${name}`, d: `M${LEFT} ${y(values[0])}${steps(values)}` });
  }
  if (cuts) add("path", { class: "line cut", d: cuts.map((i) => `M${x(i + 0.5)} ${floor + 2}v7`).join("") });
  add("text", { x: LEFT, y: height - 4 }, `request ${numbers[0]}`);
  add("text", { x: width - RIGHT, y: height - 4, "text-anchor": "end" }, numbers.at(-1));
  svg.onclick = (event) => onPick(Math.floor((event.clientX - svg.getBoundingClientRect().left - LEFT) / step));
  const chosen = add("path", { class: "line chosen" });
  const held = add("path", { class: "area held" });
  const bar = ({ first, last }) => `M${x(first)} 0h${Math.max(2, (last + 1 - first) * step)}v6H${x(first)}Z`;
  return (i, runs) => {
    chosen.setAttribute("d", `M${x(i + 0.5)} 0V${floor}`);
    held.setAttribute("d", runs.map(bar).join(""));
  };
}
