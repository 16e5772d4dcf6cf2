// @ts-check
// One rule for every form that writes: a field shows what was typed into it until that is saved, and otherwise what
// the server last said. It holds through refusals, refreshes, other forms and reloads, with or without WASM.
(() => {
  /**
   * @typedef {HTMLInputElement | HTMLSelectElement | HTMLTextAreaElement} Control
   * @typedef {{ version?: string, values: Record<string, string | boolean> }} Typed
   * @typedef {{ forms: Record<string, Typed>, sent: Record<string, Typed["values"]> }} Memory
   */
  const STORAGE_KEY = "plimsoll-typed";
  /** @type {Memory} */
  const memory = JSON.parse(sessionStorage.getItem(STORAGE_KEY) ?? "null") ?? { forms: {}, sent: {} };
  /** A secret is kept while the page lives, and never stored. */
  const SECRET = "secret:";

  function store() {
    const json = JSON.stringify(memory, (key, value) => (key.startsWith(SECRET) ? undefined : value));
    try {
      sessionStorage.setItem(STORAGE_KEY, json);
    } catch {
      // A pasted file can be larger than the storage. It is still kept while the page lives.
    }
  }

  /**
   * @param {unknown} element
   * @returns {element is Control}
   */
  function isControl(element) {
    const controls = "input[name]:not([type=hidden], [type=file]), select[name], textarea[name]";
    return element instanceof HTMLElement && element.matches(controls);
  }

  /** @param {HTMLFormElement} form */
  const formKey = (form) => `${location.pathname} ${form.dataset.key}`;

  /** What a field is for. Its name would not do, since names count rows, and rows move. @param {Element} control */
  function fieldKey(control) {
    const subject = control.closest("[data-subject]")?.getAttribute("data-subject");
    const field = control.getAttribute("data-field") ?? control.getAttribute("name")?.match(/([^[\]]+)\]?$/)?.[1];
    return subject ? `${subject}/${field}` : `${field}`;
  }

  /** @param {Control} control */
  const valueKey = (control) => (control.matches("[type=password], [data-private]") ? SECRET : "") + fieldKey(control);

  /** Between a `datetime-local` value in UTC and one in the reader's zone. @param {string} utc */
  function toLocal(utc) {
    const time = new Date(`${utc}Z`);
    return utc && new Date(time.getTime() - time.getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
  }
  /** @param {string} local */
  const toUtc = (local) => local && new Date(local).toISOString().slice(0, 16);

  /** @param {Control} control */
  function served(control) {
    if (control instanceof HTMLSelectElement) {
      return ([...control.options].find((option) => option.defaultSelected) ?? control.options[0])?.value ?? "";
    }
    if (control instanceof HTMLInputElement && control.type === "checkbox") return control.defaultChecked;
    return control.type === "datetime-local" ? toLocal(control.defaultValue) : control.defaultValue;
  }

  /** @param {Control} control */
  const shown = (control) =>
    control instanceof HTMLInputElement && control.type === "checkbox" ? control.checked : control.value;

  /** @type {(element: Element, name: string, value: string | undefined) => void} */
  function setAttribute(element, name, value) {
    if (!value) element.removeAttribute(name);
    else if (element.getAttribute(name) !== value) element.setAttribute(name, value);
  }

  function fill() {
    for (const form of document.querySelectorAll("form")) {
      if (!form.dataset.key) continue;
      const typed = memory.forms[formKey(form)]?.values ?? {};
      // In a form that edits something, a kept value must not pass for the saved one.
      const isEdit = form.querySelector("input[name=version]") !== null;
      for (const control of [...form.elements].filter(isControl)) {
        const isUnsaved = isEdit && (typed[valueKey(control)] ?? served(control)) !== served(control);
        control.toggleAttribute("data-unsaved", isUnsaved);
        const value = typed[valueKey(control)] ?? served(control);
        if (value !== shown(control))
          Object.assign(control, { [typeof value === "boolean" ? "checked" : "value"]: value });
        if (control.type === "datetime-local" && control.parentElement) {
          const utc = toUtc(control.value);
          setAttribute(control.parentElement, "data-hint", utc !== control.value ? `${utc.replace("T", " ")} UTC` : "");
        }
      }
    }
  }

  /** Whether the refusal that is shown has had the focus. */
  let hasFocused = false;

  /** Puts the refusal beside the field that it is about, if that is on the page. */
  function placeRefusal() {
    const refusal = document.getElementById("refusal");
    const about = refusal?.dataset.about;
    const candidates = refusal?.closest("form")?.elements ?? document.querySelectorAll("main [name]");
    const field = [...candidates].find((control) => about && fieldKey(control) === about && control.checkVisibility());
    for (const old of document.querySelectorAll("[aria-invalid], [data-error]")) {
      for (const name of ["aria-invalid", "aria-describedby", "data-error"]) old.removeAttribute(name);
    }
    if (!refusal?.textContent) {
      hasFocused = false;
      return;
    }
    refusal.toggleAttribute("data-placed", field !== undefined);
    field?.setAttribute("aria-invalid", "true");
    field?.setAttribute("aria-describedby", refusal.id);
    const message = refusal.firstElementChild?.shadowRoot?.textContent || refusal.textContent;
    field?.closest("label, td, fieldset, form")?.setAttribute("data-error", message);
    if (!hasFocused) (field instanceof HTMLElement ? field : refusal).focus();
    hasFocused = true;
  }

  /** @type {(key: string, outcome: "saved" | "outdated" | "refused") => void} */
  function conclude(key, outcome) {
    const typed = memory.forms[key];
    if (typed && outcome === "saved") {
      // What was typed while the form was on its way is still to be sent.
      for (const [field, value] of Object.entries(memory.sent[key] ?? {})) {
        if (typed.values[field] === value) delete typed.values[field];
      }
      if (Object.keys(typed.values).length === 0) delete memory.forms[key];
    }
    // The page now shows the newer state, so the next try is made from that.
    if (typed && outcome !== "refused") delete typed.version;
    delete memory.sent[key];
    store();
    fill();
  }

  addEventListener("input", ({ target }) => {
    if (!isControl(target) || !target.form?.dataset.key) return;
    const version = target.form.querySelector("input[name=version]")?.getAttribute("value") ?? undefined;
    const typed = memory.forms[formKey(target.form)] ?? { values: {} };
    typed.version ??= version;
    typed.values[valueKey(target)] = shown(target);
    if (shown(target) === served(target)) delete typed.values[valueKey(target)];
    memory.forms[formKey(target.form)] = typed;
    if (Object.keys(typed.values).length === 0) delete memory.forms[formKey(target.form)];
    store();
    fill();
  });

  addEventListener("change", async ({ target }) => {
    if (!(target instanceof HTMLInputElement) || !target.dataset.fills) return;
    const field = target.form?.elements.namedItem(target.dataset.fills);
    const file = target.files?.[0];
    if (!(field instanceof HTMLTextAreaElement) || !file) return;
    field.value = await file.text();
    field.dispatchEvent(new Event("input", { bubbles: true }));
  });

  /** @param {SubmitEvent} event */
  function noteSent({ target: form, submitter }) {
    if (!(form instanceof HTMLFormElement)) return;
    if (form.getAttribute("action")?.endsWith("/sign-out")) sessionStorage.removeItem(STORAGE_KEY);
    if (!form.dataset.key) return;
    const only = submitter?.dataset.sends;
    const controls = [...form.elements].filter(isControl).filter((control) => !only || control.name === only);
    memory.sent[formKey(form)] = Object.fromEntries(controls.map((control) => [valueKey(control), shown(control)]));
    store();
    hasFocused = false;
    const question = submitter?.closest("[popover]");
    if (question instanceof HTMLElement) question.hidePopover();
  }
  addEventListener("submit", noteSent, { capture: true });

  /** @param {FormDataEvent} event */
  function completeData({ target: form, formData }) {
    if (!(form instanceof HTMLFormElement) || !form.dataset.key) return;
    // An edit was made from the state in which it began, whatever has been loaded since.
    const version = memory.forms[formKey(form)]?.version;
    if (version) formData.set("version", version);
    for (const control of [...form.elements].filter(isControl)) {
      if (control.type === "datetime-local") formData.set(control.name, toUtc(control.value));
    }
  }
  addEventListener("formdata", completeData, { capture: true });

  for (const outcome of /** @type {const} */ (["saved", "outdated", "refused"])) {
    addEventListener(`form${outcome}`, (event) => {
      const key = Object.keys(memory.sent).find((sent) =>
        sent.endsWith(` ${/** @type {CustomEvent} */ (event).detail}`),
      );
      if (key) conclude(key, outcome);
    });
  }
  // A form that was posted without WASM has led here, with its refusal in the address if there was one.
  const wasRefused = new URLSearchParams(location.search).has("__err");
  for (const key of Object.keys(memory.sent)) conclude(key, wasRefused ? "outdated" : "saved");

  function refresh() {
    fill();
    placeRefusal();
  }
  const attributeFilter = ["value", "checked", "selected", "data-key", "data-field", "data-subject", "data-about"];
  const changes = { subtree: true, childList: true, characterData: true, attributeFilter };
  addEventListener("DOMContentLoaded", () => {
    new MutationObserver(refresh).observe(document.body, changes);
    refresh();
  });
})();
