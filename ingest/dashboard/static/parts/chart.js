// A line chart over time. The plot stretches to its box, and the labels are HTML so that they do not.
import { h, update } from "../core/dom.js";
import { clock } from "../core/format.js";

const [WIDTH, HEIGHT] = [1000, 200];
const QUARTERS = [0, 1, 2, 3, 4];

/** The least round number at or above `most` whose quarters are whole and round too. */
function ceiling(most) {
  const quarter = Math.max(1, most / 4);
  const power = 10 ** Math.floor(Math.log10(quarter));
  return 4 * [1, 1.5, 2, 2.5, 3, 4, 5, 7.5, 10].map((n) => n * power).find((n) => Number.isInteger(n) && n >= quarter);
}

/** Runs of [x, y] without a gap. */
function runsOf(points, key, x, y) {
  const runs = [[]];
  points.forEach((point, index) => (point[key] == null ? runs.push([]) : runs.at(-1).push([x(index), y(point[key])])));
  return runs.filter((run) => run.length);
}

const line = (run) => `M${run.join("L")}h0`; // With round caps, h0 shows a lone point as a dot.
const area = (run) => `M${run[0][0]},${HEIGHT}L${run.join("L")}V${HEIGHT}Z`;

/** Each series is {key, label, tone}. If `lastIsPartial`, the last step is dashed, so it does not read as a drop. */
export function chart({ name, series, format, lastIsPartial = false }) {
  let [points, total, pointed] = [[], {}, null];
  const [legend, scale, times] = ["legend", "scale", "times"].map((style) => h("div", { class: style }));
  const svg = h("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", "aria-hidden": "true" });
  const plot = h("div",
    { class: "plot", tabindex: 0, role: "img", "aria-label": `${name}. Arrow keys read values.` }, svg);

  function point(index) {
    pointed = index === null ? null : Math.max(0, Math.min(points.length - 1, index));
    draw();
  }
  plot.onpointermove = ({ clientX }) => {
    const box = plot.getBoundingClientRect();
    point(Math.round(((clientX - box.left) / box.width) * (points.length - 1)));
  };
  plot.onpointerleave = plot.onblur = () => point(null);
  plot.onkeydown = ({ key }) => {
    const move = { ArrowLeft: -1, ArrowRight: 1 }[key];
    if (move) point((pointed ?? points.length) + move);
  };

  function draw() {
    const top = ceiling(Math.max(...points.flatMap((each) => series.map(({ key }) => each[key] ?? 0))));
    const x = (index) => ((index * WIDTH) / Math.max(1, points.length - 1)).toFixed(1);
    const y = (value) => (HEIGHT - (value / top) * HEIGHT).toFixed(1);
    const paths = ({ key, tone }) => {
      const runs = runsOf(points, key, x, y);
      const solid = lastIsPartial ? runsOf(points.slice(0, -1), key, x, y) : runs;
      return [
        h("path", { class: `area ${tone}`, d: runs.map(area).join("") }),
        h("path", { class: `stroke ${tone}`, d: solid.map(line).join("") }),
        lastIsPartial && h("path", { class: `stroke partial ${tone}`, d: line(runs.at(-1).slice(-2)) }),
      ];
    };
    const read = points[pointed] ?? total;
    legend.ariaLive = document.activeElement === plot ? "polite" : "off";
    update(svg,
      QUARTERS.map((n) => h("line", { x1: 0, x2: WIDTH, y1: (n * HEIGHT) / 4, y2: (n * HEIGHT) / 4 })),
      series.map(paths),
      pointed !== null && h("line", { class: "cursor", x1: x(pointed), x2: x(pointed), y1: 0, y2: HEIGHT }));
    update(scale, QUARTERS.map((n) => h("span", null, format((top * (4 - n)) / 4))));
    update(times, QUARTERS.map((n) => h("span", null, clock(points[Math.round((n * (points.length - 1)) / 4)].at))));
    update(legend,
      series.map(({ key, label, tone }) =>
        h("span", null, h("i", { class: `dot ${tone}` }), `${label} `, h("b", null, format(read[key])))),
      read !== total && h("span", null, `at ${clock(read.at)}`));
  }

  return {
    element: h("div", { class: "chart" }, legend, scale, plot, times),
    show(newPoints, newTotal) {
      [points, total] = [newPoints, newTotal];
      draw();
    },
  };
}
