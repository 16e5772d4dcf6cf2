// @ts-check
// The controls that must work without WASM. Loaded before the first paint, so the theme never flashes.
(() => {
  const root = document.documentElement;
  const THEME_KEY = "plimsoll-theme";
  const savedTheme = localStorage.getItem(THEME_KEY);
  if (savedTheme) root.dataset.theme = savedTheme;

  function switchTheme() {
    const isDark = root.dataset.theme
      ? root.dataset.theme === "dark"
      : matchMedia("(prefers-color-scheme: dark)").matches;
    root.dataset.theme = isDark ? "light" : "dark";
    localStorage.setItem(THEME_KEY, root.dataset.theme);
    dispatchEvent(new Event("themechange"));
  }

  /** @param {HTMLElement} button */
  async function copy(button) {
    const text = button.nextElementSibling;
    if (!text) return;
    // Selected first: browsers offer no clipboard over plain HTTP, and Ctrl+C then still works.
    getSelection()?.selectAllChildren(text);
    if (!navigator.clipboard) return;
    await write(button, text.textContent ?? "");
  }

  /** @param {HTMLElement} button */
  async function copyLink(button) {
    const link = new URL(button.dataset.link ?? "", location.href).href;
    if (navigator.clipboard) await write(button, link);
    else prompt("Copy this link", link);
  }

  /** @type {(button: HTMLElement, text: string) => Promise<void>} */
  async function write(button, text) {
    await navigator.clipboard.writeText(text);
    button.dataset.done = "";
    setTimeout(() => delete button.dataset.done, 2000);
  }

  addEventListener("click", ({ target }) => {
    const button = target instanceof Element ? target.closest("button") : null;
    if (button?.dataset.action === "switch-theme") switchTheme();
    if (button?.dataset.action === "copy") copy(button);
    if (button?.dataset.action === "copy-link") copyLink(button);
  });
})();
