"use strict";
// Compute the highlighting of two replies. `marks` holds one byte per UTF-16 code unit: 0, CHANGED or FACT.
const CHANGED = 1, FACT = 2;
const MAX_EDIT_COUNT = 2000, MIN_COMMON_FRACTION = 0.4, MAX_SHORT_TOKEN_COUNT = 30;
// Scripts that put no space between words are compared character by character.
const UNSPACED = String.raw`\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Myanmar}`;
const LETTER = String.raw`(?:(?![${UNSPACED}])[\p{L}\p{N}\p{M}_])`;
const TOKEN = new RegExp(String.raw`${LETTER}+(?:(?:['’]|[.,](?=\d))${LETTER}+)*|\S(?:\p{M}|\p{Emoji_Modifier}|\u200d\S)*`, "gu");

// Return the common runs [startA, startB, length] of Myers' shortest edit script. Returning null after
// MAX_EDIT_COUNT edits keeps the time linear in the length of the texts.
function findCommonRuns(a, b) {
  const trace = [];
  const isInsertion = (d, i) => i === 0 || (i < d && trace[d - 1][i - 1] < trace[d - 1][i]);
  const getStartX = (d, i) => (d === 0 ? 0 : isInsertion(d, i) ? trace[d - 1][i] : trace[d - 1][i - 1] + 1);
  for (let d = 0; d <= MAX_EDIT_COUNT; d++) {
    trace.push(new Int32Array(d + 1));
    for (let i = 0; i <= d; i++) {
      let x = getStartX(d, i), y = x - (2 * i - d);
      while (x < a.length && y < b.length && a[x] === b[y]) x++, y++;
      trace[d][i] = x;
      if (x < a.length || y < b.length) continue;
      const runs = [];
      for (; d >= 0; d--) {
        const from = getStartX(d, i);
        if (trace[d][i] > from) runs.push([from, from - (2 * i - d), trace[d][i] - from]);
        if (d && !isInsertion(d, i)) i--;
      }
      return runs.reverse();
    }
  }
  return null;
}

// Return the marks of both texts, or null if they have too few tokens in common for a useful diff.
function computeWordDiff(baseline, candidate) {
  const tokens = [baseline, candidate].map(text => [...text.matchAll(TOKEN)]);
  const [a, b] = tokens.map(side => side.map(token => token[0]));
  // Drop runs of one or two tokens inside rewritten text: such chance matches fragment the diff.
  const runs = findCommonRuns(a, b)?.filter(([x, y, length], index, all) => {
    const [lastX, lastY, lastLength] = all[index - 1] ?? [0, 0, 0], [nextX, nextY] = all[index + 1] ?? [a.length, b.length];
    const before = Math.max(x - lastX, y - lastY) - lastLength, after = Math.max(nextX - x, nextY - y) - length;
    return length > 2 || Math.min(before, after) <= length;
  });
  if (!runs) return null;
  const commonCount = runs.reduce((sum, run) => sum + run[2], 0), maxTokenCount = Math.max(a.length, b.length);
  if (maxTokenCount > MAX_SHORT_TOKEN_COUNT && commonCount < Math.max(MIN_COMMON_FRACTION * Math.min(a.length, b.length), maxTokenCount / 10)) return null;
  return [baseline, candidate].map((text, side) => {
    const marks = new Uint8Array(text.length);
    let from = 0;
    for (const run of [...runs, [a.length, b.length, 0]]) {
      const last = tokens[side][run[side] - 1];
      if (run[side] > from) marks.fill(CHANGED, tokens[side][from].index, last.index + last[0].length);
      from = run[side] + run[2];
    }
    return marks;
  });
}

// Findings quote a reply in normal form: case, spacing, apostrophes and digit grouping may differ.
function buildFactPattern(fact) {
  const body = fact.trim().slice(0, 300).replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&")
    .replace(/\s+/g, "\\s+").replace(/['’]/g, "['’]").replace(/\d(?=\d)/g, "$&,?");
  const isWordCharacter = edge => new RegExp(LETTER, "u").test(edge);
  const before = isWordCharacter(fact[0]) ? String.raw`(?<!${LETTER}|\d[.,](?=\d))` : "";
  const after = isWordCharacter(fact.at(-1)) && fact.length <= 300 ? String.raw`(?!${LETTER}|(?<=\d)[.,]\d)` : "";
  return new RegExp(before + body + after, "giu");
}

// `factField` is "lost" for a baseline, and "found" for a candidate.
function markFacts(text, marks, findings, factField) {
  for (const finding of findings.filter(({ signal }) => signal !== "json_types")) {
    for (const fact of finding[factField].filter(value => value.trim())) {
      const matches = [...text.matchAll(buildFactPattern(fact))];
      for (const match of finding.signal.startsWith("answer") ? matches.slice(-1) : matches) {
        marks.fill(FACT, match.index, match.index + match[0].length);
      }
    }
  }
}
