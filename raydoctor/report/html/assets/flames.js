// Draws each profile as a zoomable flame graph, when it is first opened. A frame is [name, samples, children].
(() => {
  const ROW_HEIGHT = 20;
  // As shares of the width. What lies below a sliver appears once it is zoomed to.
  const NARROWEST = 0.002;
  const SLIVER = 0.015;

  function link([name, samples, children], parent) {
    const frame = { name, samples, parent, depth: parent ? parent.depth + 1 : 0 };
    frame.children = children.map((child) => link(child, frame));
    return frame;
  }

  function hue(name) {
    let hash = 0;
    for (const character of name) hash = (hash * 31 + character.codePointAt(0)) % 997;
    return 8 + (hash % 44);
  }

  function flameGraph(profile) {
    const canvas = profile.querySelector(".flame");
    const readout = profile.querySelector(".readout samp");
    const root = link(JSON.parse(profile.querySelector("script").textContent), null);
    const buttons = new Map();

    function describe(frame) {
      const share = ((100 * frame.samples) / root.samples).toFixed(1);
      return `${share}% (${frame.samples.toLocaleString("en")}) ${frame.name}`;
    }

    function add(frame, left, width) {
      const button = document.createElement("button");
      button.textContent = frame.name;
      button.title = describe(frame);
      button.tabIndex = -1;
      button.style.setProperty("--hue", hue(frame.name));
      button.style.top = `${frame.depth * ROW_HEIGHT}px`;
      button.style.left = `${100 * left}%`;
      button.style.width = `${100 * width}%`;
      button.onclick = () => zoom(frame).focus();
      button.onkeydown = (event) => move(event, frame);
      button.onmouseenter = button.onfocus = () => (readout.textContent = button.title);
      buttons.set(frame, button);
      return button;
    }

    function addTree(frame, left, scale) {
      const button = add(frame, left, frame.samples * scale);
      if (frame.samples * scale < SLIVER) {
        button.className = "sliver";
        return;
      }
      for (const child of frame.children) {
        if (child.samples * scale >= NARROWEST) addTree(child, left, scale);
        left += child.samples * scale;
      }
    }

    function zoom(top) {
      buttons.clear();
      for (let frame = top.parent; frame; frame = frame.parent) add(frame, 0, 1).className = "ancestor";
      addTree(top, 0, 1 / top.samples);
      canvas.replaceChildren(...buttons.values());
      canvas.style.height = `${(1 + Math.max(...[...buttons.keys()].map((f) => f.depth))) * ROW_HEIGHT + 2}px`;
      readout.textContent = describe(top);
      // One tab stop for the whole graph.
      buttons.get(top).tabIndex = 0;
      return buttons.get(top);
    }

    function move(event, frame) {
      const row = [...buttons.keys()].filter((other) => other.depth === frame.depth);
      const targets = {
        ArrowUp: frame.parent,
        ArrowDown: frame.children.find((child) => buttons.has(child)),
        ArrowLeft: row[row.indexOf(frame) - 1],
        ArrowRight: row[row.indexOf(frame) + 1],
      };
      if (event.key === "Escape") {
        zoom(root).focus();
      } else if (event.key in targets) {
        event.preventDefault();
        const next = buttons.get(targets[event.key]);
        if (!next) return;
        buttons.get(frame).tabIndex = -1;
        next.tabIndex = 0;
        next.focus();
      }
    }

    zoom(root);
  }

  for (const profile of document.querySelectorAll(".profile")) {
    if (profile.open) flameGraph(profile);
    else profile.addEventListener("toggle", () => flameGraph(profile), { once: true });
  }
})();
