// Chart tooltips. The user selects a sample with the pointer or the arrow keys, and a tooltip shows the sample's values.

import { closestToTarget } from './dom.js';

/**
 * The number of samples by which each key moves a chart's cursor.
 * @type {Record<string, number | undefined>}
 */
const stepByKey = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity };

/**
 * Moves a chart's cursor to a sample, and shows the sample's tooltip.
 * @param {HTMLElement} plot
 * @param {(sampleCount: number, currentIndex: number) => number} chooseIndex Returns the index of the sample to select.
 *   An index that is out of range selects the first or the last sample.
 */
function moveCursor(plot, chooseIndex) {
  /** @type {string[][]} */
  const tooltips = JSON.parse(plot.dataset.tooltips ?? '[]');
  const cursor = cursorOf(plot);
  // A hidden cursor starts just after the last sample, so the first press of an arrow key selects the latest sample.
  const currentIndex = cursor.hidden ? tooltips.length : Number(cursor.dataset.index);
  const chosenIndex = chooseIndex(tooltips.length, currentIndex);
  const index = Math.max(0, Math.min(tooltips.length - 1, chosenIndex));
  cursor.hidden = false;
  cursor.dataset.index = String(index);
  cursor.style.left = `${(100 * (index + 0.5)) / tooltips.length}%`;
  // In the right half of the chart, the tooltip goes to the left of the cursor.
  cursor.classList.toggle('flipped', index > tooltips.length / 2);
  cursor.children[0].textContent = tooltips[index].join('\n');
}

/**
 * Returns a chart's cursor, which is the vertical line that marks the selected sample and holds the tooltip.
 * @param {HTMLElement} plot
 * @returns {HTMLElement}
 */
function cursorOf(plot) {
  return /** @type {HTMLElement} */ (plot.querySelector('.cursor'));
}

/** @param {PointerEvent} event */
function moveCursorToPointer(event) {
  const plot = closestToTarget(event, '.plot');
  if (!plot) return;
  const { left, width } = plot.getBoundingClientRect();
  moveCursor(plot, (sampleCount) => Math.floor((sampleCount * (event.clientX - left)) / width));
}

/** @param {KeyboardEvent} event */
function moveCursorByKey(event) {
  const plot = closestToTarget(event, '.plot');
  const step = stepByKey[event.key];
  if (!plot || !step || event.altKey) return;
  event.preventDefault();
  moveCursor(plot, (_, currentIndex) => currentIndex + step);
}

/** @param {Event} event */
function hideCursor(event) {
  const plot = closestToTarget(event, '.plot');
  if (plot) cursorOf(plot).hidden = true;
}

/** Enables tooltips for every chart, including charts that are added to the page later. */
export function enableChartTooltips() {
  document.addEventListener('pointermove', moveCursorToPointer);
  document.addEventListener('keydown', moveCursorByKey);
  document.addEventListener('pointerout', hideCursor);
  document.addEventListener('focusout', hideCursor);
}
