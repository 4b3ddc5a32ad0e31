// Helpers that find elements and parse HTML.

/**
 * Returns the element that has an id. The caller must know that the element exists.
 * @param {string} id
 * @returns {HTMLElement}
 */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * Returns an event's target if it matches a selector, or else the target's nearest ancestor that matches.
 * @param {Event} event
 * @param {string} selector
 * @returns {HTMLElement | null} Null if neither the target nor any ancestor matches.
 */
export function closestToTarget(event, selector) {
  return event.target instanceof Element ? event.target.closest(selector) : null;
}

/**
 * Parses HTML without sanitizing it.
 * @param {string} html Must come from the console's server-side templates, which escape all untrusted text.
 * @returns {DocumentFragment}
 */
export function parseHTML(html) {
  const template = document.createElement('template');
  template.innerHTML = html;
  return template.content;
}
