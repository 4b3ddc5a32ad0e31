// Putting the server's HTML into the page.

/**
 * Returns an element that is known to be there.
 * @param {string} id
 */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * Returns the element that an event happened in, if it matches.
 * @param {Event} event
 * @param {string} selector
 * @returns {HTMLElement | null}
 */
export function within(event, selector) {
  return event.target instanceof Element ? event.target.closest(selector) : null;
}

/** @param {string} html from the console's own templates, which have escaped all that is not theirs */
export function parse(html) {
  const template = document.createElement('template');
  template.innerHTML = html;
  return template.content;
}

/**
 * Gives a node the children of another by changing only what differs, so that focus, selection,
 * scrolling and what has been typed survive. An element with data-keep is left alone while that stays the same.
 * @param {Node} node
 * @param {Node} model
 */
export function patch(node, model) {
  // With these gone first, what stays need not move, which would reset its scrolling.
  const ids = new Set([...model.childNodes].map(idOf));
  for (const child of [...node.childNodes]) {
    if (idOf(child) && !ids.has(idOf(child))) child.remove();
  }
  let next = node.firstChild;
  for (const wanted of [...model.childNodes]) {
    let match = next;
    while (match && !alike(match, wanted)) match = idOf(wanted) ? match.nextSibling : null;
    // Nor need it move to pass what has no id.
    while (match && next && next !== match && !idOf(next)) next = drop(next);
    if (match && match === next) next = match.nextSibling;
    else node.insertBefore(match ?? wanted, next);
    if (match) update(match, wanted);
  }
  while (next) next = drop(next);
}

/**
 * Removes a node, and returns the one after it.
 * @param {ChildNode} node
 */
function drop(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}

/** @param {Node} node */
function idOf(node) {
  return node instanceof Element ? node.id : '';
}

/** @param {Node} node */
function keptAs(node) {
  return node instanceof Element ? node.getAttribute('data-keep') : null;
}

/**
 * @param {Node} a
 * @param {Node} b
 */
function alike(a, b) {
  return a.nodeName === b.nodeName && idOf(a) === idOf(b) && keptAs(a) === keptAs(b);
}

/**
 * @param {Node} node
 * @param {Node} model
 */
function update(node, model) {
  if (keptAs(node) !== null || node.isEqualNode(model)) return;
  if (!(node instanceof Element && model instanceof Element)) {
    node.nodeValue = model.nodeValue;
    return;
  }
  for (const name of node.getAttributeNames()) {
    if (!model.hasAttribute(name) && name !== 'open' && name !== 'aria-busy') node.removeAttribute(name);
  }
  for (const { name, value } of model.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  patch(node, model);
}
