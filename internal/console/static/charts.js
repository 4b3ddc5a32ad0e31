// Reading a chart's values with the pointer or the arrow keys.

import { within } from './dom.js';

/**
 * Puts a chart's cursor on a sample.
 * @param {HTMLElement} plot
 * @param {(count: number, current: number) => number} choose
 */
function point(plot, choose) {
  /** @type {string[][]} */
  const readings = JSON.parse(plot.dataset.readings ?? '[]');
  const cursor = cursorOf(plot);
  const chosen = choose(readings.length, cursor.hidden ? readings.length : Number(cursor.dataset.index));
  const index = Math.max(0, Math.min(readings.length - 1, chosen));
  cursor.hidden = false;
  cursor.dataset.index = String(index);
  cursor.style.left = `${(100 * (index + 0.5)) / readings.length}%`;
  cursor.classList.toggle('flipped', index > readings.length / 2);
  cursor.children[0].textContent = readings[index].join('\n');
}

/** @param {HTMLElement} plot */
function cursorOf(plot) {
  return /** @type {HTMLElement} */ (plot.querySelector('.cursor'));
}

/** @param {PointerEvent} event */
function followPointer(event) {
  const plot = within(event, '.plot');
  if (!plot) return;
  const { left, width } = plot.getBoundingClientRect();
  point(plot, (count) => Math.floor((count * (event.clientX - left)) / width));
}

/** @param {KeyboardEvent} event */
function followKeys(event) {
  const plot = within(event, '.plot');
  const step = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity }[event.key];
  if (!plot || !step || event.altKey) return;
  event.preventDefault();
  point(plot, (_, current) => current + step);
}

/** @param {Event} event */
function leave(event) {
  const plot = within(event, '.plot');
  if (plot) cursorOf(plot).hidden = true;
}

export function watchCharts() {
  document.addEventListener('pointermove', followPointer);
  document.addEventListener('keydown', followKeys);
  document.addEventListener('pointerout', leave);
  document.addEventListener('focusout', leave);
}
