// Views describe elements with h, and render changes the page to match. Elements that stay are kept, and with
// them focus, selection and scroll positions. A string only ever becomes a text node or an attribute's value.

const svgNamespace = "http://www.w3.org/2000/svg";

/** The description that each element was last brought in line with. */
const described = new WeakMap();

/**
 * Describes an element. The selector is a tag and its classes, such as "a.button". Props are attributes, except
 * for key (its identity among its siblings), on* (handlers) and vars (CSS variables). They may be left out.
 * Children may be nested lists; null, undefined, false and "" are skipped.
 */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const { key, ...props } = rest[0]?.constructor === Object ? rest.shift() : {};
  props.class = [...classes, props.class].filter(Boolean).join(" ") || null;
  return new Description(tag, key, props, rest);
}

class Description {
  constructor(tag, key, props, children) {
    Object.assign(this, { tag, props, children, identity: `${tag} ${key ?? props.class?.split(" ")[0]}` });
  }
}

/** Makes an element's children match their descriptions. */
export function render(parent, ...children) {
  const wanted = children.flat(Infinity).filter((child) => child || child === 0);
  const spare = Map.groupBy(parent.childNodes, (node) => described.get(node)?.identity);
  const nodes = wanted.map((child) => spare.get(child.identity)?.shift() ?? create(parent, child));
  for (const node of [...spare.values()].flat()) node.remove();

  let next = parent.firstChild;
  nodes.forEach((node, at) => {
    update(node, wanted[at]);
    // To move an element is to take its focus, so the others move around the one that has it.
    if (node === next || node.contains(document.activeElement)) next = node.nextSibling;
    else parent.insertBefore(node, next);
  });
}

function create(parent, child) {
  if (!(child instanceof Description)) return document.createTextNode("");
  if (child.tag === "svg" || parent.namespaceURI === svgNamespace) return document.createElementNS(svgNamespace, child.tag);
  return document.createElement(child.tag);
}

function update(node, child) {
  if (!(child instanceof Description)) {
    if (node.data !== String(child)) node.data = child;
    return;
  }
  const before = described.get(node)?.props ?? {};
  for (const name in { ...before, ...child.props }) {
    if (before[name] !== child.props[name]) setProp(node, name, child.props[name]);
  }
  described.set(node, child);
  // A custom element draws its own content.
  if (!child.tag.includes("-")) render(node, child.children);
}

function setProp(element, name, value) {
  if (name.startsWith("on")) {
    // A handler that happened to return false would cancel its event.
    element[name] = value && ((event) => void value(event));
  } else if (name === "vars") {
    for (const variable in value) element.style.setProperty(`--${variable}`, value[variable]);
  } else if (name === "value") {
    // What is being typed is newer than any description.
    if (element !== document.activeElement) element.value = value;
  } else if (value === null || value === undefined || value === false) {
    element.removeAttribute(name);
  } else {
    element.setAttribute(name, value === true ? "" : value);
  }
}
