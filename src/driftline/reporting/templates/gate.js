"use strict";
// The list of cases, its filters and its keys. For scripts that extend the page, window.driftline has current(),
// next(), previous() and annotate(id, label), and the document gets a "driftline:case" event when a case opens.
(() => {
  const { cases, signals } = reportData, labels = new Map();
  const getById = id => document.getElementById(id);
  const list = getById("list"), rows = getById("rows"), view = getById("case"), search = getById("search");
  const ROW_HEIGHT = 56;
  let filters = {}, visibleCases = [], position = -1;
  const current = () => visibleCases[position] ?? null;
  window.driftline = { current, next: () => moveSelection(1), previous: () => moveSelection(-1), annotate };
  if (!list) return;

  const toggles = document.querySelectorAll("#cases [data-filter]"), menus = document.querySelectorAll(".choices select");
  const shifts = reportData.shifts.map(ids => new Set(ids));
  const FACETS = {
    status: caseData => [caseData.status],
    shift: caseData => shifts.flatMap((ids, index) => (ids.has(caseData.id) ? [String(index + 1)] : [])),
    signal: caseData => [...new Set(caseData.findings.map(finding => finding.signal))],
    group: caseData => (caseData.group && !caseData.probe ? [caseData.group] : []),
    plugin: caseData => (caseData.probe ? [caseData.probe.plugin] : []),
    owner: caseData => (caseData.owner ? [caseData.owner] : []),
  };

  function searchCases() {
    const pattern = new RegExp((filters.q ?? "").trim().replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "i");
    const getSearchTexts = caseData => [caseData.id, caseData.request.prompt, caseData.baseline, caseData.reply, caseData.problem, ...caseData.findings.map(finding => finding.detail),
      ...caseData.alignment.flatMap(section => section.steps).flatMap(step => [step.baseline, step.candidate]).map(call => call && `${call.name}(${call.arguments})`)];
    return filters.q ? cases.filter(caseData => getSearchTexts(caseData).some(text => text && pattern.test(text))) : cases;
  }

  function filterByFacets(matches, excludedFacet) {
    const active = Object.keys(FACETS).filter(name => filters[name] && name !== excludedFacet);
    return matches.filter(caseData => active.every(name => FACETS[name](caseData).includes(filters[name])));
  }

  // Each option displays the number of cases that would match if it were selected.
  function fillMenu(menu, matches) {
    const { name } = menu, counts = new Map(filters[name] ? [[filters[name], 0]] : []);
    for (const value of filterByFacets(matches, name).flatMap(FACETS[name])) counts.set(value, (counts.get(value) ?? 0) + 1);
    const createOption = (value, ...text) => Object.assign(createElement("option", ...text), { value });
    const options = [...counts].sort((a, b) => b[1] - a[1])
      .map(([value, count]) => createOption(value, (name === "signal" && signals[value]) || value, ` (${formatNumber(count)})`));
    menu.replaceChildren(createOption("", `Any ${name}`), ...options);
    menu.value = filters[name] ?? "";
    menu.classList.toggle("set", Boolean(filters[name]));
  }

  function applyFilters(caseIdPrefix) {
    const matches = searchCases();
    visibleCases = filterByFacets(matches);
    for (const menu of menus) if (!menu.hidden) fillMenu(menu, matches);
    for (const toggle of toggles) toggle.setAttribute("aria-pressed", filters[toggle.dataset.filter] === toggle.value);
    if (search.value !== (filters.q ?? "")) search.value = filters.q ?? "";
    const isFiltered = Object.values(filters).some(Boolean);
    getById("clear").hidden = !isFiltered;
    getById("case-count").textContent = isFiltered ? `${formatNumber(visibleCases.length)} of ${formatCount(cases.length, "case")}` : `${formatCount(cases.length, "case")}, worst first`;
    rows.style.height = `${visibleCases.length * ROW_HEIGHT}px`;
    openCase(caseIdPrefix ? Math.max(0, visibleCases.findIndex(caseData => caseData.id.startsWith(caseIdPrefix))) : 0);
  }

  function setFilters(changed) {
    filters = changed;
    applyFilters();
    saveUrlState();
  }

  const createLabelBadge = caseData => labels.get(caseData.id) && createElement("span.badge.good", labels.get(caseData.id));

  function renderRow(caseData, index) {
    const summary = caseData.problem || [caseData.probe?.plugin, ...FACETS.signal(caseData).map(name => signals[name])].filter(Boolean).join(", ");
    const row = createElement("div.case-row", createElement("div", caseData.prompt), createElement("div.muted.small", createStatusBadge(caseData), createLabelBadge(caseData), summary));
    Object.assign(row, { id: `row-${index}`, role: "option", ariaSelected: index === position, ariaPosInSet: index + 1, ariaSetSize: visibleCases.length });
    Object.assign(row.style, { top: `${index * ROW_HEIGHT}px`, height: `${ROW_HEIGHT}px` });
    row.addEventListener("click", () => moveSelection(index - position));
    return row;
  }

  // The list is virtualized: only the rows near the viewport are in the DOM.
  function drawRows() {
    const first = Math.max(0, Math.floor(list.scrollTop / ROW_HEIGHT) - 5);
    const visible = visibleCases.slice(first, first + Math.ceil(innerHeight / ROW_HEIGHT) + 10);
    rows.replaceChildren(...visible.map((caseData, index) => renderRow(caseData, first + index)));
  }

  function drawLabels() {
    drawRows();
    view.querySelector(".labels")?.replaceChildren(createLabelBadge(current()) || "");
  }

  function openCase(index) {
    position = index;
    const top = index * ROW_HEIGHT, hadFocus = view.contains(document.activeElement);
    view.replaceChildren(...(current() ? renderCase(current()) : [createElement("p.empty-state.muted", "No case matches these filters.")]));
    list.scrollTop = Math.min(top, Math.max(list.scrollTop, top + ROW_HEIGHT - list.clientHeight));
    list.setAttribute("aria-activedescendant", current() ? `row-${index}` : "");
    view.scrollTop = 0;
    if (hadFocus) list.focus({ preventScroll: true });
    drawLabels();
    revealMarks(view);
    if (current()) document.dispatchEvent(new CustomEvent("driftline:case", { detail: current(), bubbles: true }));
  }

  function moveSelection(offset) {
    const index = Math.max(0, Math.min(visibleCases.length - 1, position + offset));
    if (!current() || index === position) return;
    openCase(index);
    saveUrlState();
  }

  function annotate(id, label) {
    labels.set(id, label);
    if (list) drawLabels();
  }

  function saveUrlState() {
    const state = Object.entries({ ...filters, case: current()?.id }).filter(([, value]) => value);
    history.replaceState(null, "", `#${new URLSearchParams(state)}`);
  }

  function restoreUrlState() {
    const state = new URLSearchParams(location.hash.slice(1));
    filters = Object.fromEntries([...Object.keys(FACETS), "q"].map(name => [name, state.get(name)]));
    applyFilters(state.get("case"));
  }

  function handleKeydown(event) {
    const { target, key } = event;
    if (event.ctrlKey || event.metaKey || event.altKey || event.defaultPrevented || document.querySelector("dialog[open]")) return;
    // The arrow keys move the selection only while the list is focused or in the viewport.
    const { top, bottom } = list.getBoundingClientRect(), isInView = top > 0 && bottom < innerHeight + ROW_HEIGHT;
    const hasArrows = target === list || (isInView && target.matches("body, #cases button"));
    const focusList = () => list.focus();
    const keys = target === search ? { Enter: focusList, Escape: focusList, ArrowDown: focusList }
      : target.matches("input, textarea, select") ? {}
      : {
        j: () => moveSelection(1), k: () => moveSelection(-1), "/": () => search.select() ?? search.focus(), "?": () => getById("keys").showModal(),
        ...(hasArrows && { ArrowDown: () => moveSelection(1), ArrowUp: () => moveSelection(-1) }),
        ...(target === list ? { Home: () => moveSelection(-Infinity), End: () => moveSelection(Infinity) } : { Escape: focusList }),
      };
    if (!keys[key]) return;
    event.preventDefault();
    keys[key]();
  }

  for (const menu of menus) {
    menu.hidden = !cases.some(caseData => FACETS[menu.name](caseData).length);
    menu.addEventListener("change", () => setFilters({ ...filters, [menu.name]: menu.value }));
  }
  for (const toggle of toggles) {
    const { value, dataset: { filter } } = toggle;
    toggle.addEventListener("click", () => setFilters({ ...filters, [filter]: filters[filter] === value ? "" : value }));
  }
  search.addEventListener("input", () => setFilters({ ...filters, q: search.value }));
  getById("clear").addEventListener("click", () => setFilters({}));
  getById("help").addEventListener("click", () => getById("keys").showModal());
  list.addEventListener("scroll", drawRows);
  addEventListener("resize", drawRows);
  addEventListener("keydown", handleKeydown);
  addEventListener("hashchange", () => {
    if (!location.hash.includes("=")) return; // a link to a section
    restoreUrlState();
    getById("cases").scrollIntoView();
  });
  // Wait for DOMContentLoaded, so that the scripts that extend the page have added their listeners.
  addEventListener("DOMContentLoaded", restoreUrlState);
})();
