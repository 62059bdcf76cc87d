// The address holds all that a page shows, after the #, so that any view can be bookmarked.

/** @typedef {Record<string, string | number | null | undefined>} Fields */

/**
 * What a page is given.
 * @typedef {object} Context
 * @property {import('./api.js').Session} session
 * @property {string} scope As `bucket.scope`.
 * @property {AbortSignal} signal Aborts when the page is left.
 * @property {(name: string) => import('./api.js').Collection | undefined} collection One of the scope's.
 * @property {(follow: (changed: string[]) => boolean) => void} onAddress Lets the page follow a link by itself, if it
 *   can, given the fields that differ.
 */

export const DEFAULT_SCOPE = 'default._default'

/** @param {Fields} fields Those that are empty are left out. */
export function encode(fields) {
  const given = Object.entries(fields).filter(([, value]) => value !== null && value !== undefined && value !== '')
  return new URLSearchParams(given.map(([name, value]) => [name, String(value)])).toString()
}

export function address(hash = location.hash) {
  const [, page = '', query = ''] = /^#\/([^?]*)\??(.*)$/.exec(hash) ?? []
  return { page, fields: Object.fromEntries(new URLSearchParams(query)) }
}

/**
 * @param {string} name
 * @returns {string}
 */
export const field = (name) => address().fields[name] ?? ''

/**
 * A link to a page, in the present scope unless the fields name another.
 * @param {string} page
 * @param {Fields} fields
 */
export function link(page, fields = {}) {
  const query = encode({ scope: field('scope'), ...fields })
  return `#/${page}${query && '?'}${query}`
}

/**
 * A link to the present view, with some fields changed.
 * @param {Fields} fields
 */
export const linkWith = (fields) => link(address().page, { ...address().fields, ...fields })

/** The address of what is showing. */
export let shown = location.hash

export function markShown() {
  shown = location.hash
}

/**
 * Notes in the address what the page has already changed.
 * @param {Fields} fields
 */
export function remember(fields, { asStep = false } = {}) {
  const hash = linkWith(fields)
  if (hash !== location.hash) history[asStep ? 'pushState' : 'replaceState'](null, '', hash)
  markShown()
}

/** @type {Set<() => boolean>} */
const drafts = new Set()

/**
 * Has the user asked before leaving, for as long as `isUnsaved` and until the signal aborts.
 * @param {AbortSignal} signal
 * @param {() => boolean} isUnsaved
 */
export function guard(signal, isUnsaved) {
  drafts.add(isUnsaved)
  signal.addEventListener('abort', () => drafts.delete(isUnsaved))
}

export const hasUnsavedWork = () => [...drafts].some((isUnsaved) => isUnsaved())

export const mayDiscard = () => !hasUnsavedWork() || confirm('Discard your unsaved changes?')
