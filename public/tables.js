// @ts-check
// Tables on a narrow screen.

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

new MutationObserver(labelCells).observe(document.body, { subtree: true, childList: true });
