// @ts-check
// Getting about: search by keyboard, the place to which Back returns, and tables on a narrow screen.

/** @param {KeyboardEvent} event */
function openSearch(event) {
  const isTyping = event.target instanceof Element && event.target.matches("input, textarea, select");
  const isSlash = event.key === "/" && !isTyping;
  if (!isSlash && !(event.key === "k" && (event.ctrlKey || event.metaKey))) return;
  event.preventDefault();
  // A slash is for the page's own search, if it has one.
  const field = document.querySelector(isSlash ? "input[type=search]" : ".everything input");
  const link = document.querySelector("a[aria-keyshortcuts]");
  if (field instanceof HTMLElement) field.focus();
  else if (link instanceof HTMLElement) link.click();
}

/** @param {KeyboardEvent} event */
function walkHits(event) {
  const field = document.querySelector(".everything input");
  if (!(field instanceof HTMLInputElement)) return;
  const hits = [...document.querySelectorAll(".hits a")].filter((hit) => hit instanceof HTMLElement);
  const stops = [field, ...hits];
  const place = event.target instanceof HTMLElement ? stops.indexOf(event.target) : -1;
  const areCurrent = document.querySelector(".hits")?.getAttribute("data-for") === field.value;
  if (place === 0 && event.key === "Enter" && hits.length > 0 && areCurrent) hits[0].click();
  else if (place >= 0 && event.key === "ArrowDown") stops[place + 1]?.focus();
  else if (place >= 0 && event.key === "ArrowUp") stops[place - 1]?.focus();
  else return;
  event.preventDefault();
}

addEventListener("keydown", openSearch);
addEventListener("keydown", walkHits);

// The browser restores the position at once, when the page that was left has not been loaded again yet.
/** @type {Map<string, number>} */
const positions = new Map();
/** @type {number | undefined} */
let wanted;
addEventListener("scroll", () => wanted === undefined && positions.set(location.href, scrollY), { passive: true });
addEventListener("popstate", () => {
  wanted = positions.get(location.href);
});
for (const name of ["wheel", "touchstart", "keydown", "pointerdown"]) {
  addEventListener(
    name,
    () => {
      wanted = undefined;
    },
    { passive: true },
  );
}

/** The stylesheet shows each row as a block, with these labels in place of the headings. */
const phone = matchMedia("(width < 640px)");
function labelCells() {
  for (const table of document.querySelectorAll("table")) {
    const headings = [...(table.tHead?.rows[0].cells ?? [])].map((cell) => cell.textContent ?? "");
    table.toggleAttribute("data-stacked", phone.matches && headings.length > 2);
    for (const row of phone.matches ? table.tBodies[0].rows : []) {
      let column = 0;
      for (const cell of row.cells) {
        cell.dataset.label = cell.colSpan === 1 ? headings[column] : "";
        column += cell.colSpan;
      }
    }
  }
}
phone.addEventListener("change", labelCells);
labelCells();

new MutationObserver(() => {
  labelCells();
  if (wanted !== undefined) scrollTo(0, wanted);
}).observe(document.body, { subtree: true, childList: true });
