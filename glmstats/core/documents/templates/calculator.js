"use strict";
// A form's properties are hidden by controls of the same names, so all is reached from the box around it.
const box = document.querySelector(".calculator");
const model = JSON.parse(box.dataset.tables);
const controls = [...box.querySelectorAll("input, select")];
const output = box.querySelector("output");

// Abramowitz and Stegun's formula 26.2.17, which is within 1e-7.
function normalShareBelow(z) {
  const t = 1 / (1 + 0.2316419 * Math.abs(z));
  const series = [1.330274429, -1.821255978, 1.781477937, -0.356563782, 0.31938153];
  const tail = series.reduce((sum, each) => (sum + each) * t, 0) * Math.exp(-z * z / 2) / Math.sqrt(2 * Math.PI);
  return z > 0 ? 1 - tail : tail;
}

const inverseLink = {
  identity: eta => eta,
  log: Math.exp,
  logit: eta => 1 / (1 + Math.exp(-eta)),
  probit: normalShareBelow,
  cloglog: eta => -Math.expm1(-Math.exp(eta)),
  cauchit: eta => Math.atan2(1, -eta) / Math.PI,
  inverse: eta => 1 / eta,
  sqrt: eta => (eta >= 0 ? eta * eta : NaN),
  inverse_squared: eta => 1 / Math.sqrt(eta),
}[model.link];

// The places on an axis that a control's value lies between, with their weights. There are none beyond it.
function neighbours({ control, size, points }) {
  const { selectedIndex, value, validity } = controls[control];
  if (points.length === 0) return [[selectedIndex, 1]];
  if (value === "") return size > points.length && !validity.badInput ? [[points.length, 1]] : [];
  const typed = Number(value);
  const x = Math.min(Math.max(typed, points[0]), points.at(-1));
  // An end that was typed to six digits counts as that end.
  if (Math.abs(typed - x) > 1e-5 * Math.min(Math.abs(x), points.at(-1) - points[0])) return [];
  const above = points.findIndex(point => point >= x);
  if (points[above] === x) return [[above, 1]];
  const share = (x - points[above - 1]) / (points[above] - points[above - 1]);
  return [[above - 1, 1 - share], [above, share]];
}

function interpolated({ axes, values }) {
  let cells = [[0, 1]];
  for (const axis of axes) {
    const near = neighbours(axis);
    cells = cells.flatMap(([cell, weight]) => near.map(([place, share]) => [cell * axis.size + place, weight * share]));
  }
  return cells.length ? cells.reduce((sum, [cell, weight]) => sum + weight * Number(values[cell]), 0) : NaN;
}

function figure(value, digits) {
  if (Math.abs(value) === Infinity) return value > 0 ? "∞" : "−∞";
  const isEveryday = value === 0 || (Math.abs(value) >= 1e-4 && 1e9 > Math.abs(value));
  const notation = isEveryday ? "standard" : "scientific";
  return value.toLocaleString("en", { maximumSignificantDigits: digits, notation }).replace("-", "−");
}

function percentage(share) {
  if (share > 0 && 0.001 > share) return "< 0.1%";
  if (share > 0.999 && 1 > share) return "> 99.9%";
  return `${(100 * share).toFixed(1)}%`;
}

function showBars(parts) {
  const sizes = parts.filter(Number.isFinite).map(Math.abs);
  const longest = Math.max(...sizes, model.fullBar);
  box.querySelectorAll(".part").forEach((element, place) => {
    const part = Math.abs(parts[place]) > 1e-3 * model.fullBar ? parts[place] : 0;
    const bar = element.querySelector(".bar");
    bar.style.width = `${50 * Math.min(Math.abs(part) / longest, 1)}%`;
    bar.classList.toggle("lowers", 0 > part);
    const size = model.isRatio ? `×${figure(Math.exp(part), 3)}` : (part > 0 ? "+" : "") + figure(part, 3);
    element.querySelector(".size").textContent = Number.isNaN(parts[place]) ? "" : size;
  });
}

// The first parts are those of the controls, in order.
function problemWith(control, place) {
  if (neighbours(model.parts[place].axes[0]).length) return "";
  const [name, range] = [...control.labels[0].children].map(each => each.textContent);
  if (control.value === "") return `Enter a number for ${name}.`;
  return `${name} is beyond the range that the calculator serves. Enter ${range}.`;
}

function problemWithSum(parts, prediction) {
  const all = [Number(model.base), ...parts];
  if (all.includes(Infinity) && all.includes(-Infinity)) {
    return "The parts are infinite in both directions, so they have no sum. Use predict for these values.";
  }
  if (Number.isNaN(prediction)) return "The model has no prediction for these values.";
  if (model.isProbability && (prediction > 1 || 0 > prediction)) return "This is outside 0 to 100%: the model fails here.";
  return all.every(Number.isFinite) ? "" : "This is a limit, because a part or the starting point is infinite.";
}

function update() {
  const problems = controls.map(problemWith);
  controls.forEach((control, place) => control.setAttribute("aria-invalid", problems[place] !== ""));
  const parts = model.parts.map(interpolated);
  const prediction = inverseLink(parts.reduce((sum, part) => sum + part, Number(model.base)));
  const shown = model.isProbability ? percentage(prediction) : figure(prediction, 4);
  output.dataset.value = prediction;
  output.textContent = Number.isNaN(prediction) ? "–" : shown;
  box.querySelector(".problem").textContent = problems.find(Boolean) ?? problemWithSum(parts, prediction);
  showBars(parts);
}

box.addEventListener("input", update);
box.addEventListener("submit", event => event.preventDefault());
box.querySelector("fieldset").disabled = false;
update();
