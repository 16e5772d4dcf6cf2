// @ts-check
// Search by keyboard.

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
