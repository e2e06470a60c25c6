(() => {
  const svg = document.currentScript.closest("svg");
  const frames = svg.querySelector(".frames"), status = svg.querySelector(".status"), axis = svg.querySelector(".axis");
  const left = +frames.dataset.left, span = +frames.dataset.span, char = +frames.dataset.char;
  const hint = "Click a frame to zoom in. Click the bottom one, or press Escape, to zoom out.";
  const boxes = new Map([...frames.children].map(group => {
    const [start, weight, depth] = group.dataset.at.split(" ").map(Number), [title, rect, text] = group.children;
    const tip = title.textContent, cut = tip.lastIndexOf(" (");
    return [group, {group, start, weight, depth, rect, text, tip, name: tip.slice(0, cut)}];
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
  document.addEventListener("keydown", event => event.key === "Escape" && zoom(root));
  status.textContent = hint;
})();
