// @ts-check
// <local-times> shows the UTC times in its text in the reader's zone, with UTC on hover. The text itself stays as the
// server wrote it, for hydration and for readers without JavaScript.

const MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];
const UTC_TIME = /(\d{1,2} [A-Z][a-z]{2} \d{4}, \d\d:\d\d UTC)/;
const clock = new Intl.DateTimeFormat("en-GB", { hour: "2-digit", minute: "2-digit", timeZoneName: "short" });
const zone = clock.resolvedOptions().timeZone;
document.documentElement.style.setProperty("--zone", JSON.stringify(zone));

/** @param {string} utc */
function local(utc) {
  const [day, month, year, hour, minute] = utc.split(/[ ,:]+/);
  const time = new Date(Date.UTC(Number(year), MONTHS.indexOf(month), Number(day), Number(hour), Number(minute)));
  const element = document.createElement("time");
  element.dateTime = time.toISOString();
  element.title = utc;
  element.textContent = `${time.getDate()} ${MONTHS[time.getMonth()]} ${time.getFullYear()}, ${clock.format(time)}`;
  return element;
}

class LocalTimes extends HTMLElement {
  #shown = this.attachShadow({ mode: "open" });

  constructor() {
    super();
    new MutationObserver(() => this.connectedCallback()).observe(this, {
      subtree: true,
      childList: true,
      characterData: true,
    });
  }

  connectedCallback() {
    const parts = (this.textContent ?? "").split(UTC_TIME);
    this.#shown.replaceChildren(...parts.map((part, index) => (index % 2 === 1 ? local(part) : part)));
  }
}

if (zone !== "UTC") customElements.define("local-times", LocalTimes);
