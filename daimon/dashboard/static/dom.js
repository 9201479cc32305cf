// Pages are described with `h`, and `patch` changes the document to match. What is already there
// stays, and so keeps its scroll, focus and selection. A string only ever becomes a text node.

const SVG_TAGS = new Set(["svg", "path"]);

/**
 * `spec` is a tag and its classes, as in "p.muted". The first child may be an object of properties
 * (of attributes, for SVG). Among siblings, one with a `key` follows that key when they reorder.
 */
function h(spec, ...children) {
  const isProps = children[0]?.constructor === Object && !children[0].spec;
  const { key, ...props } = isProps ? children.shift() : {};
  return { spec, key, props, children };
}

function patch(parent, children) {
  const unused = new Map([...parent.childNodes].map((node) => [node.identity, node]));
  const nodes = identified(children).map(([identity, child]) => {
    const node = unused.get(identity) ?? Object.assign(create(child), { identity });
    unused.delete(identity);
    update(node, child);
    return node;
  });
  const kept = new Set(nodes);
  for (const node of [...parent.childNodes]) if (!kept.has(node)) node.remove();
  if (nodes.some((node, index) => node !== parent.childNodes[index])) arrange(parent, nodes);
}

/** A child with no key is known by its place. `false` and `null` hold a place and draw nothing. */
function identified(children, path = "") {
  return children.flatMap((child, index) => {
    if (Array.isArray(child)) return identified(child, `${path}${index}.`);
    return child || child === 0 ? [[`${path}${child.key ?? index} ${child.spec}`, child]] : [];
  });
}

function create({ spec }) {
  if (!spec) return document.createTextNode("");
  const [tag, ...classes] = spec.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  element.classList.add(...classes);
  return element;
}

function update(node, child) {
  if (!child.spec) {
    if (node.data !== String(child)) node.data = child;
    return;
  }
  // A custom element draws its own content.
  if (!node.localName.includes("-")) patch(node, child.children);
  for (const name of Object.keys({ ...node.props, ...child.props })) {
    const value = child.props[name];
    // Compared with the last description and not the element, so that what is half typed stays.
    if (value === node.props?.[name]) continue;
    if (node instanceof SVGElement) node.setAttribute(name, value);
    else node[name] = value ?? null;
  }
  node.props = child.props;
}

/** Moving a node takes away its focus and selection, so the others move around the one in use. */
function arrange(parent, nodes) {
  const holding = (inner) => nodes.find((node) => node.contains(inner));
  const inUse = parent.isConnected && (holding(document.activeElement) ?? holding(getSelection().anchorNode));
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next || node === inUse) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}
