// Formats the search results. Sphinx defines `Scorer` and `Search` after this file is loaded.
document.addEventListener("DOMContentLoaded", () => {
  const capitalize = (word) => word[0].toUpperCase() + word.slice(1);

  // Both papers have a Figure 3: name the paper in the title, and rank the thesis first.
  Scorer.score = (result) => {
    const [, title, anchor, , score] = result;
    const [, paper, kind, number] = anchor.match(/^#(\w+)-(table|figure)-(\d+)$/) ?? [];
    if (!paper) return score;
    result[1] = `${capitalize(paper)}, ${capitalize(kind)} ${number}: ${title.replace(/^\d+\. /, "")}`;
    return score + (paper === "vegter" ? 0.5 : 0);
  };

  // Excerpts come from prose or captions, never from code, TeX or table cells.
  Search.htmlToText = (html, anchor) => {
    const page = new DOMParser().parseFromString(html, "text/html");
    const excludedSelector = "pre, details.code, .rerun, .math, .sig, .headerlink, .results tr, script";
    page.querySelectorAll(excludedSelector).forEach((element) => element.remove());
    const container = page.getElementById(anchor.slice(1))?.closest("table, figure, section");
    const caption = container?.querySelector(":scope > :is(caption, figcaption)");
    return (caption ?? container ?? page.querySelector("article")).textContent;
  };
});
