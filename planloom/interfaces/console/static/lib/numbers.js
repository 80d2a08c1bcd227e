// A column of numbers as people read one: with its unit, and with the same number of decimals in every row.

const MOST_DECIMALS = 6;
const CURRENCY_SIGN = /^\p{Lu}{0,3}\p{Sc}$/u;
const CURRENCY_CODE = /^[A-Z]{3}$/;

/** The decimals that show it, apart from a float's noise. Past the most, as for a third, those of its first digits. */
function decimalsOf(value) {
  const noise = Math.min(Math.abs(value) * 1e-11, 1e-4);
  for (let decimals = 0; decimals <= MOST_DECIMALS; decimals++)
    if (Math.abs(value.toFixed(decimals) - value) <= noise) return decimals;
  return Math.min(Math.max(2, 2 - Math.floor(Math.log10(Math.abs(value)))), MOST_DECIMALS);
}

const isNumber = (value) => typeof value === "number" || /^-?\d+(\.\d+)?$/.test(value);

/** A unit that is a word, such as "thousands", is for the column's heading. */
export const isUnitInCells = (unit) => unit === "%" || CURRENCY_SIGN.test(unit) || CURRENCY_CODE.test(unit);

/**
 * Gives a function from one of `values` to its text, or to null if it is no number. Whole numbers with no unit are left
 * as they are, because they may be years or ids. Digits that came as text are never put through a float.
 */
export function numberFormat(values, unit) {
  const isPercent = unit === "%";
  // A float can't hold the last digits of a long decimal, so those are counted as they are written.
  const written = (value) => (typeof value === "string" && !isPercent && /\.(\d*[1-9])/.exec(value)?.[1].length) || 0;
  const neededBy = (value) =>
    written(value) > 0 && written(value) <= MOST_DECIMALS ? written(value) : decimalsOf(value * (isPercent ? 100 : 1));
  const needed = values.filter(isNumber).map(neededBy);
  const isMoney = isUnitInCells(unit) && !isPercent;
  const most = Math.max(0, ...needed);
  const decimals = isMoney && most ? Math.max(most, 2) : most;
  const digits = new Intl.NumberFormat("en-US", {
    style: isPercent ? "percent" : "decimal",
    minimumFractionDigits: decimals,
    maximumFractionDigits: decimals,
    useGrouping: Boolean(decimals || unit),
  });
  return (value) => {
    if (!isNumber(value) || !Number.isFinite(Number(value))) return null;
    let text = digits.format(value);
    if (Number(value) !== 0 && !/[1-9]/.test(text))
      text = isPercent ? `${(value * 100).toExponential(2)}%` : Number(value).toExponential(2);
    if (typeof value === "number" && Math.abs(value) >= 1e21) text = String(value);
    if (CURRENCY_SIGN.test(unit)) return text.replace(/^-?/, (sign) => sign + unit);
    return isMoney ? `${text}\u00a0${unit}` : text;
  };
}
