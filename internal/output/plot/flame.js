(() => {
  const svg = document.currentScript.closest("svg");
  const frames = svg.querySelector(".frames"), status = svg.querySelector(".status"), axis = svg.querySelector(".axis");
  const left = +frames.dataset.left, span = +frames.dataset.span, char = +frames.dataset.char;
  const hint = "Click a frame to zoom in. Click the bottom one, or press Escape, to zoom out. Press / to search.";
  const boxes = new Map([...frames.children].map(group => {
    const [start, weight, depth] = group.dataset.at.split(" ").map(Number), [title, rect, text] = group.children;
    const tip = title.textContent, cut = tip.lastIndexOf(" (");
    return [group, {group, start, weight, depth, rect, text, tip, colour: rect.getAttribute("fill"), name: tip.slice(0, cut)}];
  }));
  const root = boxes.get(frames.firstElementChild), whole = axis.textContent;

  function fit(text, width) {
    const room = Math.floor(width / char), letters = [...text];
    return room < 3 ? "" : letters.length <= room ? text : letters.slice(0, room - 1).join("") + "\u2026";
  }

  function zoom(target) {
    const end = target.start + target.weight, scale = span / target.weight;
    for (const box of boxes.values()) {
      const from = Math.max(box.start, target.start), to = Math.min(box.start + box.weight, end);
      box.group.style.display = from < to ? "" : "none";
      box.group.style.opacity = box.depth < target.depth ? 0.5 : "";
      if (from < to) {
        const x = left + (from - target.start) * scale, width = (to - from) * scale;
        box.rect.setAttribute("x", x);
        box.rect.setAttribute("width", Math.max(width - 0.5, width / 2));
        box.text.setAttribute("x", x + 3);
        box.text.textContent = fit(box.name, width - 6);
      }
    }
    axis.textContent = target === root ? whole : fit("share of " + target.tip, span);
  }

  // A pattern is a regular expression, or plain text if it is not a valid one. Case counts if it has a capital.
  function matcher(pattern) {
    const folds = pattern === pattern.toLowerCase();
    const contains = name => (folds ? name.toLowerCase() : name).includes(pattern);
    try {
      const expression = new RegExp(pattern, folds ? "i" : "");
      return name => contains(name) || expression.test(name);
    } catch {
      return contains;
    }
  }

  function search(pattern) {
    const matches = matcher(pattern), found = [];
    for (const box of boxes.values()) {
      const isFound = pattern !== "" && box !== root && matches(box.name);
      box.rect.setAttribute("fill", isFound ? "#ee6fe8" : box.colour);
      if (isFound) found.push(box);
    }
    // A match above another adds nothing.
    let weight = 0, reached = 0;
    for (const box of found.sort((a, b) => a.start - b.start || a.depth - b.depth)) {
      if (box.start >= reached) {
        weight += box.weight;
        reached = box.start + box.weight;
      }
    }
    matched.textContent = pattern === "" ? "" : `${+(100 * weight / root.weight).toPrecision(3)}% of all`;
  }

  // These are made here, so that a picture which cannot search does not offer to.
  const html = name => document.createElementNS("http://www.w3.org/1999/xhtml", name);
  const bar = svg.appendChild(document.createElementNS(svg.namespaceURI, "foreignObject"));
  Object.entries({x: left + span - 300, y: 2, width: 300, height: 24}).forEach(([name, n]) => bar.setAttribute(name, n));
  const row = bar.appendChild(html("div")), matched = row.appendChild(html("output")), field = row.appendChild(html("input"));
  row.style.textAlign = "right";
  field.style.cssText = "width:170px;margin-left:8px;font:inherit";
  field.placeholder = "search";
  field.addEventListener("input", () => search(field.value));

  const boxOf = event => boxes.get(event.target.closest("g"));
  frames.addEventListener("click", event => zoom(boxOf(event)));
  frames.addEventListener("mouseover", event => {
    const box = boxOf(event), figures = box.tip.slice(box.name.length);
    box.rect.setAttribute("stroke", "#000");
    status.textContent = fit(box.name, span - figures.length * char) + figures;
  });
  frames.addEventListener("mouseout", event => {
    boxOf(event).rect.removeAttribute("stroke");
    status.textContent = hint;
  });
  document.addEventListener("keydown", event => {
    if (event.key === "Escape" && event.target === field) {
      search(field.value = "");
      field.blur();
    } else if (event.key === "Escape") {
      zoom(root);
    } else if (event.key === "/" && event.target !== field) {
      event.preventDefault();
      field.focus();
    }
  });
  status.textContent = hint;
})();
