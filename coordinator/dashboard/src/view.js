// Pages are descriptions of elements, which `patch` applies to the document. Elements are changed
// in place, so focus, selection and scrolling survive an update. A string is always a text node.

/**
 * @typedef {object} Tag
 * @property {string} name
 * @property {Attributes} attributes
 * @property {(Tag | string)[]} children
 */

/**
 * `key` tells siblings apart, `style` holds CSS properties, and `onNAME` is a listener.
 * @typedef {Record<string, string | number | boolean | null | undefined | Style | Listener>} Attributes
 * @typedef {Record<string, string | number>} Style
 * @typedef {(event: never) => void} Listener
 */

/** @typedef {Tag | string | number | false | null | undefined | Content[]} Content */

const SVG = "http://www.w3.org/2000/svg";

/** @type {WeakMap<Node, Tag>} */
const applied = new WeakMap();

/**
 * @param {string} selector A name and classes, as in `td.number.faint`.
 * @param {Attributes | null} [attributes]
 * @param {Content[]} content
 * @returns {Tag}
 */
export function h(selector, attributes, ...content) {
  const [name, ...classes] = selector.split(".");
  const all = [...classes, attributes?.class].filter(Boolean).join(" ");
  return { name, attributes: { ...attributes, class: all || null }, children: flatten(content) };
}

/**
 * @param {Content} content
 * @returns {(Tag | string)[]}
 */
function flatten(content) {
  if (Array.isArray(content)) return content.flatMap(flatten);
  if (content === false || content === null || content === undefined || content === "") return [];
  return [typeof content === "number" ? String(content) : content];
}

/**
 * Makes `content` the children of `parent`.
 * @param {Element} parent
 * @param {Content} content
 */
export function patch(parent, content) {
  /** @type {Map<string, ChildNode[]>} */
  const spare = new Map();
  for (const node of [...parent.childNodes].reverse()) {
    const kind = kindOf(applied.get(node) ?? "");
    if (!spare.get(kind)?.push(node)) spare.set(kind, [node]);
  }
  const children = flatten(content);
  const nodes = children.map((child) => spare.get(kindOf(child))?.pop() ?? create(parent, child));
  // Removing first keeps the others from being moved, which would take their focus.
  for (const node of [...spare.values()].flat()) node.remove();
  let next = parent.firstChild;
  nodes.forEach((node, index) => {
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
    update(node, children[index]);
  });
}

/** @param {Tag | string} child */
function kindOf(child) {
  return typeof child === "string" ? "" : `${child.name} ${child.attributes.key ?? ""}`;
}

/**
 * @param {Element} parent
 * @param {Tag | string} child
 */
function create(parent, child) {
  if (typeof child === "string") return document.createTextNode(child);
  const isDrawing = child.name === "svg" || parent.namespaceURI === SVG;
  return isDrawing ? document.createElementNS(SVG, child.name) : document.createElement(child.name);
}

/**
 * @param {ChildNode} node
 * @param {Tag | string} child
 */
function update(node, child) {
  if (typeof child === "string") {
    if (node.nodeValue !== child) node.nodeValue = child;
    return;
  }
  const element = /** @type {HTMLElement} */ (node);
  const before = applied.get(node)?.attributes ?? {};
  for (const name of Object.keys({ ...before, ...child.attributes })) {
    const value = child.attributes[name];
    if (name !== "key" && value !== before[name]) assign(element, name, value);
  }
  applied.set(node, child);
  patch(element, child.children);
}

/**
 * @param {HTMLElement} element
 * @param {string} name
 * @param {Attributes[string]} value
 */
function assign(element, name, value) {
  if (name === "style") {
    // The content security policy refuses the attribute, and allows this.
    element.style.cssText = "";
    for (const [property, set] of Object.entries(value ?? {})) element.style.setProperty(property, String(set));
  } else if (name.startsWith("on") || name === "value" || name === "checked") {
    Reflect.set(element, name, value ?? null);
  } else if (value === false || value === null || value === undefined) {
    element.removeAttribute(name);
  } else {
    element.setAttribute(name, value === true ? "" : String(value));
  }
}
