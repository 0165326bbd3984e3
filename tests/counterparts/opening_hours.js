// Reads opening hours and moments as JSON, and prints for each of the hours when they are not closed,
// as a string of 0 and 1, or null if the reference evaluator refuses them.
import { readFileSync } from "node:fs";
import OpeningHours from "opening_hours";

const { hours, moments } = JSON.parse(readFileSync(0, "utf8"));

function evaluate(text) {
  try {
    const rules = new OpeningHours(text);
    const isOpen = (date) => rules.getState(date) || rules.getUnknown(date);
    return moments.map((ms) => Number(isOpen(new Date(ms)))).join("");
  } catch {
    return null;
  }
}

console.log(JSON.stringify(hours.map(evaluate)));
