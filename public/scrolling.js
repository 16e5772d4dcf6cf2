// @ts-check
// The place to which Back returns.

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

new MutationObserver(() => wanted !== undefined && scrollTo(0, wanted)).observe(document.body, {
  subtree: true,
  childList: true,
});
