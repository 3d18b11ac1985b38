// Filters the findings, keeps a long list short, and opens the finding that a link points to.
(() => {
  // A page with one finding has no filters.
  const form = document.getElementById("filters");
  const FIRST_STORIES = 15;
  const showAll = document.getElementById("show-all");
  const trees = [...document.querySelectorAll(".story")].map((element) => ({
    element,
    findings: [...element.querySelectorAll(".finding")].map((card) => ({
      card,
      nodes: JSON.parse(card.dataset.nodes),
      text: card.textContent.toLowerCase(),
    })),
  }));
  const total = trees.reduce((sum, tree) => sum + tree.findings.length, 0);
  let limit = FIRST_STORIES;

  function update() {
    if (!form) return;
    const words = form.elements.text.value.toLowerCase().split(/\s+/).filter(Boolean);
    const severity = form.elements.severity.value;
    const node = form.elements.node?.value;
    const filtering = Boolean(words.length || severity || node);
    const matches = ({ card, nodes, text }) =>
      (!severity || card.dataset.severity === severity) &&
      (!node || !nodes || nodes.includes(node)) &&
      words.every((word) => text.includes(word));

    let matched = 0;
    let listed = 0;
    let heldBack = 0;
    for (const { element, findings } of trees) {
      const kept = new Set(findings.filter(matches));
      const [cause, ...consequences] = findings;
      matched += kept.size;
      element.hidden = !kept.size || ++listed > limit;
      if (element.hidden) heldBack += kept.size;
      // A cause stays, faded, above the consequences that match.
      cause.card.classList.toggle("context", !kept.has(cause));
      for (const finding of consequences) finding.card.hidden = !kept.has(finding);
      for (const group of element.querySelectorAll(".consequences, .more")) {
        group.hidden = !group.querySelector(".finding:not([hidden])");
        if (filtering && group.matches(".more")) group.open = true;
      }
    }
    form.elements.shown.value = filtering ? `${matched} of ${total} findings match` : `${total} findings`;
    showAll.hidden = !heldBack;
    showAll.textContent = `Show ${heldBack} more`;
    // Each entry of the browser's history keeps its filters, so that Back restores them.
    history.replaceState({ filters: [...new FormData(form)], limit }, "");
  }

  function restore() {
    if (!history.state) {
      update();
      return reveal(location.hash.slice(1));
    }
    for (const [name, value] of history.state.filters) form.elements[name].value = value;
    limit = history.state.limit;
    update();
    document.getElementById(location.hash.slice(1))?.closest(".finding")?.setAttribute("open", "");
  }

  function reveal(id) {
    const card = document.getElementById(id);
    if (!card?.matches(".finding")) return;
    if (card.closest("[hidden]") || card.matches(".context")) {
      form.reset();
      limit = Infinity;
      update();
    }
    for (let fold = card; fold; fold = fold.parentElement.closest("details")) fold.open = true;
    card.querySelector("summary").focus();
    card.scrollIntoView();
  }

  if (form) form.hidden = false;
  form?.addEventListener("input", update);
  form?.addEventListener("submit", (event) => event.preventDefault());
  showAll?.addEventListener("click", () => {
    const next = trees.filter((tree) => tree.element.hidden);
    limit = Infinity;
    update();
    next.find((tree) => !tree.element.hidden).element.querySelector("summary").focus();
  });
  // A link to where the page already is changes no history.
  addEventListener("click", (event) => {
    if (event.target.closest("a")?.getAttribute("href") === location.hash) reveal(location.hash.slice(1));
  });
  addEventListener("popstate", restore);
  restore();
})();
