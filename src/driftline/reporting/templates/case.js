"use strict";
// Render the open case. createElement() inserts every string as a text node, never as HTML.
const reportData = JSON.parse(document.getElementById("case-data").textContent);
const CONTROL_CHARACTER = /([\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff\u{e0000}-\u{e007f}]|\r(?!\n))/u;
const formatCodePoint = character => "U+" + character.codePointAt(0).toString(16).toUpperCase().padStart(4, "0");
const formatNumber = count => count.toLocaleString("en");
const formatCount = (count, noun) => `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;

// `name` is a tag with its classes, as in "p.muted". Control and bidirectional characters are displayed as code points.
function createElement(name, ...children) {
  const [tag, ...classes] = name.split("."), node = document.createElement(tag);
  node.classList.add(...classes);
  for (const child of children.flat().filter(Boolean)) {
    if (typeof child !== "string") node.append(child);
    else child.split(CONTROL_CHARACTER).forEach((part, index) => node.append(index % 2 ? createElement("span.control-character", formatCodePoint(part)) : part));
  }
  return node;
}

const createStatusBadge = ({ status }) => createElement(`span.badge.${reportData.statuses[status].style}`, reportData.statuses[status].name);
const createTextBox = (...children) => Object.assign(createElement("div.text", ...children), { dir: "auto" });

function renderMarkedText(text, marks, changeTag) {
  const parts = [];
  for (let from = 0, to = 1; from < text.length; to++) {
    if (marks[to] === marks[from]) continue;
    const part = text.slice(from, to);
    parts.push(marks[from] ? createElement(marks[from] === FACT ? "mark" : changeTag, part) : part);
    from = to;
  }
  return createTextBox(parts);
}

function renderReplies({ baseline, reply, findings, structure, alignment }) {
  const diff = baseline ? computeWordDiff(baseline, reply) : null;
  const sides = [[baseline, "Baseline", "del", "lost"], [reply, baseline ? "Candidate" : "Reply", "ins", "found"]];
  const views = sides.map(([text, title, tag, factField], side) => {
    if (!text) return null;
    const marks = diff?.[side] ?? new Uint8Array(text.length);
    markFacts(text, marks, findings, factField);
    return createElement("section.side", createElement("h4", alignment.length ? `${title} · final reply` : title), renderMarkedText(text, marks, tag));
  });
  const note = baseline && !diff && "The replies differ too much for a word diff. Only what the findings quote is marked.";
  return [createElement(structure ? "div.sides.code" : "div.sides", views), note && createElement("p.muted.small", note)];
}

function renderChangeTable(pathTitle, changes) {
  const createCell = (value, tag) => createElement("td", value === null ? createElement("span.muted", "absent") : createElement(tag, value));
  const table = createElement("table",
    createElement("thead", createElement("tr", [pathTitle, "Baseline", "Candidate"].map(title => createElement("th", title)))),
    createElement("tbody", changes.map(({ path, was, now }) => createElement("tr", createElement("td", path), createCell(was, "del"), createCell(now, "ins")))));
  return createElement("div.paths", table);
}

function renderStructuralDiff({ changes, changed, same }) {
  if (!changed) return createElement("p.muted.small", "Every path holds the same value in both replies.");
  const omissionNote = changed > changes.length ? `; these are the first ${changes.length}` : "";
  return [renderChangeTable("Path", changes), createElement("p.muted.small", `Changed: ${formatNumber(changed)} of ${formatCount(changed + same, "path")}${omissionNote}.`)];
}

function renderRequest({ request, probe }) {
  const createDisclosure = (title, ...body) => createElement("details", createElement("summary", title), ...body);
  const renderTurns = (title, list) => list.length && createDisclosure(`${title} (${list.length})`, list.map(([role, text]) => [createElement("h4", role), createTextBox(text)]).flat());
  return createElement("section.request", createTextBox(request.prompt),
    request.attachments.length && createElement("p.muted.small", `Attached: ${request.attachments.join(", ")}`),
    createElement("div.disclosures",
      request.system && createDisclosure("System text", createTextBox(request.system)),
      renderTurns("Last turns before it", request.history),
      renderTurns("Last tool steps after it", request.steps),
      probe?.base && createDisclosure(`Before the ${probe.strategy} strategy`, createTextBox(probe.base))));
}

function renderFinding({ signal, level, detail, why }) {
  return createElement(`li.${reportData.statuses[level].style}`,
    createElement("strong", reportData.signals[signal]), `: ${detail}. `, createElement("span.muted", why));
}

function formatCaseMetadata(caseData) {
  const { probe, failing_replies: failing } = caseData;
  return [
    caseData.source_line && `line ${caseData.source_line}`,
    probe ? `${probe.plugin} · ${probe.strategy ?? "basic"}` : caseData.group,
    caseData.retry ? "retried" : caseData.known && "known",
    caseData.owner && `owner ${caseData.owner}`,
    caseData.pinned && "pinned",
    failing && `${failing.count} of ${failing.of} replies fail${caseData.unstable ? " (unstable)" : ""}`,
  ].filter(Boolean).join(" · ");
}

function renderCommand(command) {
  const button = createElement("button", "Copy");
  button.dataset.copy = "";
  return [createElement("h4", "To reproduce it"), createElement("div.command", createElement("code", command), button)];
}

function renderCase(caseData) {
  const actions = document.getElementById("case-actions")?.content.cloneNode(true);
  const noFindingsText = caseData.probe ? "No check found a hit in the reply." : "No check found a loss in the reply.";
  return [
    createElement("header.row", createStatusBadge(caseData), createElement("span.labels"), createElement("code", caseData.id.slice(0, 8)), createElement("span.muted.small", formatCaseMetadata(caseData))),
    renderRequest(caseData),
    caseData.problem && createElement("p.notice.warn", createElement("strong", "Neither passed nor failed: "), caseData.problem),
    caseData.findings.length ? createElement("ul.findings", caseData.findings.map(renderFinding)) : !caseData.problem && createElement("p.notice.plain", noFindingsText),
    caseData.nearest_request && renderNearestRequest(caseData.nearest_request),
    caseData.alignment.length && renderTrajectory(caseData.alignment),
    caseData.structure && renderStructuralDiff(caseData.structure),
    caseData.reply && renderReplies(caseData),
    caseData.command && renderCommand(caseData.command),
    actions && createElement("div.actions", actions),
  ].flat().filter(Boolean);
}

// Make each overflowing text box focusable, and scroll it to its first marked fact or, failing that, its first change.
function revealMarks(view) {
  for (const box of view.querySelectorAll(".text, .paths")) {
    if (box.scrollHeight <= box.clientHeight) continue;
    box.tabIndex = 0;
    const first = box.matches(".text") && (box.querySelector("mark") ?? box.querySelector("del, ins"));
    if (first && first.offsetTop > box.clientHeight * 0.7) box.scrollTop = first.offsetTop - box.clientHeight / 2;
  }
}
