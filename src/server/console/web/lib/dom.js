// Builds elements. Strings only ever become text nodes and attribute values, never markup.

/** @typedef {Node | string | null | undefined | false} Child */
/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: any) => unknown)>} Attributes */

/**
 * An element. An attribute that is a function listens for the event of that name.
 * @template {keyof HTMLElementTagNameMap} T
 * @param {T} tag
 * @param {Attributes} attributes
 * @param {(Child | Child[])[]} children
 * @returns {HTMLElementTagNameMap[T]}
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag)
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === 'function') element.addEventListener(name, value)
    else if (value === true) element.setAttribute(name, '')
    else if (value !== false && value !== null && value !== undefined) element.setAttribute(name, String(value))
  }
  return fill(element, ...children)
}

/**
 * Replaces an element's children.
 * @template {Element} E
 * @param {E} element
 * @param {(Child | Child[])[]} children
 * @returns {E}
 */
export function fill(element, ...children) {
  element.replaceChildren()
  for (const child of children.flat()) if (child) element.append(child)
  return element
}

/** Characters that show as nothing, or that reorder their neighbours. */
const UNSEEN = /[\p{Cc}\p{Bidi_Control}\u200b\u2028\u2029\u2060\ufeff]/gu

/**
 * Text with each character that would not show spelled as an escape.
 * @param {string} text
 */
export function visible(text) {
  return text.replace(UNSEEN, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`)
}

/**
 * A user's name, key or value on one line, kept from reordering what is around it.
 * @param {string} text
 * @param {number} most The characters after which it is cut short.
 */
export function verbatim(text, most = 300) {
  return h('bdi', {}, visible(text.length > most ? `${text.slice(0, most)}…` : text))
}

/**
 * Has the browser save a file.
 * @param {string} name
 * @param {BlobPart} content
 */
export function download(name, content) {
  const url = URL.createObjectURL(new Blob([content], { type: 'application/octet-stream' }))
  h('a', { href: url, download: name }).click()
  setTimeout(() => URL.revokeObjectURL(url), 60_000)
}

/**
 * Calls `action` once calls have stopped coming for a moment, unless the page has been left.
 * @param {AbortSignal} signal
 * @param {() => unknown} action
 */
export function debounced(signal, action, milliseconds = 120) {
  let timer = 0
  return () => {
    clearTimeout(timer)
    timer = window.setTimeout(() => signal.aborted || action(), milliseconds)
  }
}
