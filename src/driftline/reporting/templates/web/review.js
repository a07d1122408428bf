"use strict";
// Review actions. Each request sends the suite version that this page loaded, and the response has the new version.
(() => {
  const getById = id => document.getElementById(id), view = getById("case");
  if (!view) return;
  const review = JSON.parse(getById("review-data").textContent), queue = new Set(review.queue);
  const dialog = getById("require"), form = dialog.querySelector("form"), fields = form.elements, errorNotice = form.querySelector(".notice");
  const LABELS = { expected: "expected", regression: "marked regression", accepted: "accepted", required: "rule added", removed: "not in the suite" };
  const getReviewState = caseData => review.standings[caseData.id] ?? { decision: "", pinned: false, note: "", rules: [] };
  const listUnreviewed = () => reportData.cases.filter(caseData => queue.has(caseData.id) && !getReviewState(caseData).decision);
  let isSaving = false, hideTimer;

  function showMessage(style, ...content) {
    clearTimeout(hideTimer);
    getById("said").replaceChildren(createElement(`p.notice.${style}`, ...content));
    if (style === "good") hideTimer = setTimeout(() => getById("said").replaceChildren(), 6000);
  }

  function showLabel(id) {
    const { decision, pinned } = review.standings[id];
    driftline.annotate(id, [LABELS[decision], pinned && "pinned"].filter(Boolean).join(", "));
  }

  function showProgress() {
    const remainingCount = listUnreviewed().length;
    getById("progress").hidden = !queue.size;
    Object.assign(getById("progress").firstElementChild, { max: queue.size || 1, value: queue.size - remainingCount });
    getById("reviewed").textContent = `${formatNumber(queue.size - remainingCount)} of ${formatNumber(queue.size)} reviewed`;
    getById("resume").hidden = !remainingCount;
  }

  function showReviewState() {
    const caseData = driftline.current();
    if (!caseData) return;
    const { decision, pinned, note, rules } = getReviewState(caseData), getButton = key => view.querySelector(`[data-key="${key}"]`);
    const sentences = [note && `Marked: ${note}`, rules.length && `Requires: ${rules.join("; ")}`];
    view.querySelector(".review-state").replaceChildren(...createElement("p", sentences.filter(Boolean).join(". ")).childNodes);
    getButton("p").firstElementChild.textContent = pinned ? "Unpin" : "Pin";
    const isRemoved = decision === "removed", canMark = caseData.reply_id && !isRemoved;
    const enabledByKey = { e: canMark, r: canMark, a: canMark && !caseData.probe, p: !isRemoved, q: !isRemoved };
    for (const [key, isEnabled] of Object.entries(enabledByKey)) getButton(key).disabled = !isEnabled;
    view.querySelector(".note").disabled = !canMark;
  }

  async function postAction(action) {
    try {
      const headers = { "Content-Type": "application/json", "X-Driftline-Token": review.token };
      const response = await fetch("review", { method: "POST", headers, body: JSON.stringify({ run: review.run, version: review.version, ...action }) });
      return { status: response.status, ...(await response.json()) };
    } catch {
      return { status: 0, message: "No answer from driftline view, so this may not be saved. Is it still running?" };
    }
  }

  function showError({ status, message }) {
    if (dialog.open && status === 422) {
      getById("said").replaceChildren();
      return Object.assign(errorNotice, { hidden: false, textContent: message });
    }
    dialog.close();
    const reload = status === 409 && createElement("button", "Reload");
    if (reload) reload.addEventListener("click", () => location.reload());
    showMessage("bad", message, reload);
  }

  async function submitAction(action) {
    if (isSaving) return;
    const caseData = driftline.current(), before = getReviewState(caseData).decision;
    isSaving = true;
    showMessage("plain", "Saving…");
    const response = await postAction({ case: caseData.id, ...action });
    isSaving = false;
    if (response.status !== 200) return showError(response);
    dialog.close();
    review.version = response.version;
    review.standings[caseData.id] = response.standing;
    showLabel(caseData.id);
    showProgress();
    showReviewState();
    const isLast = !before && response.standing.decision && !listUnreviewed().length;
    showMessage("good", createElement("code", caseData.id.slice(0, 8)), ` ${response.message}`, isLast && " All are reviewed: commit the suite, and gate again.");
    // A pin, or a rule that this reply meets, leaves the case open.
    if (response.standing.decision && !action.do.endsWith("pin") && driftline.current() === caseData) driftline.next();
  }

  // Return [kind, value] from the selected text or, without a selection, from the first lost or found fact.
  function suggestRequirement(caseData) {
    const selection = getSelection(), selected = selection.toString().replace(/\s+/g, " ").trim();
    if (selected && view.contains(selection.anchorNode)) {
      const isNew = view.querySelector(".side:last-child")?.contains(selection.anchorNode) && !caseData.baseline?.replace(/\s+/g, " ").includes(selected);
      return [isNew ? "exclude" : "include", selected];
    }
    const [lost, found] = ["lost", "found"].map(side => caseData.findings.flatMap(finding => finding[side])[0]);
    return lost || !found ? ["include", lost ?? ""] : ["exclude", found];
  }

  function openRequirementDialog() {
    form.reset();
    errorNotice.hidden = true;
    [fields.kind.value, fields.value.value] = suggestRequirement(driftline.current());
    dialog.showModal();
    fields.value.select();
  }

  function openFirstUnreviewed() {
    const [first] = listUnreviewed();
    if (!first) return;
    const { scrollY } = window;
    addEventListener("hashchange", () => scrollTo(0, scrollY), { once: true });
    location.hash = `case=${first.id}`;
  }

  const submitMark = verdict => submitAction({ do: verdict, note: view.querySelector(".note").value });
  const ACTIONS = {
    e: () => submitMark("expected"), r: () => submitMark("regression"), a: () => submitAction({ do: "accept" }),
    p: () => submitAction({ do: getReviewState(driftline.current()).pinned ? "unpin" : "pin" }), q: openRequirementDialog, n: () => driftline.next(),
  };

  function handleKeydown(event) {
    const { target, key } = event;
    if (event.ctrlKey || event.metaKey || event.altKey || event.repeat || document.querySelector("dialog[open]")) return;
    if (target.matches(".note") && ["Enter", "Escape"].includes(key)) return getById("list").focus({ preventScroll: true });
    if (target.matches("input, textarea, select")) return;
    // Ignore action keys while the case is outside the viewport.
    const { top, bottom } = view.getBoundingClientRect();
    if (key === "u") openFirstUnreviewed();
    else if (bottom < 0 || top > innerHeight) return;
    else if (key === "m") view.querySelector(".note")?.focus();
    else if (Object.hasOwn(ACTIONS, key)) view.querySelector(`[data-key="${key}"]`)?.click();
    else return;
    event.preventDefault();
  }

  view.addEventListener("click", ({ target }) => ACTIONS[target.closest("[data-key]")?.dataset.key]?.());
  form.addEventListener("submit", event => {
    event.preventDefault();
    submitAction({ do: fields.kind.value, value: fields.value.value, note: fields.note.value });
  });
  fields.cancel.addEventListener("click", () => dialog.close());
  getById("resume").addEventListener("click", openFirstUnreviewed);
  addEventListener("keydown", handleKeydown);
  document.addEventListener("driftline:case", showReviewState);

  Object.keys(review.standings).forEach(showLabel);
  showProgress();
  const [first] = listUnreviewed();
  if (first && !location.hash) history.replaceState(null, "", `#case=${first.id}`);
})();
