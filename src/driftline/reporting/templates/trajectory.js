"use strict";
// Render the aligned tool calls of a task, and the nearest request of a missing case. Uses createElement() of case.js.
const CHANGE_STYLES = { same: "plain", failed: "plain", changed: "warn", reordered: "warn", lost: "bad", added: "bad", repeated: "bad" };

function renderCall(call, side, step) {
  if (!call) return createElement(`div.call.${side}.absent`, "no call");
  const [tag, field] = side === "baseline" ? ["del", "was"] : ["ins", "now"];
  const isOneSided = step.change !== "failed" && !(step.baseline && step.candidate);
  const changes = step.changes.map(change => createElement("div.argument", `${change.path}: `,
    change[field] === null ? createElement("span.muted", "absent") : createElement(tag, change[field])));
  const isFailed = step.change === "failed", result = call.result && createElement("div.result", `→ ${call.result}`);
  const summary = createElement("summary", createElement("strong", isOneSided ? createElement(tag, call.name) : call.name),
    !changes.length && createElement("span.preview", ` ${call.arguments}`));
  const details = createElement("details", summary, createElement("div.arguments", call.arguments || "no arguments"), !isFailed && result);
  details.open = step.is_first_difference && !changes.length;
  return createElement(`div.call.${side}`, details, changes, isFailed && result);
}

function renderStep(step, numbers = String(step.number), repeatCount = 1) {
  const style = step.effect === "read" ? "plain" : CHANGE_STYLES[step.change];
  const row = createElement(`div.step.${style}.${step.change}`,
    createElement("div.step-label", createElement("span.step-number", numbers),
      createElement("span.badge", step.change + (repeatCount > 1 ? ` ×${repeatCount}` : ""))),
    step.is_first_difference && createElement("div.first-label", "First differing write"),
    renderCall(step.baseline, "baseline", step), renderCall(step.candidate, "candidate", step));
  row.classList.toggle("first-difference", step.is_first_difference);
  return row;
}

function renderSection({ steps, numbers, summary }) {
  if (!summary) return renderStep(steps[0], numbers, steps.length);
  return createElement("details.reads",
    createElement("summary", createElement("span.step-number", numbers), createElement("span.read-count", formatCount(steps.length, "read")), createElement("span.read-names", summary)),
    steps.map(step => renderStep(step)));
}

function renderTrajectory(sections) {
  const header = createElement("div.step.step-header", ["Step", "Baseline", "Candidate"].map(title => createElement("h4", title)));
  return Object.assign(createElement("section.trajectory", header, sections.map(renderSection)), { ariaLabel: "Tool calls" });
}

function renderNearestRequest({ source_line: line, prompt, differences }) {
  const changes = differences.map(({ part, baseline, candidate }) => ({ path: reportData.request_parts[part], was: baseline || null, now: candidate || null }));
  return [
    createElement("section.side.nearest", createElement("h4", `Nearest request · candidate line ${line}`), createTextBox(prompt)),
    changes.length && renderChangeTable("Differs in", changes),
  ];
}
