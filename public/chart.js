// @ts-check
// <plimsoll-chart data-option="…"> draws an ECharts option that the server built.

/**
 * @typedef {object} Drawing
 * @property {string} group
 * @property {(option: object) => void} setOption
 * @property {() => void} resize
 * @property {() => void} dispose
 * @property {(area: "grid", pixel: number[]) => boolean} containPixel
 * @property {(axis: { xAxisIndex: 0 }, pixel: number) => number} convertFromPixel
 * @typedef {{ init(element: HTMLElement, theme: object): Drawing, connect(group: string): void }} ECharts
 */
const { echarts } = /** @type {{ echarts: ECharts }} */ (/** @type {unknown} */ (globalThis));
const darkMode = matchMedia("(prefers-color-scheme: dark)");

/** As the server places it. */
const LEGEND_TOP = 246;
const NARROW_PIXELS = 480;
/** A shorter drag is a click. */
const LEAST_DRAG_PIXELS = 8;
const LEAST_RANGE_MILLISECONDS = 30 * 60_000;
/** A report has no server behind it to draw another range. */
const canZoom = !document.body.classList.contains("report");
/** @type {WeakMap<Element, string>} */
const groups = new WeakMap();
let groupCount = 0;

/** The times that the address asks every chart to show, in milliseconds. */
function range() {
  const query = new URLSearchParams(location.search);
  const [min, max] = ["from", "to"].map((name) => Date.parse(query.get(name) ?? ""));
  return min < max ? { min, max } : undefined;
}

/** Follows a link, so that the router or the browser loads the range at full resolution. @param {number[]} ends */
function showRange(ends) {
  const link = document.createElement("a");
  const address = new URL(location.href);
  for (const name of ["from", "to", "hours"]) address.searchParams.delete(name);
  for (const [index, time] of ends.entries()) {
    address.searchParams.set(["from", "to"][index], `${new Date(time).toISOString().slice(0, 16)}Z`);
  }
  link.href = address.href;
  link.dataset.noscroll = "true";
  document.body.append(link);
  link.click();
  link.remove();
}

const addresses = /** @type {{ navigation?: EventTarget }} */ (/** @type {unknown} */ (globalThis)).navigation;

class PlimsollChart extends HTMLElement {
  static observedAttributes = ["data-option"];

  #surface = document.createElement("div");
  #selection = document.createElement("div");
  #reset = document.createElement("button");
  #isOverTime = false;
  /** @type {Drawing | undefined} */
  #drawing;
  #sizes = new ResizeObserver(() => (this.#drawing ? this.#drawing.resize() : this.#draw()));

  constructor() {
    super();
    this.#surface.style.height = "100%";
    this.#selection.part.add("selection");
    this.#selection.hidden = true;
    this.#reset.part.add("reset");
    this.#reset.textContent = "Reset zoom";
    // The chart is one image to assistive technology, and Back or the range's links do the same.
    this.#reset.tabIndex = -1;
    this.#reset.addEventListener("click", () => showRange([]));
    this.#surface.addEventListener("pointerdown", (event) => this.#drag(event));
    this.attachShadow({ mode: "open" }).append(this.#surface, this.#selection);
  }

  /** Dragging across a chart over time zooms every such chart on the page. @param {PointerEvent} start */
  #drag(start) {
    const drawing = this.#drawing;
    const { left, top } = this.getBoundingClientRect();
    const isInside = drawing?.containPixel("grid", [start.clientX - left, start.clientY - top]);
    if (!drawing || !isInside || !canZoom || !this.#isOverTime || start.button !== 0) return;
    const dragging = new AbortController();
    const { signal } = dragging;
    /** @param {PointerEvent} event */
    const pixels = (event) => [start, event].map(({ clientX }) => clientX - left).sort((a, b) => a - b);
    /** @param {PointerEvent} event */
    const follow = (event) => {
      const [from, to] = pixels(event);
      Object.assign(this.#selection.style, { left: `${from}px`, width: `${to - from}px` });
      this.#selection.hidden = false;
    };
    /** @param {PointerEvent} event */
    const end = (event) => {
      dragging.abort();
      this.#selection.hidden = true;
      const [from, to] = pixels(event);
      if (event.type === "pointercancel" || to - from < LEAST_DRAG_PIXELS) return;
      const [min, max] = [from, to].map((pixel) => drawing.convertFromPixel({ xAxisIndex: 0 }, pixel));
      showRange([min, Math.max(max, min + LEAST_RANGE_MILLISECONDS)]);
    };
    addEventListener("pointermove", follow, { signal });
    addEventListener("pointerup", end, { signal });
    addEventListener("pointercancel", end, { signal });
  }

  /** The charts over time in one card share a cursor. @param {Drawing} drawing */
  #shareCursor(drawing) {
    const card = this.closest("section") ?? document.body;
    drawing.group = groups.get(card) ?? `card-${groupCount++}`;
    groups.set(card, drawing.group);
    echarts.connect(drawing.group);
  }

  connectedCallback() {
    this.#sizes.observe(this);
    addEventListener("themechange", this.#draw);
    addresses?.addEventListener("currententrychange", this.#draw);
    darkMode.addEventListener("change", this.#draw);
  }

  disconnectedCallback() {
    this.#sizes.disconnect();
    removeEventListener("themechange", this.#draw);
    addresses?.removeEventListener("currententrychange", this.#draw);
    darkMode.removeEventListener("change", this.#draw);
    this.#erase();
  }

  /** @type {(name: string, before: string | null, after: string | null) => void} */
  attributeChangedCallback(_name, before, after) {
    if (this.#drawing && before !== after) this.#draw();
  }

  #erase() {
    this.#drawing?.dispose();
    this.#drawing = undefined;
  }

  /** A canvas knows no CSS, so the stylesheet's colour tokens are resolved here. @param {string} token */
  #colour(token) {
    this.#surface.style.color = token;
    return getComputedStyle(this.#surface).color;
  }

  #draw = () => {
    this.#erase();
    if (this.clientWidth === 0) return;
    const option = JSON.parse(this.dataset.option ?? "{}", (key, value) =>
      /color$/i.test(key) && typeof value === "string" ? this.#colour(value) : value,
    );
    const [text, muted, line, surface] = ["text", "muted", "line", "surface"].map((name) =>
      this.#colour(`var(--${name})`),
    );
    const axis = {
      axisLine: { lineStyle: { color: line } },
      axisTick: { show: false },
      axisLabel: { color: muted, hideOverlap: true },
      nameTextStyle: { color: muted, align: "right" },
      splitLine: { lineStyle: { color: line } },
    };
    this.#drawing = echarts.init(this.#surface, {
      textStyle: { fontFamily: getComputedStyle(this).fontFamily },
      legend: { textStyle: { color: muted }, inactiveColor: line, itemWidth: 18, itemHeight: 8, itemGap: 8 },
      // Drawn on the canvas: HTML tooltips need inline styles, and would read text as markup.
      tooltip: { renderMode: "richText", backgroundColor: surface, borderColor: line, textStyle: { color: text } },
      categoryAxis: axis,
      valueAxis: axis,
      timeAxis: { ...axis, axisLabel: { ...axis.axisLabel, formatter: { month: "{d} {MMM}", day: "{d} {MMM}" } } },
    });
    const firstAxis = [option.xAxis].flat()[0];
    this.#isOverTime = firstAxis?.type === "time";
    const zoom = this.#isOverTime && canZoom ? range() : undefined;
    if (zoom) Object.assign(firstAxis, zoom);
    if (zoom) this.shadowRoot?.append(this.#reset);
    else this.#reset.remove();
    if (this.#isOverTime && this.clientWidth < NARROW_PIXELS) firstAxis.splitNumber = 2;
    // Room above the replica count, which would otherwise run along the chart's edge.
    const countAxis = [option.yAxis].flat()[1];
    if (countAxis) countAxis.boundaryGap = [0, "20%"];
    // A narrow legend has more rows.
    const legendHeight = this.clientHeight - LEGEND_TOP;
    for (const grid of [option.grid ?? []].flat()) grid.bottom = legendHeight + 28;
    this.#drawing.setOption({ ...option, animation: false });
    if (this.#isOverTime) this.#shareCursor(this.#drawing);
  };
}

customElements.define("plimsoll-chart", PlimsollChart);
