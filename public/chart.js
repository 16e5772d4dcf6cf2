// @ts-check
// <plimsoll-chart data-option="…"> draws an ECharts option that the server built.

/**
 * @typedef {{ setOption(option: object): void, resize(): void, dispose(): void }} Drawing
 * @typedef {{ init(element: HTMLElement, theme: object): Drawing }} ECharts
 */
const { echarts } = /** @type {{ echarts: ECharts }} */ (/** @type {unknown} */ (globalThis));
const darkMode = matchMedia("(prefers-color-scheme: dark)");

class PlimsollChart extends HTMLElement {
  static observedAttributes = ["data-option"];

  #surface = document.createElement("div");
  /** @type {Drawing | undefined} */
  #drawing;
  #sizes = new ResizeObserver(() => (this.#drawing ? this.#drawing.resize() : this.#draw()));

  constructor() {
    super();
    this.#surface.style.height = "100%";
    this.attachShadow({ mode: "open" }).append(this.#surface);
  }

  connectedCallback() {
    this.#sizes.observe(this);
    addEventListener("themechange", this.#draw);
    darkMode.addEventListener("change", this.#draw);
  }

  disconnectedCallback() {
    this.#sizes.disconnect();
    removeEventListener("themechange", this.#draw);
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
      legend: { textStyle: { color: muted }, inactiveColor: line, itemWidth: 22, itemHeight: 8 },
      // Drawn on the canvas: HTML tooltips need inline styles, and would read text as markup.
      tooltip: { renderMode: "richText", backgroundColor: surface, borderColor: line, textStyle: { color: text } },
      categoryAxis: axis,
      valueAxis: axis,
      timeAxis: { ...axis, axisLabel: { ...axis.axisLabel, formatter: { month: "{d} {MMM}", day: "{d} {MMM}" } } },
    });
    this.#drawing.setOption({ ...option, animation: false });
  };
}

customElements.define("plimsoll-chart", PlimsollChart);
