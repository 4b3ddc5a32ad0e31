// Updates the page in place to match new HTML from the server.
//
// Only the nodes that differ are changed, so a refresh preserves the focus, the text selection, scroll positions
// and any text that the user has typed. An element with a data-keep attribute is not updated at all while
// the attribute's value stays the same. If the value changes, the element is replaced.

/** Attributes that are set in the browser, and so must be kept although the server's HTML does not have them. */
const browserAttributes = ['open', 'aria-busy'];

/**
 * Changes the children of parent to match the children of newParent.
 * @param {Node} parent A node in the page.
 * @param {Node} newParent A node from the new HTML. Some of its children may be moved into the page.
 */
export function patchChildren(parent, newParent) {
  removeObsoleteChildren(parent, newParent);
  // The children before `next` have been patched already.
  let next = parent.firstChild;
  for (const newChild of [...newParent.childNodes]) {
    const match = findMatch(next, newChild);
    if (!match) {
      parent.insertBefore(newChild, next);
      continue;
    }
    // Moving the match would reset its scroll position. To avoid a move, remove the nodes before it that have no id.
    while (next && next !== match && !idOf(next)) {
      next = removeAndGetNext(next);
    }
    if (match === next) {
      next = match.nextSibling;
    } else {
      parent.insertBefore(match, next);
    }
    patchNode(match, newChild);
  }
  while (next) {
    next = removeAndGetNext(next);
  }
}

/**
 * Removes each child of parent that has an id which no child of newParent has. Removing these children first
 * means that the remaining children do not have to be moved past them. A move would reset a child's scroll position.
 * @param {Node} parent
 * @param {Node} newParent
 */
function removeObsoleteChildren(parent, newParent) {
  const newIds = new Set([...newParent.childNodes].map(idOf));
  for (const child of [...parent.childNodes]) {
    const id = idOf(child);
    if (id && !newIds.has(id)) child.remove();
  }
}

/**
 * Returns the node in the page that can be patched to match newNode, or null if there is no such node.
 * If newNode has an id, the search covers start and its later siblings. Otherwise only start is considered.
 * @param {ChildNode | null} start
 * @param {Node} newNode
 * @returns {ChildNode | null}
 */
function findMatch(start, newNode) {
  for (let node = start; node; node = node.nextSibling) {
    if (canPatch(node, newNode)) return node;
    if (!idOf(newNode)) break;
  }
  return null;
}

/**
 * Removes a node from the page, and returns the sibling that followed it.
 * @param {ChildNode} node
 * @returns {ChildNode | null}
 */
function removeAndGetNext(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}

/**
 * @param {Node} node
 * @returns {string} The node's id, or '' if the node has no id.
 */
function idOf(node) {
  return node instanceof Element ? node.id : '';
}

/**
 * @param {Node} node
 * @returns {string | null} The value of the node's data-keep attribute, or null if the node has no such attribute.
 */
function keepValueOf(node) {
  return node instanceof Element ? node.getAttribute('data-keep') : null;
}

/**
 * Reports whether node can be reused for newNode. The two nodes must have the same tag, id and data-keep value.
 * @param {Node} node
 * @param {Node} newNode
 * @returns {boolean}
 */
function canPatch(node, newNode) {
  return node.nodeName === newNode.nodeName && idOf(node) === idOf(newNode) && keepValueOf(node) === keepValueOf(newNode);
}

/**
 * Changes the text, attributes and children of node to match newNode. A node with a data-keep attribute is not changed.
 * @param {Node} node
 * @param {Node} newNode
 */
function patchNode(node, newNode) {
  if (keepValueOf(node) !== null || node.isEqualNode(newNode)) return;
  if (node instanceof Element && newNode instanceof Element) {
    patchAttributes(node, newNode);
    patchChildren(node, newNode);
  } else {
    node.nodeValue = newNode.nodeValue;
  }
}

/**
 * @param {Element} element
 * @param {Element} newElement
 */
function patchAttributes(element, newElement) {
  for (const name of element.getAttributeNames()) {
    if (!newElement.hasAttribute(name) && !browserAttributes.includes(name)) element.removeAttribute(name);
  }
  for (const { name, value } of newElement.attributes) {
    if (element.getAttribute(name) !== value) element.setAttribute(name, value);
  }
}
