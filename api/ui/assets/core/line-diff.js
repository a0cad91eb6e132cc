// Which lines differ between two texts.

const context = 3;
/** The most pairs of lines that are compared. Beyond it, all between the first and the last change counts as changed. */
const mostPairs = 4_000_000;

/** Returns [type, text] pairs: Added and Deleted lines, Same ones around them, and a Gap for each stretch left out. */
export function lineDiff(before, after) {
  const [old, now] = [before, after].map((text) => (text ? text.split("\n") : []));
  let [head, tail] = [0, 0];
  const shorter = Math.min(old.length, now.length);
  while (head < shorter && old[head] === now[head]) head++;
  while (head + tail < shorter && old.at(-1 - tail) === now.at(-1 - tail)) tail++;
  const lines = [
    ...marked("Same", old.slice(0, head)),
    ...aligned(old.slice(head, old.length - tail), now.slice(head, now.length - tail)),
    ...marked("Same", old.slice(old.length - tail)),
  ];
  const shown = lines.map((_, at) => lines.slice(Math.max(0, at - context), at + context + 1).some(([type]) => type !== "Same"));
  return lines.flatMap((line, at) => (shown[at] ? [line] : at === 0 || shown[at - 1] ? [["Gap", "…"]] : []));
}

const marked = (type, lines) => lines.map((line) => [type, line]);

/** Lines two lists up along their longest common subsequence. */
function aligned(old, now) {
  if (old.length * now.length > mostPairs) return [...marked("Deleted", old), ...marked("Added", now)];
  // common[i][j] is how many lines old from i on has in common with now from j on.
  const common = Array.from({ length: old.length + 1 }, () => new Uint16Array(now.length + 1));
  for (let i = old.length - 1; i >= 0; i--) {
    for (let j = now.length - 1; j >= 0; j--) {
      common[i][j] = old[i] === now[j] ? common[i + 1][j + 1] + 1 : Math.max(common[i + 1][j], common[i][j + 1]);
    }
  }
  const lines = [];
  let [i, j] = [0, 0];
  while (i < old.length && j < now.length) {
    if (old[i] === now[j]) {
      lines.push(["Same", old[i++]]);
      j++;
    } else {
      lines.push(common[i + 1][j] >= common[i][j + 1] ? ["Deleted", old[i++]] : ["Added", now[j++]]);
    }
  }
  return [...lines, ...marked("Deleted", old.slice(i)), ...marked("Added", now.slice(j))];
}
