// Compares two texts line by line.

// The table of common subsequences is quadratic. Past this, the changed middle is shown as replaced whole.
const MOST_CELLS = 4_000_000;

const linesOf = (text) => (text ? text.replace(/\r?\n$/, "").split(/\r?\n/) : []);

/** Every line of both, in order, as `{sign, text}`. The sign is "-", "+" or " ". */
export function diffLines(before, after) {
  const [old, now] = [linesOf(before), linesOf(after)];
  const shortest = Math.min(old.length, now.length);
  let head = 0;
  let tail = 0;
  while (head < shortest && old[head] === now[head]) head++;
  while (head + tail < shortest && old.at(-1 - tail) === now.at(-1 - tail)) tail++;
  return [
    ...signed(" ", old.slice(0, head)),
    ...middle(old.slice(head, old.length - tail), now.slice(head, now.length - tail)),
    ...signed(" ", old.slice(old.length - tail)),
  ];
}

const signed = (sign, lines) => lines.map((text) => ({ sign, text }));

function middle(old, now) {
  if (old.length * now.length > MOST_CELLS) return [...signed("-", old), ...signed("+", now)];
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
      lines.push({ sign: " ", text: old[i++] });
      j++;
    } else if (common[i + 1][j] >= common[i][j + 1]) lines.push({ sign: "-", text: old[i++] });
    else lines.push({ sign: "+", text: now[j++] });
  }
  return [...lines, ...signed("-", old.slice(i)), ...signed("+", now.slice(j))];
}
